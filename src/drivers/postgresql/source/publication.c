#include "drivers/postgresql/source/publication.h"

#include "db/plan.h"
#include "drivers/postgresql/do_block.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/source/catalog/catalog_watch.h"
#include "drivers/postgresql/source/identity_guard.h"
#include "drivers/postgresql/source/replica_identity.h"
#include "drivers/postgresql/source/slot.h"

enum {
    PUBLISHES_GENERATED_COLUMNS = 180000
};

#define PUBLISHES_ALL "pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot"

void pg_plan_own_tables(struct db *db, struct plan *plan)
{
    plan_sql(plan, db,
             "CREATE TABLE IF NOT EXISTS %C (\n    table_id regclass PRIMARY KEY,\n    identity text NOT NULL\n)",
             "spillway_former_identity");
    plan_sql(plan, db,
             "CREATE TABLE IF NOT EXISTS %C (\n    log text,\n    table_schema text,\n    table_name text,\n"
             "    facts text[] NOT NULL,\n    gap pg_lsn,\n    PRIMARY KEY (log, table_schema, table_name)\n)",
             "spillway_watch");
    plan_sql(plan, db,
             "ALTER TABLE %C ADD COLUMN IF NOT EXISTS observed_at pg_lsn,\n"
             "    ADD COLUMN IF NOT EXISTS earlier_facts text[],\n    ADD COLUMN IF NOT EXISTS initial_values jsonb,\n"
             "    ADD COLUMN IF NOT EXISTS partition_changes jsonb,\n    ADD COLUMN IF NOT EXISTS gap_cause text,\n"
             "    ADD COLUMN IF NOT EXISTS rewrites jsonb",
             "spillway_watch");
}

/* Tables that a restore may have yet to publish. A table new to the log is left out, since no dump publishes it. */
static const char *unpublished_sql(const struct db *db, const char *log, const char *name, struct arena *arena)
{
    return sql_format(db, arena,
                      "SELECT c.oid FROM %C w JOIN pg_namespace n ON nspname = table_schema"
                      " JOIN pg_class c ON relnamespace = n.oid AND relname = table_name WHERE w.log = %S"
                      " EXCEPT SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid "
                      "WHERE pubname = %S",
                      "spillway_watch", log, name);
}

static bool plan_publication(struct db *db, const char *log, const char *name, int64_t state, struct plan *plan,
                             struct error *err)
{
    enum {
        MISSING,
        ALTERED,
        RIGHT
    };
    if (state != RIGHT) {
        if (!pg_require_restored(db, &plan->arena, err)) {
            return false;
        }
        /* The row without a table assigns the log to this Capture schema, and holds the marks of its timelines. */
        plan_sql(plan, db,
                 "INSERT INTO %C (log, table_schema, table_name, facts) VALUES (%S, '', '', '{}')"
                 " ON CONFLICT (log, table_schema, table_name) DO NOTHING",
                 "spillway_watch", log);
        const char *definition = sql_format(
            db, &plan->arena,
            "%R PUBLICATION %N %R (publish = 'insert, update, delete, truncate', publish_via_partition_root = true%R)",
            state == MISSING ? "CREATE" : "ALTER", name, state == MISSING ? "WITH" : "SET",
            pg_of(db)->version >= PUBLISHES_GENERATED_COLUMNS ? ", publish_generated_columns = stored" : "");
        /* Any change of a publication counts as a gap in its log, even one that sets what was set. */
        const char *lacking =
            sql_format(db, &plan->arena, "NOT EXISTS (SELECT FROM pg_catalog.pg_publication WHERE pubname = %S%R)",
                       name, state == MISSING ? "" : " AND " PUBLISHES_ALL);
        /* Capture and Apply may both find the publication missing. */
        const char *once = arena_format(&plan->arena, "IF %s THEN\n        %s;\n    END IF", lacking, definition);
        plan_add(plan, STEP_JOINT, db, do_block_ignoring("unique_violation OR duplicate_object", once, &plan->arena));
    }
    return true;
}

/* Someone has given the table a row filter or a column list, so it must be dropped and added again. */
static void plan_filter_removal(struct db *db, const char *name, const struct table *table, struct plan *plan)
{
    const char *filtered = sql_format(
        db, &plan->arena,
        "EXISTS (SELECT FROM pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication p ON p.oid = prpubid"
        " WHERE pubname = %S AND prrelid = %S::regclass AND (prqual IS NOT NULL OR prattrs IS NOT NULL))",
        name, sql_format(db, &plan->arena, "%T", table));
    const char *drop = sql_format(db, &plan->arena, "ALTER PUBLICATION %N DROP TABLE ONLY %T", name, table);
    plan_add(plan, STEP_ALONE, db, do_block_if(filtered, drop, &plan->arena));
}

