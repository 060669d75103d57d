#include "drivers/postgresql/source/identity_guard.h"

#include "base/log.h"
#include "db/plan.h"
#include "drivers/postgresql/do_block.h"
#include "drivers/postgresql/source/catalog/catalog_watch.h"
#include "drivers/postgresql/source/replica_identity.h"

#define FUNCTION_NAME "spillway_guard"

static const char repairs_sql[] = {
#include "drivers/postgresql/sql/guard_repairs.sql.inc"
};
static const char function_sql[] = {
#include "drivers/postgresql/sql/guard_function.sql.inc"
};

/* `tables` is an SQL array of OIDs, or NULL for all. */
static const char *repairs_query(const struct db *db, const char *tables, struct arena *arena)
{
    return sql_format_template(db, arena, repairs_sql, tables, pg_own_logs_sql(db, arena),
                               sql_format(db, arena, "%C", "spillway_former_identity"),
                               pg_identity_facts_sql(db, true, arena), "spillway_former_identity");
}

bool pg_guard_writes(struct db *db, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result repairs = {0};
    bool has_tables = false;
    bool ok = pg_has_own_tables(db, &has_tables, err) &&
              (!has_tables || pg_query_catalog(db, &arena, &repairs, err, "%R", repairs_query(db, "NULL", &arena)));
    for (size_t i = 0; ok && i < repairs.row_count; i++) {
        const char *statements = result_text(&repairs, i, 0);
        bool done = false;
        ok = pg_try_altering(db, statements, &done, err);
        if (done) {
            log_notice("kept updates working after a schema change at %s, with: %s", db->label,
                       strstr(statements, "ALTER "));
        }
    }
    return ok || error_wrap(err, "checking the replica identities at %s", db->label);
}

const char *pg_guard_trigger_sql(const struct db *db, struct arena *arena)
{
    return sql_format(db, arena,
                      "SELECT rolsuper, prosrc, EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtfoid = p.oid)"
                      " FROM pg_catalog.pg_roles LEFT JOIN (pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n"
                      " ON n.oid = pronamespace) ON (nspname, proname) = (%S, '" FUNCTION_NAME "')"
                      " WHERE rolname = current_user",
                      db->control_schema);
}

enum {
    IS_SUPERUSER,
    BODY,
    HAS_TRIGGER
};

bool pg_plan_guard_trigger(struct db *db, const struct result *found, struct plan *plan, struct error *err)
{
    struct arena *arena = &plan->arena;
    const char *body = sql_format_template(db, arena, function_sql, sql_format(db, arena, "%C", "spillway_watch"),
                                           sql_format(db, arena, "%C", "spillway_former_identity"),
                                           repairs_query(db, "altered", arena));
    if (!result_integer(found, 0, IS_SUPERUSER) ||
        (result_integer(found, 0, HAS_TRIGGER) && text_equal(result_text(found, 0, BODY), body))) {
        return true;
    }
    /* The function is dropped rather than replaced, so that it cannot keep another owner. */
    const char *create = sql_format(
        db, arena,
        "DROP FUNCTION IF EXISTS %C CASCADE;\n"
        "    CREATE FUNCTION %C() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER\n"
        "    SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '200ms' AS %S;\n"
        "    CREATE EVENT TRIGGER %N ON ddl_command_end\n"
        "    WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'DROP INDEX', 'CREATE PUBLICATION', 'ALTER PUBLICATION')\n"
        "    EXECUTE FUNCTION %C()",
        FUNCTION_NAME, FUNCTION_NAME, body, arena_format(arena, FUNCTION_NAME "_%s", db->control_schema),
        FUNCTION_NAME);
    /* A plan file may run under a role with fewer privileges, and two processes may create the trigger at once. */
    plan_add(plan, STEP_ALONE, db,
             do_block_ignoring("insufficient_privilege OR unique_violation OR duplicate_function OR duplicate_object",
                               create, arena));
    return pg_require_restored(db, arena, err);
}

bool pg_plan_guard_removal(struct db *db, struct plan *plan, struct error *err)
{
    struct result found;
    if (!pg_query_catalog(db, &plan->arena, &found, err, "%R", pg_guard_trigger_sql(db, &plan->arena))) {
        return false;
    }
    const char *drop = sql_format(db, &plan->arena, "DROP FUNCTION IF EXISTS %C CASCADE", FUNCTION_NAME);
    plan_add(plan, STEP_ALONE, db, do_block_ignoring("insufficient_privilege", drop, &plan->arena));
    if (result_text(&found, 0, BODY) != NULL && !result_integer(&found, 0, IS_SUPERUSER)) {
        plan_notice(plan, "an event trigger that now does nothing may stay at %s; a superuser can run %s", db->label,
                    drop);
    }
    return true;
}
