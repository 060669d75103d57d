#include "drivers/sqlite/statement.h"

#include <stdio.h>

#include "drivers/sqlite/idle.h"
#include "drivers/sqlite/tokens.h"

bool sqlite_prepare(struct sqlite_db *connection, const char *text, sqlite3_stmt **statement, struct error *err)
{
    return sqlite_use(connection, err) &&
           (sqlite3_prepare_v2(connection->handle, text, -1, statement, NULL) == SQLITE_OK ||
            sqlite_fail(connection, err));
}

bool sqlite_prepare_built(struct sqlite_db *connection, struct sql *sql, sqlite3_stmt **statement, struct error *err)
{
    bool ok = sqlite_prepare(connection, sql_text(sql), statement, err);
    sql_free(sql);
    return ok;
}

bool sqlite_compiles(struct sqlite_db *connection, struct sql *sql)
{
    sqlite3_stmt *statement = NULL;
    struct error ignored;
    bool compiles = sqlite_prepare_built(connection, sql, &statement, &ignored);
    sqlite_finalize(connection, statement);
    return compiles;
}

void sqlite_finalize(struct sqlite_db *connection, sqlite3_stmt *statement)
{
    sqlite3_finalize(statement);
    sqlite_idle_begin(connection);
}

bool sqlite_prepare_kept(struct sqlite_db *connection, struct sql *sql, struct kept_statement *kept, struct error *err)
{
    if (!sqlite_prepare_built(connection, sql, &kept->statement, err)) {
        return false;
    }
    LIST_INSERT_HEAD(&connection->kept, kept, link);
    return true;
}

void sqlite_finalize_kept(struct sqlite_db *connection, struct kept_statement *kept)
{
    sqlite_idle_end(connection);
    if (kept->statement != NULL) {
        LIST_REMOVE(kept, link);
    }
    sqlite_finalize(connection, kept->statement);
    kept->statement = NULL;
}

bool sqlite_cached(struct sqlite_db *connection, const char *text, sqlite3_stmt **statement, struct error *err)
{
    if (!sqlite_use(connection, err)) {
        return false;
    }
    for (size_t i = 0; i < connection->cache_count; i++) {
        if (connection->cache[i].text == text) {
            *statement = connection->cache[i].statement;
            return true;
        }
    }
    if (!sqlite_prepare(connection, text, statement, err)) {
        return false;
    }
    *ARENA_PUSH(&connection->db.arena, connection->cache, connection->cache_count) =
        (struct cached_statement){text, *statement};
    return true;
}

bool sqlite_step(struct sqlite_db *connection, sqlite3_stmt *statement, bool *has_row, struct error *err)
{
    int code = sqlite3_step(statement);
    *has_row = code == SQLITE_ROW;
    if (*has_row) {
        return true;
    }
    bool ok = code == SQLITE_DONE || sqlite_fail(connection, err);
    sqlite3_reset(statement);
    return ok;
}

bool sqlite_run(struct sqlite_db *connection, sqlite3_stmt *statement, struct error *err)
{
    bool has_row = false;
    bool ok = sqlite_step(connection, statement, &has_row, err);
    if (has_row) {
        sqlite3_reset(statement);
    }
    return ok;
}

bool sqlite_bind_row(struct sqlite_db *connection, sqlite3_stmt *statement, size_t first_parameter,
                     const struct value *row, size_t width, struct error *err)
{
    for (size_t i = 0; i < width; i++) {
        if (!sqlite_bind(statement, (int)(first_parameter + i), &row[i])) {
            return sqlite_fail(connection, err);
        }
    }
    return true;
}

bool sqlite_run_with(struct sqlite_db *connection, sqlite3_stmt *statement, const struct value *values, size_t count,
                     struct error *err)
{
    return sqlite_bind_row(connection, statement, 1, values, count, err) && sqlite_run(connection, statement, err);
}

bool sqlite_run_cached(struct sqlite_db *connection, const char *text, const struct value *values, size_t count,
                       struct error *err)
{
    sqlite3_stmt *statement = NULL;
    return sqlite_cached(connection, text, &statement, err) &&
           sqlite_run_with(connection, statement, values, count, err);
}

struct value sqlite_column(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_INTEGER) {
        return value_integer(sqlite3_column_int64(statement, column));
    }
    if (type == SQLITE_FLOAT) {
        return value_real(sqlite3_column_double(statement, column));
    }
    if (type == SQLITE_NULL) {
        return NULL_VALUE;
    }
    const void *bytes = type == SQLITE_TEXT ? (const void *)sqlite3_column_text(statement, column)
                                            : sqlite3_column_blob(statement, column);
    if (bytes == NULL && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM) {
        (void)fputs("spillway: out of memory\n", stderr);
        abort();
    }
    return value_bytes(type == SQLITE_TEXT ? VALUE_TEXT : VALUE_BLOB, bytes,
                       (size_t)sqlite3_column_bytes(statement, column));
}

void sqlite_columns(sqlite3_stmt *statement, size_t first, struct value *row, size_t width)
{
    for (size_t i = 0; i < width; i++) {
        row[i] = sqlite_column(statement, (int)(first + i));
    }
}

