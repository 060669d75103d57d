/* The SQLite driver's table of functions, and the operations that span its modules. */
#include "drivers/sqlite/sqlite.h"

#include <strings.h>

#include "drivers/sqlite/files.h"
#include "drivers/sqlite/lock.h"
#include "drivers/sqlite/notifier.h"
#include "drivers/sqlite/schema/constraints.h"
#include "drivers/sqlite/schema/describe.h"
#include "drivers/sqlite/schema/expression_types.h"
#include "drivers/sqlite/source/install.h"
#include "drivers/sqlite/source/origin.h"
#include "drivers/sqlite/source/source.h"
#include "drivers/sqlite/source/target_triggers.h"
#include "drivers/sqlite/statement.h"
#include "drivers/sqlite/target/loader.h"
#include "drivers/sqlite/target/object_ddl.h"
#include "drivers/sqlite/target/target.h"
#include "drivers/sqlite/tokens.h"
#include "drivers/sqlite/transaction.h"

enum {
    ROWS_PER_SLICE = 20000,
    LONGEST_NAME = 1024 /* SQLite itself has no limit */
};

/* Restores dropped tables before anything misses them. A command that may not write the file or read its journal still
 * opens it. */
static bool open_database(struct db *db, enum db_access access, struct error *err)
{
    return sqlite_open(db, access, err) &&
           (db->part != DB_DATA || !sqlite_has_journal(db->label) ||
            sqlite_install_restore_dropped(sqlite_of(db), err) || err->kind == ERROR_STOP || err->kind == ERROR_GAP);
}

static void close_database(struct db *db)
{
    sqlite_origin_free(sqlite_of(db));
    sqlite_notifier_close(sqlite_of(db)->notifier);
    sqlite_close(db);
}

static void rollback(struct db *db)
{
    sqlite_transaction_rollback(sqlite_of(db));
    sqlite_origin_after_rollback(sqlite_of(db));
}

static bool begin(struct db *db, enum db_transaction kind, struct error *err)
{
    struct sqlite_db *connection = sqlite_of(db);
    if (kind == DB_READ) {
        return sqlite_transaction_begin_read(connection, err);
    }
    if (!sqlite_origin_before_begin(connection, err) ||
        !sqlite_transaction_begin_write(connection, kind == DB_DEFINE ? DEFINE_TIMEOUT : WRITE_TIMEOUT, err)) {
        return false;
    }
    if (!sqlite_target_triggers_refresh(connection, err)) {
        rollback(db);
        return false;
    }
    return true;
}

static bool commit(struct db *db, const char *last_sql, struct error *err)
{
    struct sqlite_db *connection = sqlite_of(db);
    /* SQLite rolls back by itself after some errors, and last_sql would then commit alone. */
    if (!sqlite_in_transaction(connection)) {
        return error_set(err, ERROR_RETRY, "the transaction on %s was rolled back", connection->path);
    }
    if ((connection->deferring_target != NULL && !sqlite_target_flush_deferred(connection->deferring_target, err)) ||
        !sqlite_execute(db, last_sql, NULL, NULL, err) || !sqlite_origin_before_commit(connection, err) ||
        !sqlite_transaction_commit(connection, err)) {
        return false;
    }
    sqlite_origin_after_commit(connection);
    return true;
}

static bool has_control_table(struct db *db, const char *name, bool *found, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    return sqlite_has_table(sqlite_of(db), control_schema_table(db, name, &arena), found, err);
}

/* The slice is found before the write lock is taken, so that a search that finds nothing blocks no writer. */
static bool prune_slice(struct db *db, const char *table, const char *condition, int64_t *last, bool *more,
                        struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result slice = {0};
    bool ok = db_query(db, &arena, &slice, err,
                       "SELECT count(*), min(id), max(id) FROM (SELECT _rowid_ AS id FROM %C "
                       "WHERE _rowid_ > %l AND (%R) ORDER BY _rowid_ LIMIT %d)",
                       table, *last, condition, ROWS_PER_SLICE);
    *more = ok && result_integer(&slice, 0, 0) == ROWS_PER_SLICE;
    if (ok && result_integer(&slice, 0, 0) > 0) {
        *last = result_integer(&slice, 0, 2);
        ok = db_begin(db, DB_WRITE, err) &&
             db_end(db,
                    db_run(db, err, "DELETE FROM %C WHERE _rowid_ BETWEEN %l AND %l AND (%R)", table,
                           result_integer(&slice, 0, 1), *last, condition),
                    err);
    }
    return ok;
}

