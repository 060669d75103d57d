/* Assembles the driver from its roles, and implements the advisory locks and notifications. */
#include "drivers/postgresql/postgresql.h"

#include <xxhash.h>

#include "db/plan.h"
#include "drivers/postgresql/copy_in.h"
#include "drivers/postgresql/copy_out.h"
#include "drivers/postgresql/do_block.h"
#include "drivers/postgresql/pipeline.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/constraints.h"
#include "drivers/postgresql/schema/describe.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/session.h"
#include "drivers/postgresql/source/source.h"
#include "drivers/postgresql/storage.h"
#include "drivers/postgresql/target/object_ddl.h"
#include "drivers/postgresql/target/target.h"
#include "drivers/postgresql/url.h"

static const char settings_sql[] = {
#include "drivers/postgresql/sql/settings.sql.inc"
};

static const char autovacuumed_sql[] = {
#include "drivers/postgresql/sql/autovacuumed.sql.inc"
};
static const char blocker_sql[] = {
#include "drivers/postgresql/sql/lock_blocker.sql.inc"
};

static int64_t lock_key(const struct db *db, const char *name)
{
    uint64_t seed = XXH3_64bits(db->control_schema, strlen(db->control_schema));
    return (int64_t)(XXH3_64bits_withSeed(name, strlen(name), seed) >> 1);
}

static bool try_lock(struct db *db, const char *name, bool *taken, struct error *err)
{
    bool ok = db_flag(db, taken, err, "SELECT pg_catalog.pg_try_advisory_lock(%l)", lock_key(db, name));
    pg_of(db)->has_session_state |= *taken || !ok;
    return ok;
}

static bool is_locked(struct db *db, const char *name, bool *locked, struct error *err)
{
    return db_flag(db, locked, err,
                   "SELECT count(*) FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND database = %l"
                   " AND (classid::bigint << 32 | objid::bigint) = %l AND pid <> pg_catalog.pg_backend_pid()",
                   (int64_t)pg_of(db)->database_id, lock_key(db, name));
}

static const char *find_blocker(struct db *db, const char *statement, struct arena *arena)
{
    struct result found;
    struct error ignored;
    return pg_query_catalog(db, arena, &found, &ignored, blocker_sql, statement) && found.row_count > 0
               ? result_text(&found, 0, 0)
               : NULL;
}

/* Autovacuum gives way to a request that has waited for deadlock_timeout. No reader or writer waits for this lock. */
static void cancel_autovacuum(struct db *db, const char *statement)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result found;
    struct error ignored;
    (void)(pg_query_catalog(db, &arena, &found, &ignored, autovacuumed_sql, statement) &&
           result_text(&found, 0, 0) != NULL &&
           db_end(db,
                  db_begin(db, DB_WRITE, &ignored) &&
                      db_run(db, &ignored, "SET LOCAL lock_timeout = %l; LOCK %R IN SHARE UPDATE EXCLUSIVE MODE",
                             result_integer(&found, 0, 1), result_text(&found, 0, 0)),
                  &ignored));
}

static bool probe_table(struct db *db, const char *schema, const char *name, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *statement = sql_format(db, &arena, "LOCK %Q", schema, name);
    cancel_autovacuum(db, statement);
    return db_end(db, db_begin(db, DB_DEFINE, err) && db_run(db, err, "%R", statement), err);
}

static bool take_notifications(struct db *db)
{
    bool any = false;
    for (PGnotify *notification; (notification = PQnotifies(pg_of(db)->connection)) != NULL; any = true) {
        PQfreemem(notification);
    }
    return any;
}

static bool await_commit(struct db *db, int wakeup, int64_t timeout, struct error *err)
{
    if (!pg_of(db)->listening) {
        pg_of(db)->listening = true;
        return db_run(db, err, "LISTEN spillway");
    }
    bool ok = take_notifications(db) || pg_await_input(db, wakeup, timeout, err);
    take_notifications(db);
    return ok;
}

static bool has_control_table(struct db *db, const char *name, bool *found, struct error *err)
{
    return db_flag(db, found, err,
                   "SELECT 1 FROM pg_catalog.pg_class"
                   " WHERE relnamespace = pg_catalog.to_regnamespace(pg_catalog.quote_ident(%S)) AND relname = %S",
                   db->control_schema, name);
}