/*
 * Before 14.18, 15.13, 16.9 and 17.5, if a transaction was writing to a table while the table was added to the
 * publication, decoding that transaction makes the server treat the table as unpublished from then on.
 */
static bool misses_additions_under_writers(int version)
{
    static const int first_right[] = {140018, 150013, 160009, 170005};
    for (size_t i = 0; i < COUNT_OF(first_right); i++) {
        if (version / 10000 == first_right[i] / 10000) {
            return version < first_right[i];
        }
    }
    return false;
}

/* If writers must be locked out, each table gets its own step, so that none stays locked while we wait for another. */
static void plan_additions(struct db *db, const char *name, const struct pg_partition_tree *trees, size_t count,
                           struct plan *plan)
{
    bool locks = misses_additions_under_writers(pg_of(db)->version);
    size_t tables_a_step = locks ? 1 : 50;
    struct sql sql = {.db = db};
    size_t listed = 0;
    for (const struct pg_partition_tree *tree = trees; tree < trees + count; tree++) {
        const struct table *table = tree->source_table->table;
        if (tree->is_filtered) {
            plan_filter_removal(db, name, table, plan);
        }
        if (tree->can_be_published && (!tree->is_published || tree->is_filtered)) {
            const char *relation = sql_format(db, &plan->arena, "%O", table);
            const char *add = sql_format(
                db, &plan->arena, "%RALTER PUBLICATION %N ADD TABLE %R",
                locks ? sql_format(db, &plan->arena, "LOCK TABLE %R IN SHARE ROW EXCLUSIVE MODE; ", relation) : "",
                name, relation);
            sql_add(&sql, "%R%R", listed++ > 0 ? ";\n" : "", do_block_ignoring("duplicate_object", add, &plan->arena));
        }
        if (listed == tables_a_step || (listed > 0 && tree + 1 == trees + count)) {
            plan_take(plan, STEP_ALONE, db, &sql);
            listed = 0;
        }
    }
}

bool pg_plan_watch(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                   struct plan *plan, struct error *err)
{
    enum {
        STATE,
        UNPUBLISHED,
        GUARD
    };
    const char *name = pg_slot_name(db, log, &plan->arena);
    struct pg_partition_tree *trees = NULL;
    bool has_tables = false;
    if (!pg_has_own_tables(db, &has_tables, err)) {
        return false;
    }
    if (!has_tables) {
        pg_plan_own_tables(db, plan);
    }
    const char *queries[] = {
        [STATE] = sql_format(db, &plan->arena,
                             "SELECT 1 + (" PUBLISHES_ALL ")::int FROM pg_publication WHERE pubname = %S", name),
        [UNPUBLISHED] = has_tables && count > 0 ? unpublished_sql(db, log, name, &plan->arena) : NULL,
        [GUARD] = count > 0 ? pg_guard_trigger_sql(db, &plan->arena) : NULL};
    struct result found[COUNT_OF(queries)];
    if (!pg_query_catalog_together(db, queries, COUNT_OF(queries), &plan->arena, found, err) ||
        !plan_publication(db, log, name, result_number(&found[STATE]), plan, err)) {
        return false;
    }
    if (count == 0) {
        return true;
    }
    if ((found[UNPUBLISHED].row_count > 0 && !pg_require_restored(db, &plan->arena, err)) ||
        !pg_identity_read_trees(db, name, source_tables, count, &plan->arena, &trees, err)) {
        return false;
    }
    /* The identity comes first: publishing a table that has none would make the application's updates fail. */
    pg_identity_plan_full(db, trees, count, plan);
    plan_additions(db, name, trees, count, plan);
    return pg_plan_guard_trigger(db, &found[GUARD], plan, err);
}

/* An SQL list of this log and of the logs that the plan drops, by their names or by their publications' names. */
static const char *leaving_logs(struct db *db, const char *log, bool as_publications, struct plan *plan)
{
    struct sql list = {.db = db};
    for (size_t i = 0; i <= plan->ended_log_count; i++) {
        const char *name = i < plan->ended_log_count ? plan->ended_logs[i] : log;
        sql_add(&list, "%,%S", i, as_publications ? pg_slot_name(db, name, &plan->arena) : name);
    }
    return sql_finish(&list, &plan->arena);
}