bool sqlite_query_numbers(struct sqlite_db *connection, const char *text, struct numbers parameters,
                          struct numbers results, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    if (!sqlite_cached(connection, text, &statement, err)) {
        return false;
    }
    for (size_t i = 0; i < parameters.count; i++) {
        sqlite3_bind_int64(statement, (int)i + 1, parameters.items[i]);
    }
    bool has_row = false;
    bool ok = sqlite_step(connection, statement, &has_row, err);
    for (size_t i = 0; i < results.count; i++) {
        results.items[i] = has_row ? sqlite3_column_int64(statement, (int)i) : 0;
    }
    sqlite3_reset(statement);
    sqlite_idle_begin(connection);
    return ok;
}

bool sqlite_schema_version(struct sqlite_db *connection, int64_t *version, struct error *err)
{
    return sqlite_query_numbers(connection, "PRAGMA main.schema_version", NO_NUMBERS, INTO_ONE(version), err);
}

bool sqlite_data_version(struct sqlite_db *connection, int64_t *version, struct error *err)
{
    /* Each handle has its own counter, so the number of the opening is mixed in. */
    bool ok = sqlite_query_numbers(connection, "PRAGMA main.data_version", NO_NUMBERS, INTO_ONE(version), err);
    *version ^= (int64_t)((uint64_t)connection->openings << 32);
    return ok;
}

bool sqlite_has_table(struct sqlite_db *connection, const char *name, bool *found, struct error *err)
{
    int64_t one = 0;
    uint64_t stamp = sqlite_idle_stamp(connection, name, strlen(name));
    bool ok = (stamp != 0 && stamp == connection->absent_stamp) ||
              db_number(&connection->db, &one, err,
                        "SELECT 1 FROM main.sqlite_schema WHERE type = 'table' AND name = %S COLLATE NOCASE", name);
    *found = one != 0;
    connection->absent_stamp = ok && !*found && stamp != 0 ? stamp : connection->absent_stamp;
    return ok;
}

static bool collect_rows(struct sqlite_db *connection, sqlite3_stmt *statement, struct arena *arena,
                         struct result *result, struct error *err)
{
    struct result rows = {.column_count = (size_t)sqlite3_column_count(statement)};
    struct buffer values = {0};
    bool has_row = false;
    bool ok = true;
    while ((ok = sqlite_step(connection, statement, &has_row, err)) && has_row) {
        rows.column_count = (size_t)sqlite3_column_count(statement);
        rows.row_count++;
        for (size_t i = 0; result != NULL && i < rows.column_count; i++) {
            struct value value = sqlite_column(statement, (int)i);
            if (value_has_bytes(&value)) {
                value.bytes = arena_copy(arena, value.bytes, value.length);
            }
            buffer_add(&values, &value, sizeof value);
        }
    }
    if (result != NULL) {
        rows.values = (void *)buffer_finish(&values, arena);
        *result = rows;
    }
    return ok;
}

/* With a writable schema, DROP COLUMN and RENAME would succeed even if they broke an index or a view. */
static void keep_checks_of_alter(struct sqlite_db *connection, sqlite3_stmt *statement)
{
    if (sqlite3_stmt_readonly(statement) || strcasestr(sqlite3_sql(statement), "ALTER") == NULL) {
        return;
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct tokens tokens = sqlite_tokenize(sqlite3_sql(statement), &arena);
    if (sqlite_token_is(tokens, 0, "ALTER") && sqlite_tokens_find(tokens, 0, "ADD") == tokens.count) {
        sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 0, NULL);
    }
}

bool sqlite_execute(struct db *db, const char *sql, struct arena *arena, struct result *result, struct error *err)
{
    struct sqlite_db *connection = sqlite_of(db);
    if (result != NULL) {
        *result = (struct result){0};
    }
    if (!sqlite_use_or_open(connection, err)) {
        return false;
    }
    bool ok = true;
    while (ok && *sql != '\0') {
        sqlite3_stmt *statement = NULL;
        ok = sqlite3_prepare_v2(connection->handle, sql, -1, &statement, &sql) == SQLITE_OK ||
             sqlite_fail(connection, err);
        if (statement != NULL) {
            keep_checks_of_alter(connection, statement);
            ok = collect_rows(connection, statement, arena, result, err);
        }
        sqlite3_finalize(statement);
    }
    /* An ALTER TABLE or an edit of the schema switches the writable schema off, so that SQLite checks the result. */
    sqlite_allow_newer_syntax(connection);
    sqlite_idle_begin(connection);
    return ok;
}

bool sqlite_scan(struct db *db, const char *select, const struct column *columns, size_t count, enum encoding encoding,
                 struct row_sink *sink, struct error *err)
{
    (void)columns;
    (void)encoding;
    struct sqlite_db *connection = sqlite_of(db);
    sqlite3_stmt *statement = NULL;
    if (!sqlite_use_or_open(connection, err) || !sqlite_prepare(connection, select, &statement, err)) {
        sqlite_idle_begin(connection);
        return false;
    }
    bool ok = (size_t)sqlite3_column_count(statement) == count ||
              error_set(err, ERROR_STOP, "a query on %s has %d columns, not %zu", connection->path,
                        sqlite3_column_count(statement), count);
    struct value *row = memory_zeroed(count * sizeof *row);
    bool has_row = false;
    while (ok && (ok = sqlite_step(connection, statement, &has_row, err)) && has_row) {
        sqlite_columns(statement, 0, row, count);
        ok = sink->take(sink, row, err);
    }
    free(row);
    sqlite_finalize(connection, statement);
    return ok;
}
