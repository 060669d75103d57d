/*
 * Opens, creates and configures connections.
 *
 * Only SQLite ever opens a database's file, since closing any descriptor of a file drops the process's POSIX locks on
 * it.
 */
#include "drivers/sqlite/connection.h"

#include <errno.h>
#include <pthread.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/task.h"
#include "drivers/sqlite/errors.h"
#include "drivers/sqlite/files.h"
#include "drivers/sqlite/idle.h"

#define SHORTEST_PAUSE INT64_C(100)
#define LONGEST_PAUSE (5 * MILLISECOND)
#define COPY_TIMEOUT (2 * SECOND)

enum {
    STEPS_BETWEEN_CHECKS = 200000,
    TARGET_CACHE_KB = 16000,
    PRIVATE_CACHE_KB = 8000,
    KEPT_WAL_BYTES = 16 << 20
};

static int on_busy(void *argument, int attempts)
{
    struct sqlite_db *connection = argument;
    int64_t now = clock_steady();
    connection->busy_since = attempts == 0 ? now : connection->busy_since;
    if (connection->timeout != FOREVER && now - connection->busy_since >= connection->timeout) {
        return 0;
    }
    int64_t pause = SHORTEST_PAUSE + (now - connection->busy_since) / 8;
    struct error ignored;
    return task_sleep(pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE, &ignored);
}

static int on_progress(void *argument)
{
    (void)argument;
    struct error ignored;
    return !task_check(&ignored);
}

/* The part of the configuration that can change later, also inside a transaction. */
static bool configure_for_role(struct sqlite_db *connection, struct error *err)
{
    if (!sqlite_use(connection, err)) {
        return false;
    }
    sqlite3 *handle = connection->handle;
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, !connection->is_target || connection->fires_triggers,
                      NULL);
    /* The quoted name of a dropped column must not read as a string; but the user's triggers may rely on that. */
    sqlite3_db_config(handle, SQLITE_DBCONFIG_DQS_DML, (int)connection->fires_triggers, NULL);
    return !connection->is_target || db_run(&connection->db, err, "PRAGMA cache_size = -%d", TARGET_CACHE_KB);
}

/* Implements TEXT_FUNCTION. CAST would not do: in a UTF-16 file it would read the bytes as UTF-16. */
static void text_of_bytes(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    const char *bytes = sqlite3_value_blob(arguments[0]);
    sqlite3_result_text(context, bytes != NULL ? bytes : "", sqlite3_value_bytes(arguments[0]), SQLITE_TRANSIENT);
}

static bool configure(struct sqlite_db *connection, struct error *err)
{
    struct db *db = &connection->db;
    sqlite3_create_function(connection->handle, TEXT_FUNCTION, 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                            text_of_bytes, NULL, NULL);
    /* This read detects a truncated file, which goes unnoticed once the schema is writable. */
    if (sqlite3_exec(connection->handle, "PRAGMA main.schema_version", NULL, NULL, NULL) != SQLITE_OK) {
        return sqlite_fail(connection, err);
    }
    sqlite_allow_newer_syntax(connection);
    return db_run(db, err, "PRAGMA foreign_keys = OFF; PRAGMA synchronous = FULL; PRAGMA query_only = %d",
                  connection->missing) &&
           (!connection->is_private ||
            db_run(db, err, "PRAGMA secure_delete = OFF; PRAGMA cache_size = -%d; PRAGMA journal_size_limit = %d",
                   PRIVATE_CACHE_KB, KEPT_WAL_BYTES)) &&
           configure_for_role(connection, err);
}

static void take_fingerprint(struct sqlite_db *connection)
{
    struct db *db = &connection->db;
    struct stat status;
    if (stat(connection->path, &status) == 0) {
        connection->device = status.st_dev;
        connection->inode = status.st_ino;
    }
    if (stat(db->label, &status) == 0) {
        db->fingerprint = arena_format(&db->arena, "sqlite %d %ju:%ju", (int)db->part, (uintmax_t)status.st_dev,
                                       (uintmax_t)status.st_ino);
    } else {
        db->fingerprint = arena_format(&db->arena, "sqlite %d %s", (int)db->part, db->label);
    }
}

static int64_t processor_time(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec / 1000;
}

static void configure_library(void)
{
    /* Memory statistics make every allocation of every thread take one mutex. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    /* By default each connection touches twenty pages of cache for each file, and most read only a few. */
    sqlite3_config(SQLITE_CONFIG_PAGECACHE, NULL, 0, 0);
}

