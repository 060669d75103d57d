/* A mapping's rows as parameters: mapped column i is parameter i + 1. */
#pragma once

#include "drivers/sqlite/schema/table_info.h"

struct row_binding {
    struct sqlite_db *connection;
    const struct mapping *mapping;
    const struct mapped_column *rowid; /* the INTEGER PRIMARY KEY, or NULL */
    const char *policy;                /* the conflict clause of INSERT and UPDATE */
    const struct table_info *checked;  /* the table, if it may generate other values than the source stored; or NULL */
    bool is_utf16;
};

/* `info` describes the target table, and is NULL for one of Spillway's own tables. */
struct row_binding sqlite_row_binding_make(struct sqlite_db *connection, const struct mapping *mapping,
                                           const struct table_info *info);
/* The mapped column that goes to the target's column of this name, or NULL. */
const struct mapped_column *sqlite_mapped_column(const struct mapping *mapping, const char *name);
/* The target's names of the mapped columns. */
void sqlite_add_column_names(const struct row_binding *binding, struct sql *sql);
/* Likewise for the key's columns only. */
void sqlite_add_key_names(const struct mapping *mapping, struct sql *sql);
/* These two are as in struct target_driver. */
const char *sqlite_validate_value(const struct value *value, const struct mapped_column *column);
void sqlite_add_value(struct sql *sql, const struct value *value, const struct column *column);
/* `table` is SQL. */
void sqlite_add_insert(const struct row_binding *binding, const char *table, struct sql *sql);

/* Adds the RETURNING clause, if any, to an INSERT or UPDATE of the target table. */
void sqlite_add_returning(const struct row_binding *binding, struct sql *sql);
/* Runs a statement to which the row is bound, and compares the generated values that it returns with the row's. */
MUST_CHECK bool sqlite_write_row(const struct row_binding *binding, sqlite3_stmt *statement, const struct value *row,
                                 struct error *err);
/* Refuses what SQLite would silently turn into something else. An absent value, if allowed, is bound as NULL. */
MUST_CHECK bool sqlite_bind_mapped(const struct row_binding *binding, sqlite3_stmt *statement, const struct value *row,
                                   bool allow_absent, struct error *err);
/*
 * Adds the table to the error of a failed write, and the row's value if that is the cause. Always false. The row may be
 * NULL. CAUSE_DUPLICATE_KEY is preserved.
 */
bool sqlite_explain_write(const struct row_binding *binding, const struct value *row, struct error *err);