static const char *control_tables_sql(const struct db *db, struct arena *arena)
{
    return sql_format(db, arena,
                      "SELECT relname FROM pg_catalog.pg_class"
                      " WHERE relnamespace = pg_catalog.to_regnamespace(pg_catalog.quote_ident(%S)) AND relkind <> 'i'"
                      " AND relname ~ '^(ibmsnap|spillway)_(?!cd_)[a-z0-9_]+$'",
                      db->control_schema);
}

static bool plan_cleanup(struct db *db, const char *const *control_tables, struct plan *plan, struct error *err)
{
    (void)control_tables;
    (void)err;
    /* A schema that holds other objects, or that another role owns, stays. */
    if (!text_equal(db->control_schema, db->driver->dialect.default_schema)) {
        const char *drop = sql_format(db, &plan->arena, "DROP SCHEMA IF EXISTS %N", db->control_schema);
        plan_add(plan, STEP_JOINT, db,
                 do_block_ignoring("dependent_objects_still_exist OR insufficient_privilege", drop, &plan->arena));
    }
    return true;
}

static const char *const prefixes[] = {"postgresql://", "postgres://", NULL};

static const struct sql_driver sql_role = {
    .execute = pg_execute,
    .begin = pg_begin,
    .commit = pg_commit,
    .rollback = pg_rollback,
    .scan = pg_scan,
    .query_together = pg_query_together,
    .scan_together = pg_scan_together,
    .open_loader = pg_open_loader,
    .insert_together = pg_insert_together,
};

static const struct lock_driver locks_role = {
    .try_lock = try_lock,
    .is_locked = is_locked,
    .await_commit = await_commit,
    .notify_sql = "NOTIFY spillway",
    .probe_table = probe_table,
    .find_blocker = find_blocker,
    .cancel_autovacuum = cancel_autovacuum,
};

static const struct introspection_driver introspection_role = {
    .describe = pg_describe,
    .describe_results = pg_describe_results,
    .has_control_table = has_control_table,
    .control_tables_sql = control_tables_sql,
};

static const struct storage_driver storage_role = {
    .add_staged = pg_add_staged,
    .prune = pg_storage_prune,
    .quick_prune_sql = pg_storage_quick_prune_sql,
    .plan_cleanup = plan_cleanup,
    .range_index = &(const struct range_index_driver){pg_storage_index_sql, pg_storage_summarize},
};

const struct driver postgresql_driver = {
    .name = "postgresql",
    .prefixes = prefixes,
    .url_form = "postgresql://USER@HOST:PORT/DATABASE",
    .connection_size = sizeof(struct pg),
    .dialect =
        {
            .syntax = {.escape_strings = true, .dollar_quotes = true, .nested_comments = true},
            .client = {"psql", '\\', "\\set ON_ERROR_STOP on\n", settings_sql, false},
            .default_schema = "public",
            .has_schemas = true,
            .longest_name = 63,
            .most_columns = 1598, /* the merge stages rows with two more */
            .system_columns = (const char *const[]){"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", NULL},
            .name_quote = '"',
            .only = "ONLY ",
            .temporary_schema = "pg_temp",
            .for_update = " FOR UPDATE",
            .for_share = " FOR KEY SHARE",
            .rows_opening = "VALUES ",
            .rows_closing = "",
            .rows_need_types = true,
            .seeks_by_row_values = true,
            .table_options = "",
            .in_place_of_key = "REPLICA IDENTITY FULL",
            .ascending_index = " USING brin",
            .escape_string_prefix = "E",
            .blob_opening = "E'\\\\x",
            .blob_closing = "'",
            .utc_suffix = "+00",
            .types = PG_TYPES_BY_KIND,
            .own_encoding = ENCODING_ENGINE_TEXT,
            .has_binary_encoding = true,
            .concurrent_writers = true,
        },
    .parse_url = pg_parse_url,
    .open = pg_open,
    .close = pg_close,
    .is_reusable = pg_is_reusable,
    .sql = &sql_role,
    .locks = &locks_role,
    .introspection = &introspection_role,
    .storage = &storage_role,
    .source = &pg_source_driver,
    .target = &pg_target_driver,
    .constraints = &pg_constraint_driver,
    .objects = &pg_object_driver,
};