static bool open_handle(struct sqlite_db *connection, bool missing, int extra_flags, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure_library);
    sqlite3 *handle = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_PRIVATECACHE | extra_flags;
    if (sqlite3_open_v2(missing ? ":memory:" : connection->path, &handle, flags, NULL) != SQLITE_OK) {
        int cause = sqlite3_system_errno(handle);
        error_set(err, sqlite_is_out_of_space(cause) ? ERROR_RETRY : ERROR_STOP, "cannot open %s: %s", connection->path,
                  cause != 0 ? strerror(cause) : sqlite3_errmsg(handle));
        sqlite3_close_v2(handle);
        return error_hint(err, "%s",
                          sqlite_is_out_of_space(cause) ? "free space on the disk that holds the file"
                                                        : "check the permissions of the file and its folder");
    }
    sqlite_close_handle(connection);
    connection->handle = handle;
    connection->openings++;
    connection->most_columns = (size_t)sqlite3_limit(handle, SQLITE_LIMIT_COLUMN, -1);
    connection->copies.current = false;
    connection->missing = missing;
    connection->db.creation = missing && !connection->is_private ? "PRAGMA journal_mode = WAL;\n" : NULL;
    sqlite3_busy_handler(handle, on_busy, connection);
    sqlite3_progress_handler(handle, STEPS_BETWEEN_CHECKS, on_progress, NULL);
    (void)sqlite_update_status(connection->path, &connection->status);
    int64_t started = processor_time();
    connection->is_opening = true;
    bool ok = configure(connection, err);
    connection->is_opening = false;
    connection->idle_since = clock_steady();
    connection->opening_time = processor_time() - started;
    return ok;
}

static bool was_just_written(const struct stat *status)
{
    int64_t age = clock_utc() - status->st_ctim.tv_sec * SECOND;
    return age > -COPY_TIMEOUT && age < COPY_TIMEOUT;
}

/* A source that is being overwritten by a copy is empty at first, and then too short. */
static bool open_when_complete(struct sqlite_db *connection, struct error *err)
{
    for (;;) {
        struct stat status = {0};
        bool may_be_incomplete =
            stat(connection->path, &status) == 0 && was_just_written(&status) && sqlite_has_journal(connection->path);
        if (!may_be_incomplete || status.st_size > 0) {
            if (open_handle(connection, false, 0, err)) {
                return true;
            }
            sqlite_close_handle(connection);
            if (!may_be_incomplete || err->kind != ERROR_STOP) {
                return false;
            }
        }
        if (!task_sleep(LONGEST_PAUSE, err)) {
            return false;
        }
    }
}

static bool attach(struct sqlite_db *connection, bool missing, int extra_flags, struct error *err)
{
    sqlite_idle_end(connection);
    bool ok = missing || extra_flags != 0 ? open_handle(connection, missing, extra_flags, err)
                                          : open_when_complete(connection, err);
    take_fingerprint(connection);
    sqlite_idle_begin(connection);
    return ok;
}

bool sqlite_use(struct sqlite_db *connection, struct error *err)
{
    sqlite_idle_end(connection);
    return connection->handle != NULL ||
           (sqlite_require_in_place(connection, err) && open_when_complete(connection, err));
}

static bool open_file(struct sqlite_db *connection, const char *suffix, bool may_create, struct error *err)
{
    struct db *db = &connection->db;
    connection->path = arena_format(&db->arena, "%s%s", db->label, suffix);
    connection->is_private = suffix[0] != '\0' || sqlite_is_feed_store(db->label);
    connection->may_create = may_create || suffix[0] != '\0';
    connection->timeout = WRITE_TIMEOUT;
    db->location = connection->path;
    return sqlite_check_path(db->label, may_create, err) && (!may_create || sqlite_check_writable(db->label, err)) &&
           attach(connection, connection->may_create && !sqlite_file_exists(connection->path), 0, err);
}

bool sqlite_open(struct db *db, enum db_access access, struct error *err)
{
    return open_file(sqlite_of(db), db->part == DB_CAPTURE ? CAPTURE_SUFFIX : "", access == DB_DEFERRED, err);
}

void sqlite_close(struct db *db)
{
    struct sqlite_db *connection = sqlite_of(db);

    sqlite_idle_end(connection);
    sqlite_close_handle(connection);
    if (connection->has_lock_file) {
        close(connection->lock_file);
    }
}

bool sqlite_connect(const struct db *db, const char *suffix, struct sqlite_db **connection, struct error *err)
{
    struct sqlite_db *opened = memory_zeroed(sizeof *opened);
    opened->db.driver = db->driver;
    opened->db.label = arena_text(&opened->db.arena, db->label);
    opened->db.url = opened->db.label;
    opened->db.control_schema = arena_text(&opened->db.arena, db->control_schema);
    if (!open_file(opened, suffix, false, err)) {
        sqlite_disconnect(opened);
        return false;
    }
    *connection = opened;
    return true;
}

