/* The introspection role: reads a database's tables and columns from the engine's catalog. */
#pragma once

#include "model/mapping.h"

struct db;

struct introspection_driver {
    /* Lists every table, Spillway's included, with its columns. The caller fills in the labels. */
    bool (*describe)(struct db *db, struct arena *arena, struct schema *schema, struct error *err);
    /* Describes the result columns of `SELECT expressions from`, without their names and without running the query. */
    bool (*describe_results)(struct db *db, const char *const *expressions, size_t count, const char *from,
                             struct arena *arena, struct column *columns, struct error *err);
    bool (*has_control_table)(struct db *db, const char *name, bool *found, struct error *err);
    /* Optional, for a server: a query for the names of the control tables, which may give other names too. */
    const char *(*control_tables_sql)(const struct db *db, struct arena *arena);
};
