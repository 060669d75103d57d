#include "drivers/postgresql/query.h"

#include "db/script.h"
#include "drivers/postgresql/primary.h"
#include "drivers/postgresql/schema/types.h"

/* Before a switchover the primary is made read-only. It would go on answering queries, with stale data. */
static bool is_fenced(const struct pg *pg)
{
    return pg->was_writable && pg_is_read_only(pg);
}

static void copy_result(const PGresult *from, struct arena *arena, struct result *result)
{
    *result = (struct result){.row_count = (size_t)PQntuples(from), .column_count = (size_t)PQnfields(from)};
    result->values = ARENA_NEW(arena, struct value, result->row_count * result->column_count);
    struct value *value = result->values;
    for (int row = 0; row < PQntuples(from); row++) {
        for (int column = 0; column < PQnfields(from); column++, value++) {
            size_t length = (size_t)PQgetlength(from, row, column);
            enum column_kind kind = pg_kind_of(PQftype(from, column));
            *value = PQgetisnull(from, row, column)
                         ? NULL_VALUE
                         : pg_value_from_text(kind == KIND_DECIMAL ? KIND_INTEGER : kind,
                                              arena_copy(arena, PQgetvalue(from, row, column), length), length, arena);
        }
    }
}

bool pg_receive(struct db *db, struct arena *arena, struct result *result, struct error *err)
{
    PGresult *last = NULL;
    if (!pg_collect(db, &last, err)) {
        return false;
    }
    if (result != NULL) {
        copy_result(last, arena, result);
    }
    PQclear(last);
    if (is_fenced(pg_of(db))) {
        error_set(err, ERROR_RETRY, "%s has become read-only", db->label);
        return error_hint(err, PG_PRIMARY_HINT);
    }
    return pg_primary_check(db, err);
}

bool pg_execute(struct db *db, const char *sql, struct arena *arena, struct result *result, struct error *err)
{
    return pg_send(db, sql, err) && pg_receive(db, arena, result, err);
}

bool pg_receive_rows(struct db *db, struct arena *arena, struct result *rows, struct error *err)
{
    bool ok = true;
    for (bool has_rows = false; ok && !has_rows;) {
        PGresult *result = NULL;
        ok = pg_next_result(db, &result, err);
        has_rows = PQresultStatus(result) == PGRES_TUPLES_OK;
        if (has_rows) {
            copy_result(result, arena, rows);
        } else if (ok && PQresultStatus(result) != PGRES_COMMAND_OK) {
            ok = pg_fail_in_packet(db, result, err);
        }
        PQclear(result);
    }
    return ok;
}

bool pg_query_together(struct db *db, const char *sql, struct arena *arena, struct result *results, size_t count,
                       struct error *err)
{
    bool ok = pg_send(db, sql, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = pg_receive_rows(db, arena, &results[i], err);
    }
    return ok && pg_receive(db, NULL, NULL, err);
}

bool pg_restore_search_path(struct db *db, struct error *err)
{
    return pg_transaction_is_fresh(db) ||
           db_run(db, err, "SELECT pg_catalog.set_config('search_path', %S, true)", pg_of(db)->search_path);
}

/* In a transaction the planner's setting would outlast the query. */
static const char *catalog_settings(struct db *db)
{
    return pg_transaction_is_fresh(db) && pg_of(db)->deferred_count == 0 ? PG_EMPTY_SEARCH_PATH PG_NO_MERGE_JOINS
                                                                         : PG_EMPTY_SEARCH_PATH;
}

bool pg_query_catalog(struct db *db, struct arena *arena, struct result *result, struct error *err, const char *format,
                      ...)
{
    SCOPED(sql_free) struct sql sql = {.db = db};
    va_list arguments;
    va_start(arguments, format);
    sql_add(&sql, "%R", catalog_settings(db));
    sql_add_arguments(&sql, format, arguments);
    va_end(arguments);
    return pg_execute(db, sql_text(&sql), arena, result, err) && pg_restore_search_path(db, err);
}

bool pg_query_catalog_together(struct db *db, const char *const *queries, size_t count, struct arena *arena,
                               struct result *results, struct error *err)
{
    const char **guarded = ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        guarded[i] = queries[i] != NULL ? arena_format(arena, "%s%s", catalog_settings(db), queries[i]) : NULL;
    }
    return script_query(db, guarded, count, arena, results, err) && pg_restore_search_path(db, err);
}

bool pg_begin(struct db *db, enum db_transaction kind, struct error *err)
{
    (void)err;
    pg_of(db)->only_reads = kind == DB_READ;
    pg_defer(db, kind == DB_READ ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" : "BEGIN");
    if (kind == DB_DEFINE) {
        /* Well under deadlock_timeout, so that we give up before the application could become a deadlock victim. */
        pg_defer(db, "SET LOCAL lock_timeout = '200ms'");
    }
    return true;
}

bool pg_transaction_is_fresh(struct db *db)
{
    return PQtransactionStatus(pg_of(db)->connection) == PQTRANS_IDLE;
}

bool pg_commit(struct db *db, const char *last_sql, struct error *err)
{
    pg_of(db)->only_reads = false;
    /* COMMIT would roll a failed transaction back, and report success. */
    if (PQtransactionStatus(pg_of(db)->connection) == PQTRANS_INERROR) {
        return error_set(err, ERROR_RETRY, "the transaction at %s had failed before its commit", db->label);
    }
    bool has_ended = last_sql[0] == '\0' && pg_transaction_is_fresh(db) && pg_of(db)->deferred_count == 0;
    return has_ended || db_run(db, err, "%R;COMMIT", last_sql);
}

void pg_rollback(struct db *db)
{
    struct pg *pg = pg_of(db);
    struct error ignored;
    pg->only_reads = false;
    pg->deferred_count = 0;
    PGTransactionStatusType status = PQtransactionStatus(pg->connection);
    if (status == PQTRANS_INTRANS || status == PQTRANS_INERROR) {
        (void)!db_run(db, &ignored, "ROLLBACK");
    }
}