void sqlite_disconnect(struct sqlite_db *connection)
{
    db_close((struct db *)connection);
}

bool sqlite_use_or_open(struct sqlite_db *connection, struct error *err)
{
    if (!connection->missing || sqlite_in_transaction(connection) || !sqlite_file_exists(connection->path)) {
        return sqlite_use(connection, err);
    }
    return attach(connection, false, 0, err) && sqlite_use(connection, err);
}

/*
 * mknod sets the mode without opening a descriptor. If it fails, the file stays empty until it has been made private.
 */
static bool create_file(struct sqlite_db *connection, struct error *err)
{
    bool is_made = mknod(connection->path, S_IFREG | PRIVATE_MODE, 0) == 0 || errno == EEXIST;
    return attach(connection, false, SQLITE_OPEN_CREATE, err) &&
           (is_made || sqlite_make_private(connection->path, NULL, err));
}

/* Retries, since one of two connections that switch at once fails without calling its busy handler. */
static bool switch_to_wal(struct sqlite_db *connection, struct error *err)
{
    int64_t deadline = clock_steady() + WRITE_TIMEOUT;
    while (!db_run(&connection->db, err, "PRAGMA journal_mode = WAL")) {
        if (err->kind != ERROR_RETRY || clock_steady() > deadline || !task_sleep(LONGEST_PAUSE, err)) {
            return false;
        }
    }
    return true;
}

/*
 * A side file that is not in WAL mode is new, or was made from a plan file by the sqlite3 shell, and is closed to
 * others. One in WAL mode may have been shared on purpose or copied without its mode, and is limited to the source's
 * readers.
 */
static bool adopt_file(struct sqlite_db *connection, struct error *err)
{
    bool is_wal = false;
    const char *source = connection->db.label;
    return sqlite_is_wal(connection, &is_wal, err) &&
           sqlite_make_private(connection->path, is_wal ? source : NULL, err) &&
           (is_wal || switch_to_wal(connection, err));
}

/*
 * Capture's file gets the source's encoding: predicates are evaluated there, and text's order and bytes depend on it.
 */
static bool take_encoding(struct sqlite_db *connection, struct error *err)
{
    struct sqlite_db *source = NULL;
    SCOPED(arena_free) struct arena arena = {0};
    struct result encoding = {0};
    bool ok = sqlite_connect(&connection->db, "", &source, err) &&
              db_query(&source->db, &arena, &encoding, err, "PRAGMA encoding") &&
              db_run(&connection->db, err, "PRAGMA encoding = %S", result_text(&encoding, 0, 0));
    sqlite_disconnect(source);
    return ok;
}

bool sqlite_prepare_to_write(struct sqlite_db *connection, struct error *err)
{
    if (connection->ready_to_write || !connection->may_create) {
        return true;
    }
    /* An empty file may be one whose creator was killed. */
    int64_t pages = 0;
    connection->ready_to_write =
        (!connection->missing || create_file(connection, err)) &&
        db_number(&connection->db, &pages, err, "PRAGMA page_count") &&
        (pages > 1 || connection->db.part != DB_CAPTURE || take_encoding(connection, err)) &&
        (connection->is_private ? adopt_file(connection, err) : pages > 0 || switch_to_wal(connection, err));
    return connection->ready_to_write;
}

bool sqlite_has_moved(const struct sqlite_db *connection)
{
    struct stat status;
    return !connection->missing && (stat(connection->path, &status) != 0 || status.st_dev != connection->device ||
                                    status.st_ino != connection->inode);
}

bool sqlite_require_in_place(const struct sqlite_db *connection, struct error *err)
{
    return !sqlite_has_moved(connection) ||
           error_set(err, ERROR_RETRY, "%s was deleted or replaced while it was open", connection->path);
}

bool sqlite_is_wal(struct sqlite_db *connection, bool *is_wal, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result result = {0};
    bool ok = db_query(&connection->db, &arena, &result, err, "PRAGMA main.journal_mode");
    *is_wal = ok && result.row_count > 0 && text_equal(result_text(&result, 0, 0), "wal");
    return ok;
}

bool sqlite_become_target(struct sqlite_db *connection, bool fire_triggers, struct error *err)
{
    connection->is_target = true;
    connection->fires_triggers = fire_triggers;
    connection->copies.current = false;
    return configure_for_role(connection, err);
}
