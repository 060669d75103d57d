/* The MySQL driver's dialect and roles, with its locks and the upkeep of control tables. */
#include <inttypes.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/task.h"
#include "db/plan.h"
#include "drivers/mysql/binlog/transaction_buffer.h"
#include "drivers/mysql/history/history_store.h"
#include "drivers/mysql/liveness.h"
#include "drivers/mysql/login.h"
#include "drivers/mysql/mysql.h"
#include "drivers/mysql/scan.h"
#include "drivers/mysql/schema/constraints.h"
#include "drivers/mysql/schema/describe.h"
#include "drivers/mysql/schema/expression_types.h"
#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/source/source.h"
#include "drivers/mysql/target/insert.h"
#include "drivers/mysql/target/object_ddl.h"
#include "drivers/mysql/target/target.h"
#include "drivers/mysql/target/target_check.h"
#include "drivers/mysql/tokens.h"
#include "drivers/mysql/url.h"

#define SHORTEST_POLL (2 * MILLISECOND)
#define LONGEST_POLL (40 * MILLISECOND)

enum {
    ROWS_PER_SLICE = 10000
};

static const char settings_sql[] = {
#include "drivers/mysql/sql/settings.sql.inc"
};

static bool parse_url(const char *text, struct arena *arena, const char **label, struct error *err)
{
    struct my_url url;
    bool ok = my_url_parse(text, arena, &url, err);
    *label = url.label;
    return ok;
}

/* Named locks are server-wide and their names are short, so the name is a hash that includes the database. */
static struct short_text lock_name(struct db *db, const char *name)
{
    const char *parts[] = {my_of(db)->database, db->control_schema, name};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        hash = XXH3_64bits_withSeed(parts[i], strlen(parts[i]), hash);
    }
    struct short_text text;
    (void)snprintf(text.text, sizeof text.text, "spillway_%016" PRIx64, hash);
    return text;
}

static bool try_lock(struct db *db, const char *name, bool *taken, struct error *err)
{
    int64_t answer = 0;
    bool ok = liveness_end_orphans(db, err) &&
              db_number(db, &answer, err, "SELECT get_lock(%S, 0)", lock_name(db, name).text);
    *taken = answer != 0;
    my_of(db)->must_close |= *taken || !ok;
    return ok;
}

static bool is_locked(struct db *db, const char *name, bool *locked, struct error *err)
{
    return db_flag(db, locked, err, "SELECT is_used_lock(%S) <> connection_id()", lock_name(db, name).text);
}

/* The server cannot notify, so Capture's position is polled: often while it moves, and less often while it does not. */
static bool await_commit(struct db *db, int wakeup, int64_t timeout, struct error *err)
{
    struct my *my = my_of(db);
    struct pollfd wakeup_event = {.fd = wakeup, .events = POLLIN};
    for (int64_t deadline = clock_steady() + timeout; wakeup_event.revents == 0 && clock_steady() < deadline;) {
        SCOPED(arena_free) struct arena arena = {0};
        struct result row;
        bool ok = db_query(db, &arena, &row, err, "SELECT commitseq FROM %C", "ibmsnap_restart");
        struct sequence found = ok && row.row_count > 0 ? result_sequence(&row, 0, 0) : my->last_capture_position;
        if (!ok || memcmp(&found, &my->last_capture_position, sizeof found) != 0) {
            my->last_capture_position = found;
            my->poll_interval = 0;
            return ok;
        }
        my->poll_interval += my->poll_interval < LONGEST_POLL ? SHORTEST_POLL : 0;
        if (!task_wait(&wakeup_event, 1, my->poll_interval, err)) {
            return false;
        }
    }
    return true;
}

static bool has_control_table(struct db *db, const char *name, bool *found, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    return db_flag(db, found, err,
                   "SELECT count(*) FROM information_schema.tables WHERE table_schema = database() AND table_name = %S",
                   control_schema_table(db, name, &arena));
}

