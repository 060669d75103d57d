/* The storage role: keeps CD tables and control tables compact, and cleans up after them. */
#pragma once

#include "model/mapping.h"

struct db;
struct plan;
struct sql;

/* For an engine that has a cheaper index than a primary key on a column whose values only rise. */
struct range_index_driver {
    /* Returns SQL to run after a CD table's creation, which makes the table private and indexes the column. */
    const char *(*create_sql)(const struct db *db, const struct table *table, const char *column, struct arena *arena);
    /* Indexes new rows. Called after each megabyte or so of them, outside a transaction. */
    bool (*update)(struct db *db, const struct table *table, struct error *err);
};

struct storage_driver {
    /* Adds an expression for a CD table's column that compares and computes as the source's column does. */
    void (*add_staged)(struct sql *sql, const char *name, const struct column *source);
    /* Deletes the rows that meet the condition, and frees their space. Called outside a transaction. */
    bool (*prune)(struct db *db, const char *control_table, const char *condition, struct error *err);
    /* Optional: SQL that is run before `prune`, and usually leaves it nothing to do. It may hold a transaction. */
    const char *(*quick_prune_sql)(const struct db *db, const char *control_table, const char *condition,
                                   struct arena *arena);
    /*
     * Plans to drop what is left once the control tables are gone: a schema, or files. `control_tables` names them, up
     * to a NULL, for an engine on which an interrupted command can leave some behind.
     */
    bool (*plan_cleanup)(struct db *db, const char *const *control_tables, struct plan *plan, struct error *err);
    const struct range_index_driver *range_index; /* or NULL */
};
