#include "drivers/postgresql/session.h"

#include "base/clock.h"
#include "base/task.h"
#include "db/sqlstate.h"
#include "drivers/postgresql/primary.h"

#define PROCESS_EXIT_TIMEOUT (2 * SECOND)

enum {
    OLDEST_VERSION = 140000
};

static const char session_sql[] = {
#include "drivers/postgresql/sql/session.sql.inc"
};
static const char replication_session_sql[] = {
#include "drivers/postgresql/sql/replication_session.sql.inc"
};

static bool refuse_pooler(const struct db *db, struct error *err)
{
    error_set(err, ERROR_STOP,
              "%s leads to a connection pooler, such as PgBouncer, which would pass Spillway's settings and locks on "
              "to other clients",
              db->label);
    return error_hint(err, "give the host and the port of the PostgreSQL server itself");
}

/* After an interrupted TLS handshake libpq tries again without TLS. The server's refusal of that hides the cause. */
static bool was_interrupted(const char *message)
{
    return strstr(message, "SSL SYSCALL error") != NULL || strstr(message, "unexpected eof") != NULL ||
           strstr(message, "closed the connection unexpectedly") != NULL;
}

/* libpq gives no SQLSTATE for a failed connection, so the text has to tell. */
static bool fail_to_connect(struct db *db, struct error *err)
{
    PGconn *connection = pg_of(db)->connection;
    const char *message = PQerrorMessage(connection);
    const char *reason =
        strstr(message, "failed: ") != NULL ? strstr(message, "failed: ") + strlen("failed: ") : message;
    reason += text_starts_with(reason, "FATAL:  ") ? strlen("FATAL:  ") : 0;
    error_set(err, ERROR_STOP, "cannot connect to %s: %.*s", db->label, (int)strcspn(reason, "\n"), reason);
    if (strstr(message, "unsupported startup parameter") != NULL) {
        return refuse_pooler(db, err);
    }
    if (was_interrupted(message)) {
        err->kind = ERROR_RETRY;
        return error_hint(err, "check the network to the server, and the server's log");
    }
    if (PQconnectionNeedsPassword(connection) || strstr(message, "authentication failed") != NULL) {
        return error_hint(err,
                          "check the role's name, and give its password in the URL, in ~/.pgpass or in the servers "
                          "file");
    }
    if (strstr(message, "certificate") != NULL || strstr(message, "does not support SSL") != NULL) {
        return error_hint(
            err, "check sslmode, sslrootcert, sslcert and sslkey in the URL against the server's TLS settings");
    }
    if (strstr(message, "does not exist") != NULL) {
        if (strstr(message, "database \"") != NULL) {
            error_classify(err, CAUSE_NO_DATABASE, "3D000");
        }
        return error_hint(err, "check the names in the URL, or create what is missing (CREATE DATABASE, CREATE ROLE)");
    }
    if (strstr(message, "pg_hba.conf") != NULL) {
        return error_hint(
            err,
            "allow this role and host in the server's pg_hba.conf; if that asks for TLS, check sslmode in the URL");
    }
    if (strstr(message, "start WAL sender") != NULL || strstr(message, "start walsender") != NULL) {
        SCOPED(arena_free) struct arena arena = {0};
        error_hint(err, "as a superuser, run: %s;",
                   sql_format(db, &arena, "ALTER ROLE %N REPLICATION", PQuser(connection)));
        return false;
    }
    if (strstr(message, "permission denied") != NULL) {
        return error_hint(err, "grant the role CONNECT on the database");
    }
    err->kind = ERROR_RETRY;
    if (strstr(message, "max_wal_senders") != NULL) {
        return error_hint(err, "raise max_wal_senders, and restart the server");
    }
    return error_hint(err, "check the host and the port, and that the server is running");
}

