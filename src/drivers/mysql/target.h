/*
 * MySQL as a target. Its foreign keys are switched off for the session, and its triggers cannot be. Nothing here uses
 * DDL or TRUNCATE on a real table inside a transaction, since those would commit it.
 */
#ifndef SPILLWAY_DRIVERS_MYSQL_TARGET_H
#define SPILLWAY_DRIVERS_MYSQL_TARGET_H

#include "drivers/mysql/connection.h"

extern const struct target_driver my_target_driver;

/* What a target table's own definition means for writing to it. */
struct my_traits {
    bool enforces_key;    /* a unique index is on exactly the mapping's key */
    bool constrained;     /* it has another unique index */
    bool has_own_columns; /* that are stored, and not mapped */
    const char *trigger;  /* the name of one, or NULL */
    int64_t column_digest;
};

const char *my_objection_to_name(const char *name);
const char *my_target_type(struct db *db, const struct db *source_db, const struct column *source, struct arena *arena);
MUST_CHECK bool my_plan_tables(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                               struct plan *plan, struct error *err);
bool my_is_own_type(const struct column *target, const struct column *source, bool same_engine, bool is_key);
MUST_CHECK bool my_plan_column(struct db *db, struct db *source_db, const struct column_request *request,
                               struct plan *plan, struct error *err);
MUST_CHECK bool my_plan_unkeying(struct db *db, const struct table *table, struct plan *plan, struct error *err);
MUST_CHECK bool my_read_traits(struct db *db, const struct mapping *mappings, size_t count, struct arena *arena,
                               struct my_traits **traits, struct error *err);
/* A number that rises whenever any table on the server is defined or altered. */
MUST_CHECK bool my_count_definitions(struct db *db, int64_t *count, struct error *err);
MUST_CHECK bool my_check_target(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                                struct findings *findings, struct error *err);

/* insert.c. Each fails with the SQLSTATE 23505 at a duplicate, and has then written none of the rows. */
MUST_CHECK bool my_check_rows(const struct mapping *mapping, struct row_list rows, struct error *err);
/* Takes the next rows that make a statement of a good size. */
struct row_list my_take_slice(const struct mapping *mapping, struct row_list *rest);
/* With `upsert`, a row whose key is taken updates the one that is there. `table` is SQL. */
MUST_CHECK bool my_insert(struct db *db, const struct mapping *mapping, const char *table, struct row_list rows,
                          bool upsert, struct error *err);
/* Into the mapping's own table, by LOAD DATA where that can be used. */
MUST_CHECK bool my_insert_in_bulk(struct db *db, const struct mapping *mapping, struct row_list rows,
                                  struct error *err);
/* Runs a statement that writes these rows, and explains a value that the server refuses or alters. */
MUST_CHECK bool my_write_rows(struct db *db, const struct mapping *mapping, struct sql *sql, struct row_list rows,
                              struct error *err);
MUST_CHECK bool my_open_loader(struct db *db, const struct mapping *mapping, struct loader **loader, struct error *err);

#endif