static bool prune(struct db *db, const char *control_table, const char *condition, struct error *err)
{
    int64_t last = INT64_MIN;
    for (bool more = true; more;) {
        if (!prune_slice(db, control_table, condition, &last, &more, err)) {
            return false;
        }
    }
    return true;
}

/* Each Capture schema has an identity or tables named ibmsnap_..., behind a prefix unless it is the default one. */
static bool has_other_schemas(struct db *db, bool *found, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result names = {0};
    const char *own = control_schema_table(db, "ibmsnap_", &arena);
    bool ok =
        db_query(db, &arena, &names, err,
                 "SELECT name FROM main.sqlite_schema WHERE type = 'table' "
                 "AND (name GLOB 'ibmsnap_*' OR name GLOB 'spillway_*_ibmsnap_*' OR name GLOB '*spillway_identity') "
                 "AND name <> %S COLLATE NOCASE",
                 control_schema_table(db, "spillway_identity", &arena));
    *found = false;
    for (size_t i = 0; ok && i < names.row_count; i++) {
        *found = *found || strncasecmp(result_text(&names, i, 0), own, strlen(own)) != 0;
    }
    return ok;
}

static bool plan_cleanup(struct db *db, const char *const *control_tables, struct plan *plan, struct error *err)
{
    (void)control_tables;
    bool shared = false;
    if (!has_other_schemas(db, &shared, err)) {
        return false;
    }
    if (!shared && db->part == DB_CAPTURE) {
        sqlite_plan_deletion(db, CAPTURE_SUFFIX, plan);
    } else if (!shared) {
        plan_add(plan, STEP_DELETE_FILE, db, LOCK_SUFFIX);
    }
    return true;
}

static const struct sql_driver sql_role = {
    .execute = sqlite_execute,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .scan = sqlite_scan,
    .open_loader = sqlite_loader_open,
};

static const struct lock_driver locks_role = {
    .try_lock = sqlite_try_lock,
    .is_locked = sqlite_is_locked,
    .await_commit = sqlite_await_commit,
    .notify_sql = "",
};

static const struct introspection_driver introspection_role = {
    .describe = sqlite_describe,
    .describe_results = sqlite_describe_results,
    .has_control_table = has_control_table,
};

static const struct storage_driver storage_role = {
    .add_staged = sqlite_add_staged,
    .prune = prune,
    .plan_cleanup = plan_cleanup,
};

const struct driver sqlite_driver = {
    .name = "SQLite",
    .prefixes = (const char *const[]){"sqlite:", NULL},
    .takes_paths = true,
    .side_files = (const char *const[]){"-spillway", "-wal", "-shm", "-journal", NULL},
    .url_form = "the path of a SQLite file",
    .connection_size = sizeof(struct sqlite_db),
    .dialect =
        {
            .syntax = SQLITE_DIALECT_SYNTAX,
            .client = {"sqlite3", '.', ".bail on\n.timeout 60000\n", "PRAGMA foreign_keys = OFF;\n", false},
            .adds_columns_blindly = true,
            .default_schema = "main",
            .ignores_case = true,
            .longest_name = LONGEST_NAME,
            .name_quote = '"',
            .temporary_schema = "temp",
            .for_update = "",
            .for_share = "",
            .seeks_by_row_values = true,
            .rows_opening = "SELECT * FROM (VALUES ",
            .rows_closing = ")",
            .table_options = "",
            .most_columns = 2000,
            .blob_opening = "x'",
            .blob_closing = "'",
            .utc_suffix = "",
            .types =
                {
                    [KIND_INTEGER] = "INTEGER",
                    [KIND_REAL] = "REAL",
                    [KIND_DECIMAL] = "TEXT",
                    [KIND_BOOLEAN] = "INTEGER",
                    [KIND_TEXT] = "TEXT",
                    [KIND_BLOB] = "BLOB",
                    [KIND_TIME] = "TEXT",
                    [KIND_OTHER] = "TEXT",
                    [KIND_ANY] = "",
                },
            .own_encoding = ENCODING_MODEL,
            .types_are_hints = true,
        },
    .parse_url = sqlite_parse_url,
    .open = open_database,
    .close = close_database,
    .sql = &sql_role,
    .locks = &locks_role,
    .introspection = &introspection_role,
    .storage = &storage_role,
    .source = &sqlite_source,
    .target = &sqlite_target,
    .constraints = &sqlite_constraint_driver,
    .objects = &sqlite_object_driver,
};