static bool connect_as(struct db *db, const char *replication, struct error *err)
{
    /* The URL, given as dbname, overrides the keywords before it but not those after it. */
    const char *const keywords[] = {"connect_timeout",
                                    "keepalives_idle",
                                    "keepalives_interval",
                                    "keepalives_count",
                                    "fallback_application_name",
                                    "dbname",
                                    "client_encoding",
                                    "replication",
                                    "host",
                                    "hostaddr",
                                    "port",
                                    NULL};
    struct pg *pg = pg_of(db);
    const struct pg_host host = pg->host != NULL ? *pg->host : (struct pg_host){0};
    const char *const values[] = {"10",   "30",        "10",      "3",           "spillway", db->url,
                                  "UTF8", replication, host.host, host.hostaddr, host.port,  NULL};
    if (!task_check(err)) {
        return false;
    }
    int64_t start = clock_steady();
    PQfinish(pg->connection);
    pg->connection = PQconnectdbParams(keywords, values, 1);
    if (PQstatus(pg->connection) != CONNECTION_OK) {
        return fail_to_connect(db, err);
    }
    /* Time spent on the URL's other hosts must not count against the host that has answered. */
    task_extend_limit(clock_steady() - start);
    pg->version = PQserverVersion(pg->connection);
    if (pg->version < OLDEST_VERSION) {
        error_set(err, ERROR_STOP, "%s runs PostgreSQL %d", db->label, pg->version / 10000);
        return error_hint(err, "upgrade it to version %d or later", OLDEST_VERSION / 10000);
    }
    PQsetNoticeReceiver(pg->connection, pg_ignore_notice, NULL);
    return PQsetnonblocking(pg->connection, 1) == 0 || pg_fail(db, NULL, err);
}

/* Changes nothing that outlasts the query, since the session may yet turn out to be a pooler's. */
static bool read_process_id(struct db *db, int64_t *id, struct error *err)
{
    return db_number(db, id, err, "SET LOCAL statement_timeout = 0; SELECT pg_catalog.pg_backend_pid()");
}

/*
 * A pooler announces a process ID other than the server's, but so does a proxy that gives each client its own server
 * process. Only behind a pooler does the process outlive the connection, or change between two queries.
 */
static bool rule_out_pooler(struct db *db, const char *replication, int64_t *own, struct error *err)
{
    if (!read_process_id(db, own, err)) {
        return false;
    }
    int64_t former = *own;
    if (former == PQbackendPID(pg_of(db)->connection)) {
        return true;
    }
    if (!connect_as(db, replication, err) || !read_process_id(db, own, err)) {
        return false;
    }
    for (int64_t deadline = clock_steady() + PROCESS_EXIT_TIMEOUT; *own != former && clock_steady() < deadline;) {
        struct result seen;
        if (!pg_query_catalog(db, &db->arena, &seen, err,
                              "SELECT pg_backend_pid(), EXISTS (SELECT FROM pg_stat_get_activity(%d))", (int)former)) {
            return false;
        }
        if (result_integer(&seen, 0, 0) != *own) {
            break;
        }
        if (!result_integer(&seen, 0, 1)) {
            return true;
        }
        if (!task_sleep(20 * MILLISECOND, err)) {
            return false;
        }
    }
    return refuse_pooler(db, err);
}

/* The server must notice when we die, since the next run waits for our locks. A server on Windows refuses this. */
#define CONNECTION_CHECKS "SET client_connection_check_interval = 500;"

/* Fails with a division by zero, and sets nothing, unless the server's process has this ID. */
static bool set_up_session(struct db *db, const char *replication, int64_t process, struct result *session,
                           struct error *err)
{
    const char *settings = arena_format(&db->arena, "%s%s", db->driver->dialect.client.settings,
                                        text_equal(replication, "0") ? "" : replication_session_sql);
    const char *with_checks = arena_format(&db->arena, "%s" CONNECTION_CHECKS, settings);
    pg_of(db)->process_id = (int)process;
    return db_query_template(db, &db->arena, session, err, session_sql, process, with_checks) ||
           (sqlstate_matches(err, "22023") &&
            db_query_template(db, &db->arena, session, err, session_sql, process, settings));
}

