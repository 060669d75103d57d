#include "drivers/postgresql/source/replica_identity.h"

#include "base/log.h"
#include "db/plan.h"
#include "db/sqlstate.h"
#include "drivers/postgresql/do_block.h"
#include "drivers/postgresql/source/catalog/catalog_watch.h"

static const char facts_sql[] = {
#include "drivers/postgresql/sql/identity_facts.sql.inc"
};
static const char identities_sql[] = {
#include "drivers/postgresql/sql/identities.sql.inc"
};
static const char restore_sql[] = {
#include "drivers/postgresql/sql/restore_identities.sql.inc"
};

enum {
    SOURCE_TABLE,
    PUBLISHED,
    FILTERED,
    PART_SCHEMA,
    PART_NAME,
    IS_PARTITIONED_ROOT,
    IS_FULL,
    NAMES_KEY,
    IDENTITY,
    OBSTACLE,
    FORMER_IDENTITY,
    CAN_GO_BACK
};

const char *pg_own_logs_sql(const struct db *db, struct arena *arena)
{
    return sql_format(db, arena, "ARRAY(SELECT log FROM %C WHERE table_name = '')", "spillway_watch");
}

const char *pg_identity_facts_sql(const struct db *db, bool has_own_tables, struct arena *arena)
{
    return sql_format_template(db, arena, facts_sql, has_own_tables ? pg_own_logs_sql(db, arena) : "'{}'::text[]",
                               has_own_tables ? sql_format(db, arena, "%C", "spillway_former_identity")
                                              : "(SELECT NULL::regclass AS table_id, NULL::text AS identity)");
}

static bool wants_full(const struct source_table *source_table)
{
    return source_table->wants_old_rows || source_table->whole_rows || !table_is_keyed(source_table->table);
}

static void add_part(struct pg_partition_tree *tree, size_t row)
{
    const struct result *rows = tree->rows;
    const char *obstacle = result_text(rows, row, OBSTACLE);
    bool does_without_full = table_is_keyed(tree->source_table->table) && result_integer(rows, row, NAMES_KEY);
    if (tree->row_count++ == 0) {
        tree->first_row = row;
        tree->is_published = result_integer(rows, row, PUBLISHED);
        tree->is_filtered = result_integer(rows, row, FILTERED);
        tree->can_be_published = true;
    }
    if (obstacle != NULL) {
        tree->obstacle = obstacle;
        tree->can_be_published &= does_without_full;
    }
}

bool pg_identity_read_trees(struct db *db, const char *publication, const struct source_table *source_tables,
                            size_t count, struct arena *arena, struct pg_partition_tree **trees, struct error *err)
{
    struct result *rows = ARENA_NEW(arena, struct result, 1);
    struct buffer needs_full = {0};
    bool has_tables = false;
    *trees = ARENA_NEW(arena, struct pg_partition_tree, count);
    for (size_t i = 0; i < count; i++) {
        (*trees)[i] = (struct pg_partition_tree){.source_table = &source_tables[i], .rows = rows};
        buffer_add_format(&needs_full, "%s%d", i > 0 ? "," : "", wants_full(&source_tables[i]));
    }
    const char *needs_full_array = arena_format(arena, "{%s}", buffer_finish(&needs_full, arena));
    if (!pg_has_own_tables(db, &has_tables, err) ||
        !pg_query_catalog(db, arena, rows, err, identities_sql, pg_source_table_ids(source_tables, count, arena),
                          needs_full_array, publication, pg_identity_facts_sql(db, has_tables, arena))) {
        return false;
    }
    for (size_t row = 0; row < rows->row_count; row++) {
        add_part(&(*trees)[result_integer(rows, row, SOURCE_TABLE)], row);
    }
    return true;
}

bool pg_identity_check(const struct pg_partition_tree *tree, struct error *err)
{
    const struct table *table = tree->source_table->table;
    if (tree->obstacle == NULL || (tree->can_be_published && !tree->source_table->whole_rows)) {
        return true;
    }
    error_set(
        err, ERROR_STOP,
        "table %s cannot be replicated without REPLICA IDENTITY FULL, under which %s would make the application's "
        "updates fail",
        table->label, tree->obstacle);
    return error_hint(err, "remove that obstacle; or %s; or leave the table out with --exclude",
                      !table_is_keyed(table)   ? "give the table a primary key"
                      : tree->can_be_published ? "make its members plain copies, with no predicate or expression"
                                               : "give the table REPLICA IDENTITY DEFAULT");
}

static const char *part_name(const struct db *db, const struct result *rows, size_t row, struct arena *arena)
{
    return sql_format(db, arena, "%Q", result_text(rows, row, PART_SCHEMA), result_text(rows, row, PART_NAME));
}

/* A root that is FULL already is recorded too, since that record makes the guard set FULL on new partitions. */
static bool plan_full(struct db *db, const struct pg_partition_tree *tree, struct plan *plan)
{
    const struct result *rows = tree->rows;
    bool wanted = wants_full(tree->source_table) && tree->obstacle == NULL;
    bool sets_any = false;
    for (size_t row = tree->first_row; row < tree->first_row + tree->row_count; row++) {
        bool sets_full = !result_integer(rows, row, IS_FULL) && (wanted || !result_integer(rows, row, NAMES_KEY));
        if (sets_full || (wanted && result_integer(rows, row, IS_PARTITIONED_ROOT) &&
                          result_text(rows, row, FORMER_IDENTITY) == NULL)) {
            const char *name = part_name(db, rows, row, &plan->arena);
            plan_alone(plan, db, "INSERT INTO %C (table_id, identity) VALUES (%S, %S) ON CONFLICT DO NOTHING%R",
                       "spillway_former_identity", name, result_text(rows, row, IDENTITY),
                       sets_full ? sql_format(db, &plan->arena, ";\nALTER TABLE %R REPLICA IDENTITY FULL", name) : "");
        }
        sets_any |= sets_full;
    }
    return sets_any;
}