static const char *control_tables_sql(const struct db *db, struct arena *arena)
{
    return sql_format(db, arena,
                      "SELECT table_name FROM information_schema.tables WHERE table_schema = database()"
                      " AND table_name REGEXP '(ibmsnap|spillway)_(?!cd_)'");
}

/* A DELETE is logged row by row, and so costs the server and every reader as much as the inserts did. */
static bool truncate_if_all_goes(struct db *db, const char *control_table, const char *condition, struct error *err)
{
    struct error later;
    int64_t kept = 0;
    my_of(db)->must_close = true;
    bool ok = db_number(db, &kept, err,
                        "SET lock_wait_timeout = 1; LOCK TABLES %C WRITE; SELECT 1 FROM %C WHERE NOT (%R) LIMIT 1",
                        control_table, control_table, condition) &&
              (kept != 0 || db_run(db, err, "TRUNCATE %C", control_table));
    ok = ok || err->cause == CAUSE_NO_PRIVILEGE || err->cause == CAUSE_LOCK_TIMEOUT;
    return db_run(db, ok ? err : &later, "UNLOCK TABLES; SET lock_wait_timeout = DEFAULT") && ok;
}

static const char *delete_slice_sql(const struct db *db, const char *control_table, const char *condition,
                                    struct arena *arena)
{
    return sql_format(db, arena, "DELETE FROM %C WHERE %R LIMIT %d", control_table, condition, ROWS_PER_SLICE);
}

static bool prune(struct db *db, const char *control_table, const char *condition, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *slice = delete_slice_sql(db, control_table, condition, &arena);
    bool ok = true;
    for (bool first = true, has_more = true; ok && has_more; first = false) {
        ok = db_run(db, err, "%R", slice);
        has_more = my_of(db)->last.affected == ROWS_PER_SLICE;
        ok = ok && (!first || !has_more || truncate_if_all_goes(db, control_table, condition, err));
    }
    return ok;
}

/* DDL is not transactional, so a killed command may have left tables that no control table lists. */
static bool plan_cleanup(struct db *db, const char *const *control_tables, struct plan *plan, struct error *err)
{
    struct result names;
    if (!db_query(db, &plan->arena, &names, err,
                  "SELECT table_name FROM information_schema.tables WHERE table_schema = database()")) {
        return false;
    }
    for (size_t i = 0; i < names.row_count; i++) {
        const char *name = result_text(&names, i, 0);
        bool is_ours = text_starts_with(name, control_schema_table(db, "spillway_cd_", &plan->arena)) ||
                       text_equal(name, control_schema_table(db, MARK_TABLE, &plan->arena)) ||
                       text_equal(name, control_schema_table(db, VERSION_TABLE, &plan->arena)) ||
                       text_equal(name, control_schema_table(db, CHECKPOINT_TABLE, &plan->arena));
        for (const char *const *table = control_tables; !is_ours && *table != NULL; table++) {
            is_ours = text_equal(name, control_schema_table(db, *table, &plan->arena));
        }
        if (is_ours) {
            plan_sql(plan, db, "DROP TABLE IF EXISTS %N", name);
        }
    }
    return true;
}

static const struct sql_driver sql_role = {
    .execute = my_execute,
    .begin = my_begin,
    .commit = my_commit,
    .rollback = my_rollback,
    .scan = my_scan,
    .open_loader = my_open_loader,
    .query_together = my_query_together,
    .scan_together = my_scan_together,
    .insert_together = my_insert_together,
};

/* A second is the shortest wait that MySQL allows. */
static bool limit_waits(struct db *db, bool limits, struct error *err)
{
    return db_run(db, err, "SET lock_wait_timeout = %R", limits ? "1" : "DEFAULT");
}

static bool probe_table(struct db *db, const char *schema, const char *name, struct error *err)
{
    (void)schema;
    struct error later;
    bool ok = limit_waits(db, true, err) && db_run(db, err, "LOCK TABLES %N WRITE; UNLOCK TABLES", name);
    return limit_waits(db, false, ok ? err : &later) && ok;
}

