/* Running SQL on a connection. */
#pragma once

#include "drivers/sqlite/errors.h"

MUST_CHECK bool sqlite_prepare(struct sqlite_db *connection, const char *text, sqlite3_stmt **statement,
                               struct error *err);
/* Prepares the builder's text, and leaves the builder empty. */
MUST_CHECK bool sqlite_prepare_built(struct sqlite_db *connection, struct sql *sql, sqlite3_stmt **statement,
                                     struct error *err);
/* Whether the builder's text is valid here. Leaves the builder empty. */
bool sqlite_compiles(struct sqlite_db *connection, struct sql *sql);
/* Finalizes a statement that may have been prepared outside a transaction. */
void sqlite_finalize(struct sqlite_db *connection, sqlite3_stmt *statement);

/* As sqlite_prepare_built, in a transaction. The struct must not move until sqlite_finalize_kept. */
MUST_CHECK bool sqlite_prepare_kept(struct sqlite_db *connection, struct sql *sql, struct kept_statement *kept,
                                    struct error *err);
void sqlite_finalize_kept(struct sqlite_db *connection, struct kept_statement *kept);

/* A statement that the connection owns. The text is a literal, and is recognised by its address. */
MUST_CHECK bool sqlite_cached(struct sqlite_db *connection, const char *text, sqlite3_stmt **statement,
                              struct error *err);
/* Resets the statement, unless it has a row. */
MUST_CHECK bool sqlite_step(struct sqlite_db *connection, sqlite3_stmt *statement, bool *has_row, struct error *err);
/* Steps once, and resets. */
MUST_CHECK bool sqlite_run(struct sqlite_db *connection, sqlite3_stmt *statement, struct error *err);

/* Bytes are borrowed until the statement is reset. False if the value is too large. */
static inline bool sqlite_bind(sqlite3_stmt *statement, int parameter, const struct value *value)
{
    switch (value->tag) {
    case VALUE_INTEGER:
        return sqlite3_bind_int64(statement, parameter, value->integer) == SQLITE_OK;
    case VALUE_REAL:
        return sqlite3_bind_double(statement, parameter, value->real) == SQLITE_OK;
    case VALUE_TEXT:
        return sqlite3_bind_text64(statement, parameter, value->bytes, value->length, SQLITE_STATIC, SQLITE_UTF8) ==
               SQLITE_OK;
    case VALUE_BLOB:
        return sqlite3_bind_blob64(statement, parameter, value->bytes, value->length, SQLITE_STATIC) == SQLITE_OK;
    default:
        return sqlite3_bind_null(statement, parameter) == SQLITE_OK;
    }
}

MUST_CHECK bool sqlite_bind_row(struct sqlite_db *connection, sqlite3_stmt *statement, size_t first_parameter,
                                const struct value *row, size_t width, struct error *err);
/* Binds the values from the first parameter on, and runs the statement. */
MUST_CHECK bool sqlite_run_with(struct sqlite_db *connection, sqlite3_stmt *statement, const struct value *values,
                                size_t count, struct error *err);
/* Likewise for a cached statement. */
MUST_CHECK bool sqlite_run_cached(struct sqlite_db *connection, const char *text, const struct value *values,
                                  size_t count, struct error *err);
/* Bytes are valid until the statement next steps or is reset. */
struct value sqlite_column(sqlite3_stmt *statement, int column);
void sqlite_columns(sqlite3_stmt *statement, size_t first, struct value *row, size_t width);

/* Integers to bind or to fetch. */
struct numbers {
    int64_t *items;
    size_t count;
};

#define NUMBERS(...) ((struct numbers){(int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)})
#define INTO(array) ((struct numbers){(array), COUNT_OF(array)})
#define INTO_ONE(number) ((struct numbers){(number), 1})
#define NO_NUMBERS ((struct numbers){0})

/* Runs a cached statement on integers, and fetches its first row. NULL, and a missing row, read as zeros. */
MUST_CHECK bool sqlite_query_numbers(struct sqlite_db *connection, const char *text, struct numbers parameters,
                                     struct numbers results, struct error *err);
MUST_CHECK bool sqlite_schema_version(struct sqlite_db *connection, int64_t *version, struct error *err);
/* The version changes when another connection may have committed. */
MUST_CHECK bool sqlite_data_version(struct sqlite_db *connection, int64_t *version, struct error *err);
MUST_CHECK bool sqlite_has_table(struct sqlite_db *connection, const char *name, bool *found, struct error *err);

bool sqlite_execute(struct db *db, const char *sql, struct arena *arena, struct result *result, struct error *err);
bool sqlite_scan(struct db *db, const char *select, const struct column *columns, size_t count, enum encoding encoding,
                 struct row_sink *sink, struct error *err);