void pg_identity_plan_full(struct db *db, const struct pg_partition_tree *trees, size_t count, struct plan *plan)
{
    enum {
        MOST_NAMED = 3
    };
    SCOPED(buffer_free) struct buffer changed = {0};
    size_t changed_count = 0;
    for (const struct pg_partition_tree *tree = trees; tree < trees + count; tree++) {
        if (tree->can_be_published && plan_full(db, tree, plan) && changed_count++ < MOST_NAMED) {
            buffer_add_format(&changed, "%s%s", changed_count > 1 ? ", " : "", tree->source_table->table->label);
        }
    }
    if (changed_count > MOST_NAMED) {
        buffer_add_format(&changed, " and %zu more", changed_count - MOST_NAMED);
    }
    if (changed_count > 0) {
        plan_notice(
            plan,
            "set REPLICA IDENTITY FULL on %s, so that the log holds whole old rows; `spillway remove %s` puts it back",
            buffer_text(&changed), shell_word(db->label).text);
    }
}

bool pg_identity_plan_restore(struct db *db, const char *leaving, const char *table, struct plan *plan,
                              struct error *err)
{
    enum {
        SCHEMA,
        NAME,
        FORMER,
        FORMER_WORKS,
        PUBLISHED_ELSEWHERE
    };
    struct result tables;
    if (!pg_query_catalog(db, &plan->arena, &tables, err, restore_sql, leaving, table,
                          pg_identity_facts_sql(db, true, &plan->arena), "spillway_former_identity")) {
        return false;
    }
    for (size_t i = 0; i < tables.row_count; i++) {
        const char *name =
            sql_format(db, &plan->arena, "%Q", result_text(&tables, i, SCHEMA), result_text(&tables, i, NAME));
        bool works = result_integer(&tables, i, FORMER_WORKS);
        if (!works && result_integer(&tables, i, PUBLISHED_ELSEWHERE)) {
            plan_notice(
                plan, "table %s keeps REPLICA IDENTITY FULL, since its updates need that in another publication", name);
            continue;
        }
        /* By the time that a plan file runs, another publication may depend on the identity. */
        const char *restore = sql_format(
            db, &plan->arena,
            "DELETE FROM %C WHERE table_id = %S::regclass AND NOT EXISTS (SELECT FROM %R\n"
            "        WHERE relid = table_id OR relid IN (SELECT pg_catalog.pg_partition_ancestors(table_id)));\n"
            "    IF FOUND THEN ALTER TABLE %R REPLICA IDENTITY %R; END IF",
            "spillway_former_identity", name,
            works ? "(SELECT prrelid FROM pg_catalog.pg_publication_rel) AS listed (relid)"
                  : "pg_catalog.pg_publication, pg_catalog.pg_get_publication_tables(pubname::text) AS held",
            name, result_text(&tables, i, FORMER));
        plan_add(plan, STEP_ALONE, db, do_block_unless_gone(restore, &plan->arena));
    }
    return true;
}

bool pg_try_altering(struct db *db, const char *statements, bool *done, struct error *err)
{
    *done = db_end(db, db_begin(db, DB_DEFINE, err) && db_run(db, err, "%R", statements), err);
    /* Class 42 is a missing object or privilege. XX000 comes when another of our processes alters the publication. */
    return *done || err->cause == CAUSE_LOCK_TIMEOUT || sqlstate_matches(err, "42") || sqlstate_matches(err, "XX000");
}

/* The root goes first, or the guard would treat its partitions as new. A busy table waits for the next start. */
static bool restore_identity(struct db *db, const struct pg_partition_tree *tree, struct arena *arena,
                             struct error *err)
{
    const struct result *rows = tree->rows;
    bool done = true;
    size_t released = 0;
    for (size_t row = tree->first_row + tree->row_count; done && row-- > tree->first_row;) {
        const char *former = result_text(rows, row, FORMER_IDENTITY);
        bool was_only_recorded = text_equal(former, "FULL");
        if (!result_integer(rows, row, IS_FULL) || !(was_only_recorded || result_integer(rows, row, CAN_GO_BACK))) {
            continue;
        }
        const char *name = part_name(db, rows, row, arena);
        const char *statements = sql_format(
            db, arena, "DELETE FROM %C WHERE table_id = %S::regclass;%R", "spillway_former_identity", name,
            was_only_recorded ? "" : sql_format(db, arena, "ALTER TABLE %R REPLICA IDENTITY %R", name, former));
        if (!pg_try_altering(db, statements, &done, err)) {
            return false;
        }
        released += done && !was_only_recorded;
    }
    if (released > 0) {
        log_notice("gave table %s its former replica identity, since no member needs its old rows",
                   tree->source_table->table->label);
    }
    return true;
}

bool pg_review_old_rows(struct db *db, const struct source_table *source_tables, size_t count, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct pg_partition_tree *trees = NULL;
    bool ok = pg_identity_read_trees(db, NULL, source_tables, count, &arena, &trees, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = pg_identity_check(&trees[i], err) &&
             (wants_full(&source_tables[i]) || restore_identity(db, &trees[i], &arena, err));
    }
    return ok;
}