static bool plan_table_removal(struct db *db, const char *log, const char *schema, const char *name, struct plan *plan,
                               struct error *err)
{
    const char *publication = pg_slot_name(db, log, &plan->arena);
    const char *table = sql_format(db, &plan->arena, "coalesce(pg_catalog.to_regclass(%S), 0)",
                                   sql_format(db, &plan->arena, "%Q", schema, name));
    int64_t published = 0;
    if (!db_number(db, &published, err,
                   "SELECT count(*) FROM pg_catalog.pg_publication_rel JOIN pg_catalog.pg_publication p"
                   " ON p.oid = prpubid WHERE pubname = %S AND prrelid = %R",
                   publication, table)) {
        return false;
    }
    if (published > 0) {
        const char *drop =
            sql_format(db, &plan->arena, "ALTER PUBLICATION %N DROP TABLE ONLY %Q", publication, schema, name);
        plan_add(plan, STEP_ALONE, db, do_block_unless_gone(drop, &plan->arena));
    }
    const char *unwatch =
        sql_format(db, &plan->arena, "DELETE FROM %C WHERE (log, table_schema, table_name) = (%S, %S, %S)",
                   "spillway_watch", log, schema, name);
    plan_add(plan, STEP_ALONE, db, do_block_unless_gone(unwatch, &plan->arena));
    return pg_identity_plan_restore(db, leaving_logs(db, log, true, plan), table, plan, err);
}

/* DROP PUBLICATION locks all the publication's tables at once, and the server may not have so many locks. */
static bool plan_emptying(struct db *db, const char *publication, struct plan *plan, struct error *err)
{
    enum {
        TABLES_A_DROP = 50
    };
    struct result tables;
    if (!pg_query_catalog(db, &plan->arena, &tables, err,
                          "SELECT prrelid::regclass::text FROM pg_publication_rel"
                          " JOIN pg_publication p ON p.oid = prpubid WHERE pubname = %S",
                          publication)) {
        return false;
    }
    struct sql names = {.db = db};
    for (size_t row = 0; !plan_has_locks_for(db, tables.row_count) && row < tables.row_count; row++) {
        sql_add(&names, "%,ONLY %R", names.text.length, result_text(&tables, row, 0));
        if ((row + 1) % TABLES_A_DROP == 0 || row + 1 == tables.row_count) {
            const char *drop = sql_format(db, &plan->arena, "ALTER PUBLICATION %N DROP TABLE %R", publication,
                                          sql_finish(&names, &plan->arena));
            plan_add(plan, STEP_ALONE, db, do_block_unless_gone(drop, &plan->arena));
        }
    }
    return true;
}

bool pg_plan_unwatch(struct db *db, const char *log, const char *schema, const char *name, struct plan *plan,
                     struct error *err)
{
    const char *publication = pg_slot_name(db, log, &plan->arena);
    bool has_tables = false;
    if (!pg_has_own_tables(db, &has_tables, err)) {
        return false;
    }
    if (name != NULL) {
        return !has_tables || plan_table_removal(db, log, schema, name, plan, err);
    }
    plan_alone(plan, db, PG_DROP_SLOT, publication);
    if (!plan_emptying(db, publication, plan, err)) {
        return false;
    }
    const char *unwatch = sql_format(db, &plan->arena, "DELETE FROM %C WHERE log = %S", "spillway_watch", log);
    plan_alone(plan, db, "DROP PUBLICATION IF EXISTS %N%R%R", publication, has_tables ? ";\n" : "",
               has_tables ? do_block_unless_gone(unwatch, &plan->arena) : "");
    int64_t others = 0;
    if (has_tables && !(pg_identity_plan_restore(db, leaving_logs(db, log, true, plan), "NULL", plan, err) &&
                        db_number(db, &others, err, "SELECT count(*) FROM %C WHERE log NOT IN (%R)", "spillway_watch",
                                  leaving_logs(db, log, false, plan)))) {
        return false;
    }
    if (has_tables && others == 0) {
        if (!pg_plan_guard_removal(db, plan, err)) {
            return false;
        }
        plan_alone(plan, db, "DROP TABLE IF EXISTS %C, %C", "spillway_watch", "spillway_former_identity");
    }
    plan_end_log(plan, log);
    return true;
}