/* A URL that has led straight to a server will most likely do so again, which saves a round trip. */
static bool start_session(struct db *db, const char *replication, struct result *session, struct error *err)
{
    static _Atomic uint64_t direct_urls[64];
    uint64_t hash = text_hash(db->url, 0);
    _Atomic uint64_t *known = &direct_urls[hash % COUNT_OF(direct_urls)];
    int64_t process = PQbackendPID(pg_of(db)->connection);
    if (*known == hash) {
        bool ok = set_up_session(db, replication, process, session, err);
        if (ok || !sqlstate_matches(err, "22012")) {
            return ok;
        }
    }
    bool ok = rule_out_pooler(db, replication, &process, err) && set_up_session(db, replication, process, session, err);
    *known = ok && process == PQbackendPID(pg_of(db)->connection) ? hash : 0;
    return ok;
}

static bool connect_to_primary(struct db *db, const char *replication, struct error *err)
{
    struct pg *pg = pg_of(db);
    if (!connect_as(db, replication, err) || !pg_primary_find(db, &pg->host, err)) {
        return false;
    }
    const struct pg_host *later = NULL;
    return pg->host == NULL || ((connect_as(db, replication, err) && pg_primary_find(db, &later, err) &&
                                 (later == NULL || error_set(err, ERROR_RETRY, "that host has been replaced too"))) ||
                                error_wrap(err, "leaving an old primary for the host that was promoted in its place"));
}

static bool open_session(struct db *db, const char *replication, struct error *err)
{
    enum {
        DATABASE_ID,
        FINGERPRINT,
        SEARCH_PATH,
        CURRENCY,
        CURRENCY_SCALE,
        SHARED_LOCKS
    };
    struct pg *pg = pg_of(db);
    struct result session;
    if (!connect_to_primary(db, replication, err) || !start_session(db, replication, &session, err)) {
        return false;
    }
    pg->was_writable = !pg_is_read_only(pg);
    pg->database_id = (uint32_t)result_integer(&session, 0, DATABASE_ID);
    pg->currency = result_text(&session, 0, CURRENCY);
    pg->currency_scale = (int)result_integer(&session, 0, CURRENCY_SCALE);
    pg->search_path = result_text(&session, 0, SEARCH_PATH);
    /* The other half is left to the application. */
    db->lock_budget = (size_t)result_integer(&session, 0, SHARED_LOCKS) / 2;
    db->fingerprint = result_text(&session, 0, FINGERPRINT);
    return true;
}

bool pg_open(struct db *db, enum db_access access, struct error *err)
{
    (void)access;
    return open_session(db, "0", err);
}

bool pg_open_replication(const struct db *like, struct db **db, struct error *err)
{
    struct db *opened = memory_zeroed(sizeof(struct pg));
    opened->driver = like->driver;
    pg_of(opened)->has_session_state = true;
    opened->url = arena_text(&opened->arena, like->url);
    opened->label = arena_text(&opened->arena, like->label);
    opened->control_schema = arena_text(&opened->arena, like->control_schema);
    if (!open_session(opened, "database", err)) {
        db_close(opened);
        return false;
    }
    *db = opened;
    return db_require_same_server(like, db, err);
}

void pg_close(struct db *db)
{
    pg_primary_forget(db);
    PQfinish(pg_of(db)->connection);
    string_map_free(&pg_of(db)->prepared);
}

/*
 * Unread input means that the server has closed the connection, or is about to. A read-only session is dropped, since a
 * new one may be writable.
 */
bool pg_is_reusable(struct db *db)
{
    const struct pg *pg = pg_of(db);
    struct pollfd input = {.fd = PQsocket(pg->connection), .events = POLLIN};
    struct error ignored;
    return !pg->has_session_state && !pg->listening && !pg_is_read_only(pg) && pg_primary_check(db, &ignored) &&
           pg->deferred_count == 0 && PQpipelineStatus(pg->connection) == PQ_PIPELINE_OFF &&
           PQtransactionStatus(pg->connection) == PQTRANS_IDLE && poll(&input, 1, 0) == 0;
}
