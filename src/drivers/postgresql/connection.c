#include "drivers/postgresql/connection.h"

#include "base/clock.h"
#include "base/task.h"
#include "drivers/postgresql/failure.h"

void pg_ignore_notice(void *argument, const PGresult *notice)
{
    (void)argument;
    (void)notice;
}

bool pg_is_read_only(const struct pg *pg)
{
    return text_equal(PQparameterStatus(pg->connection, "default_transaction_read_only"), "on");
}

bool pg_consume(struct db *db, struct error *err)
{
    return PQconsumeInput(pg_of(db)->connection) != 0 || pg_fail(db, NULL, err);
}

static bool await_socket(struct db *db, short events, int wakeup, int64_t timeout, struct error *err)
{
    struct pollfd descriptors[] = {{.fd = PQsocket(pg_of(db)->connection), .events = events},
                                   {.fd = wakeup, .events = POLLIN}};
    if (descriptors[0].fd < 0) {
        return pg_fail(db, NULL, err);
    }
    return task_wait(descriptors, COUNT_OF(descriptors), timeout, err) &&
           ((descriptors[0].revents & ~POLLOUT) == 0 || pg_consume(db, err));
}

bool pg_await_input(struct db *db, int wakeup, int64_t timeout, struct error *err)
{
    return await_socket(db, POLLIN, wakeup, timeout, err);
}

bool pg_flush(struct db *db, struct error *err)
{
    int pending;
    while ((pending = PQflush(pg_of(db)->connection)) > 0) {
        if (!await_socket(db, POLLIN | POLLOUT, -1, FOREVER, err)) {
            return false;
        }
    }
    return pending == 0 || pg_fail(db, NULL, err);
}

/* The server would otherwise finish the abandoned statement, holding its locks meanwhile. */
static void cancel_statement(struct db *db)
{
    char ignored[128];
    PGcancel *cancel = PQgetCancel(pg_of(db)->connection);
    if (cancel != NULL) {
        PQcancel(cancel, ignored, sizeof ignored);
        PQfreeCancel(cancel);
    }
}

bool pg_next_result(struct db *db, PGresult **result, struct error *err)
{
    PGconn *connection = pg_of(db)->connection;
    while (PQisBusy(connection)) {
        if (!pg_await_input(db, -1, FOREVER, err)) {
            if (err->kind == ERROR_CANCELLED) {
                cancel_statement(db);
            }
            return false;
        }
    }
    *result = PQgetResult(connection);
    return true;
}

bool pg_collect(struct db *db, PGresult **last, struct error *err)
{
    PGresult *kept = NULL;
    bool ok = true;
    for (bool copying = false; !copying;) {
        PGresult *result = NULL;
        struct error later;
        if (!pg_next_result(db, &result, ok ? err : &later)) {
            ok = false;
        }
        if (result == NULL) {
            break;
        }
        ExecStatusType status = PQresultStatus(result);
        copying = status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
        if (ok && (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE)) {
            ok = pg_fail(db, result, err);
        }
        PQclear(kept);
        kept = result;
    }
    if (ok && last != NULL) {
        *last = kept;
    } else {
        PQclear(kept);
    }
    return ok;
}

bool pg_fail_in_packet(struct db *db, const PGresult *result, struct error *err)
{
    struct error later;
    pg_fail(db, result, err);
    (void)!pg_collect(db, NULL, &later);
    return false;
}

void pg_defer(struct db *db, const char *statement)
{
    struct pg *pg = pg_of(db);
    if (pg->deferred_count == MOST_DEFERRED) {
        abort();
    }
    pg->deferred[pg->deferred_count++] = statement;
}

bool pg_send(struct db *db, const char *sql, struct error *err)
{
    struct pg *pg = pg_of(db);
    struct buffer text = {0};
    for (size_t i = 0; i < pg->deferred_count; i++) {
        buffer_add_format(&text, "%s;", pg->deferred[i]);
    }
    pg->deferred_count = 0;
    buffer_add_text(&text, sql);
    bool sent = PQsendQuery(pg->connection, buffer_text(&text)) != 0;
    buffer_free(&text);
    return sent ? pg_flush(db, err) : pg_fail(db, NULL, err);
}