/* Metadata locks are not shown by default, so this is the oldest open transaction. It needs the PROCESS privilege. */
static const char *find_blocker(struct db *db, const char *statement, struct arena *arena)
{
    (void)statement;
    struct result found;
    struct error ignored;
    return db_query(db, arena, &found, &ignored,
                    "SELECT CAST(concat('an open transaction; the oldest is that of session ', id, ' (user ', user, ', "
                    "since ',"
                    " trx_started, ')') AS CHAR) FROM information_schema.innodb_trx JOIN information_schema.processlist"
                    " ON id = trx_mysql_thread_id WHERE id <> connection_id()"
                    " ORDER BY db <=> database() DESC, trx_started LIMIT 1") &&
                   found.row_count > 0
               ? result_text(&found, 0, 0)
               : NULL;
}

static const struct lock_driver locks_role = {
    .limit_waits = limit_waits,
    .probe_table = probe_table,
    .find_blocker = find_blocker,
    .try_lock = try_lock,
    .is_locked = is_locked,
    .await_commit = await_commit,
    .notify_sql = "",
};

static const struct introspection_driver introspection_role = {
    .describe = my_describe,
    .describe_results = my_describe_results,
    .has_control_table = has_control_table,
    .control_tables_sql = control_tables_sql,
};

static const struct storage_driver storage_role = {
    .add_staged = my_add_staged,
    .prune = prune,
    .quick_prune_sql = delete_slice_sql,
    .plan_cleanup = plan_cleanup,
};

const struct driver mysql_driver = {
    .name = "mysql",
    .prefixes = (const char *const[]){"mysql://", "mariadb://", NULL},
    .url_form = "mysql://USER@HOST:PORT/DATABASE",
    .connection_size = sizeof(struct my),
    .dialect =
        {
            .syntax = MY_SYNTAX,
            .client = {"mariadb or mysql", '\\', "", settings_sql, true},
            .adds_columns_blindly = true,
            .adds_indexes_blindly = true,
            .default_schema = "main",
            .ignores_case = true,
            .validate_name = my_validate_name,
            .longest_name = LONGEST_NAME,
            .most_columns = 1017,
            .name_quote = '`',
            .escape_string_prefix = "",
            .blob_opening = "x'",
            .blob_closing = "'",
            .utc_suffix = "",
            .types =
                {
                    [KIND_INTEGER] = "bigint",
                    [KIND_REAL] = "double",
                    [KIND_DECIMAL] = "decimal(65,30)",
                    [KIND_BOOLEAN] = "boolean",
                    [KIND_TEXT] = "longtext",
                    [KIND_BLOB] = "longblob",
                    [KIND_TIME] = "datetime(6)",
                    [KIND_OTHER] = "longtext",
                    [KIND_ANY] = "longtext",
                },
            .short_types = {[KIND_TEXT] = "varchar(150)", [KIND_BLOB] = "varbinary(16)"},
            .cast_types = {[KIND_INTEGER] = "SIGNED", [KIND_TEXT] = "CHAR", [KIND_BLOB] = "BINARY"},
            .real_suffix = " * 1e0",
            .temporary_schema = "main",
            .for_update = " FOR UPDATE",
            .for_share = " LOCK IN SHARE MODE",
            .rows_opening = "",
            .rows_closing = "",
            .table_options = " ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
            .hidden_key = "spillway_row bigint AUTO_INCREMENT INVISIBLE PRIMARY KEY",
            .definitions_commit = true,
            .own_encoding = ENCODING_MODEL,
            .has_binary_encoding = true,
            .concurrent_writers = true,
            .gains_from_windows = true,
        },
    .parse_url = parse_url,
    .open = my_open,
    .close = my_close,
    .is_reusable = my_is_reusable,
    .sql = &sql_role,
    .locks = &locks_role,
    .introspection = &introspection_role,
    .storage = &storage_role,
    .source = &my_source_driver,
    .target = &my_target_driver,
    .constraints = &my_constraint_driver,
    .objects = &my_object_driver,
};
