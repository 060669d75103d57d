#include "drivers/postgresql/target/merge.h"

#include "drivers/postgresql/copy_in.h"
#include "drivers/postgresql/target/target_sql.h"

enum {
    FEWEST_TO_ANALYZE = 1000
};

/* One table's part of the statement. */
struct part {
    struct sql *sql;
    const struct pg_table *table;
    const struct mapping *mapping;
    const char *stage;
    const char *name; /* the target table, with ONLY */
    size_t number;
    const char *match; /* t and s have the same key */
};

static const char *stage_name(const struct pg_target *target, const struct pg_table *table, struct arena *arena)
{
    return arena_format(arena, "pg_temp.%s_%zu", target->prefix, pg_table_number(target, table));
}

static bool stage_rows(struct pg_copy *copy, const char *operation, const struct row_list *rows, struct error *err)
{
    SCOPED(buffer_free) struct buffer scratch = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < rows->count; i++) {
        const struct value prefix[] = {value_bytes(VALUE_TEXT, operation, 1),
                                       pg_absence_mask(copy->mapping, rows->rows[i], &scratch)};
        ok = pg_copy_row(copy, prefix, COUNT_OF(prefix), rows->rows[i], err);
    }
    return ok;
}

bool pg_merge_stage(struct pg_target *target, struct pg_table *table, const struct net *net, struct error *err)
{
    const struct mapping *mapping = table->mapping;
    SCOPED(arena_free) struct arena arena = {0};
    const char *stage = stage_name(target, table, &arena);
    SCOPED(sql_free) struct sql create = {.db = target->db};
    sql_add(&create, "CREATE TABLE IF NOT EXISTS %R (operation text, absent text", stage);
    for (size_t i = 0; i < mapping->column_count; i++) {
        sql_add(&create, ", c%z %R", i, mapping->columns[i].target->base_type);
    }
    struct pg_copy copy = {0};
    bool ok = (table->staged || db_run(target->db, err, "%R)", sql_text(&create))) &&
              pg_copy_start(&copy, target->db, stage, mapping, err) && stage_rows(&copy, "R", &net->removed, err) &&
              stage_rows(&copy, "D", &net->deleted, err) && stage_rows(&copy, "U", &net->updated, err) &&
              stage_rows(&copy, "I", &net->inserted, err);
    ok = pg_copy_finish(&copy, ok, err);
    table->staged = true;
    table->staged_clear |= net->cleared;
    table->staged_removals += net->removed.count;
    table->staged_rows += net->removed.count + net->deleted.count + net->updated.count + net->inserted.count;
    return ok || error_wrap(err, "writing to target table %s", mapping->target->label);
}

/* Rows are compared by their text, since not every type has an equality, and some equalities are too lax. */
static void add_image(const struct part *part, bool of_target)
{
    sql_add(part->sql, "ROW(");
    for (size_t i = 0, added = 0; i < part->mapping->column_count; i++) {
        const struct mapped_column *column = &part->mapping->columns[i];
        if (mapped_column_identifies(column) && of_target) {
            sql_add(part->sql, "%,t.%N", added++, column->target->name);
        } else if (mapped_column_identifies(column)) {
            sql_add(part->sql, "%,c%z::%R", added++, i, column->target->type);
        }
    }
    sql_add(part->sql, ")::text COLLATE \"C\"");
}

/* Turning rows into text is slow, so a column that is cheap to compare filters out most rows first. */
static void add_prefilter(const struct part *part)
{
    const struct mapping *mapping = part->mapping;
    const struct table *table = mapping->target;
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < mapping->column_count; i++) {
        const struct column *column = mapping->columns[i].target;
        bool leads_key = table->key_count > 0 && column == &table->columns[table->key[0]];
        if (mapped_column_identifies(&mapping->columns[i]) &&
            (leads_key || (best == SIZE_MAX && column->kind == KIND_INTEGER))) {
            best = i;
        }
    }
    if (best != SIZE_MAX) {
        const struct column *column = mapping->columns[best].target;
        sql_add(part->sql, " WHERE %K %R ANY (SELECT c%z FROM %R)", "t.", column, column_equality(column), best,
                part->stage);
        if (!column->not_null) {
            sql_add(part->sql, " OR t.%N IS NULL", column->name);
        }
    }
}

static void add_removal(const struct part *part)
{
    struct sql *sql = part->sql;
    size_t n = part->number;
    sql_add(sql, "candidate%z AS MATERIALIZED (SELECT tableoid AS part, ctid AS place, ", n);
    add_image(part, true);
    sql_add(sql, " AS image FROM %R t", part->name);
    add_prefilter(part);
    sql_add(sql,
            "), found%z AS (SELECT part, place FROM (SELECT part, place, wanted, row_number() OVER (PARTITION BY "
            "image) AS nth"
            " FROM candidate%z JOIN (SELECT ",
            n, n);
    add_image(part, false);
    sql_add(
        sql,
        " AS image, count(*) AS wanted FROM %R s WHERE s.operation = 'R' GROUP BY 1) s USING (image)) numbered WHERE "
        "nth <= wanted), "
        "removed%z AS (DELETE FROM %R t WHERE ctid = ANY (ARRAY(SELECT place FROM found%z))"
        " AND ROW(tableoid, ctid)::text IN (SELECT ROW(part, place)::text FROM found%z) RETURNING 1), ",
        part->stage, n, part->name, n, n);
}

/* Counting the rows of an earlier step makes that step finish first, which unique indexes need. */
static void add_insertion(const struct part *part, const char *after, const char *condition)
{
    sql_add(part->sql, "inserted%z AS (INSERT INTO %T (", part->number, part->mapping->target);
    pg_add_column_names(part->sql, part->mapping);
    sql_add(part->sql, ") OVERRIDING SYSTEM VALUE SELECT ");
    for (size_t i = 0; i < part->mapping->column_count; i++) {
        sql_add(part->sql, "%,c%z", i, i);
    }
    sql_add(
        part->sql,
        " FROM %R s WHERE s.operation IN ('U', 'I') AND s.absent IS NULL AND (SELECT count(*) FROM %R%z) >= 0 AND %R),",
        part->stage, after, part->number, condition);
}

static void add_keyless(const struct part *part)
{
    if (part->table->staged_removals == 0 || part->table->staged_clear) {
        sql_add(part->sql, "removed%z AS (DELETE FROM %R WHERE %R RETURNING 1), ", part->number, part->name,
                part->table->staged_clear ? "true" : "false");
    }
    add_insertion(part, "removed", "true");
}

static void add_in_place(const struct part *part, struct arena *arena)
{
    struct sql *sql = part->sql;
    size_t n = part->number;
    sql_add(sql,
            "deleted%z AS (DELETE FROM %R t WHERE NOT EXISTS (SELECT FROM %R s WHERE s.operation IN ('U', 'I') AND %R)",
            n, part->name, part->stage, part->match);
    if (!part->table->staged_clear) {
        sql_add(sql, " AND EXISTS (SELECT FROM %R s WHERE s.operation = 'D' AND %R)", part->stage, part->match);
    }
    struct sql assignments = {.db = sql->db};
    if (pg_add_assignments(&assignments, part->mapping, true, true) > 0) {
        sql_add(sql,
                " RETURNING 1), updated%z AS (UPDATE %R t SET %R FROM %R s WHERE s.operation IN ('U', 'I') AND %R"
                " AND (SELECT count(*) FROM deleted%z) >= 0 RETURNING 1), ",
                n, part->name, sql_text(&assignments), part->stage, part->match, n);
    } else {
        sql_add(sql, " RETURNING 1), updated%z AS (SELECT FROM deleted%z), ", n, n);
    }
    sql_free(&assignments);
    add_insertion(part, "updated",
                  arena_format(arena, "NOT EXISTS (SELECT FROM %s t WHERE %s)", part->name, part->match));
}

/* Deletes all affected rows before it inserts any, so that rows can swap unique values. */
static void add_replacing(const struct part *part, struct arena *arena)
{
    struct sql *sql = part->sql;
    const struct mapping *mapping = part->mapping;
    size_t n = part->number;
    sql_add(sql, "deleted%z AS (DELETE FROM %R t", n, part->name);
    if (!part->table->staged_clear) {
        sql_add(sql, " WHERE EXISTS (SELECT FROM %R s WHERE %R)", part->stage, part->match);
    }
    sql_add(sql, " RETURNING t.*), replaced%z AS (", n);
    pg_add_reinsertion(sql, mapping);
    sql_add(sql,
            " FROM %R s JOIN deleted%z t ON %R WHERE s.operation IN ('U', 'I') AND (SELECT count(*) FROM deleted%z) >= "
            "0), ",
            part->stage, n, part->match, n);
    add_insertion(part, "deleted",
                  arena_format(arena, "NOT EXISTS (SELECT FROM %s t WHERE %s)", part->name, part->match));
}

enum {
    COUNT_TABLE,
    COUNT_REWORKED,
    COUNT_LOST,
    COUNT_IDENTITY_CHANGED,
    COUNT_COLLIDED,
    COUNT_MISSED
};

/* The closing SELECT sees the table as it was before. It counts reworked rows, and rows that could not be written. */
static void add_counts(struct sql *sql, const struct part *part, bool replacing)
{
    sql_add(sql,
            "SELECT %z, count(*) FILTER (WHERE (s.operation = 'U') = (t.ctid IS NULL) AND NOT %R),"
            " count(*) FILTER (WHERE s.absent IS NOT NULL AND t.ctid IS NULL), count(*) FILTER (WHERE NOT (true",
            part->number, part->table->staged_clear ? "true" : "false");
    if (!replacing) {
        pg_add_identity_match(sql, part->mapping);
    }
    if (part->mapping->keys_may_collide && !part->table->staged_clear) {
        sql_add(sql,
                ")), count(*) FILTER (WHERE (s.operation = 'I' AND t.ctid IS NOT NULL AND NOT EXISTS (SELECT FROM %R s "
                "WHERE s.operation = 'D' AND %R)",
                part->stage, part->match);
    } else {
        sql_add(sql, ")), count(*) FILTER (WHERE (false");
    }
    sql_add(sql, ")), (SELECT count(*) FROM %R s WHERE s.operation = 'D' AND NOT EXISTS (SELECT FROM %R t WHERE %R))",
            part->stage, part->name, part->match);
    sql_add(sql, " FROM %R s LEFT JOIN %R t ON %R WHERE s.operation IN ('U', 'I') UNION ALL ", part->stage, part->name,
            part->match);
}

static void add_table(struct pg_target *target, const struct pg_table *table, bool replacing, struct sql *steps,
                      struct sql *counts, struct arena *arena)
{
    const struct mapping *mapping = table->mapping;
    struct sql match = {.db = target->db};
    pg_add_key_match(&match, mapping);
    struct part part = {steps,
                        table,
                        mapping,
                        stage_name(target, table, arena),
                        sql_format(target->db, arena, "%O", mapping->target),
                        pg_table_number(target, table),
                        sql_finish(&match, arena)};
    if (table->staged_removals > 0 && !table->staged_clear) {
        add_removal(&part);
    }
    if (!mapping->keyed) {
        add_keyless(&part);
        return;
    }
    replacing &= table->replaceable;
    (replacing ? add_replacing : add_in_place)(&part, arena);
    add_counts(counts, &part, replacing);
}

static bool check_counts(struct pg_target *target, const struct result *counts, int64_t *reworked, struct error *err)
{
    int64_t total = 0;
    for (size_t i = 0; i < counts->row_count; i++) {
        size_t number = (size_t)result_integer(counts, i, COUNT_TABLE);
        const char *label = target->tables[number].mapping->target->label;
        if (result_integer(counts, i, COUNT_LOST) > 0 && !target->tables[number].mapping->lacks_rows) {
            error_set(err, ERROR_STOP,
                      "a row that was updated at the source is missing from target table %s, and the log "
                      "does not hold all of its values",
                      label);
            return error_hint(err, "reload the table with `spillway member alter CONTROL SET %s --refresh`",
                              shell_word(label).text);
        }
        if (result_integer(counts, i, COUNT_COLLIDED) > 0) {
            error_set(err, ERROR_STOP,
                      "a new key of the source equals a key that target table %s already has, when compared in the "
                      "target's key type",
                      label);
            return error_hint(
                err,
                "give the target's key a type that tells them apart; or change one of the keys at the source, "
                "then reload the table with `spillway member alter CONTROL SET %s --refresh`",
                shell_word(label).text);
        }
        if (result_integer(counts, i, COUNT_IDENTITY_CHANGED) > 0) {
            error_set(err, ERROR_CONSTRAINT, "an identity column of target table %s cannot be updated", label);
            return error_hint(err, "make it GENERATED BY DEFAULT at the target");
        }
        total += result_integer(counts, i, COUNT_REWORKED);
        target_note_rework(&target->target, number, result_integer(counts, i, COUNT_REWORKED));
        target_note_missed_deletes(&target->target, number, target->tables[number].mapping,
                                   result_integer(counts, i, COUNT_MISSED));
    }
    *reworked += total;
    return true;
}

static bool try_merge(struct pg_target *target, struct pg_table *const *group, size_t count, bool replacing,
                      int64_t *reworked, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct sql steps = {.db = target->db};
    struct sql counts = {.db = target->db};
    struct result result;
    for (size_t i = 0; i < count; i++) {
        add_table(target, group[i], replacing, &steps, &counts, &arena);
    }
    bool ok =
        db_query(target->db, &arena, &result, err, "WITH %R last AS (SELECT) %R SELECT 0, 0, 0, 0, 0, 0 WHERE false",
                 sql_finish(&steps, &arena), sql_finish(&counts, &arena));
    if (!ok && count == 1) {
        error_wrap(err, "writing to target table %s", group[0]->mapping->target->label);
    }
    return ok && check_counts(target, &result, reworked, err);
}

static bool merge_group(struct pg_target *target, struct pg_table *const *group, size_t count, int64_t *reworked,
                        struct error *err)
{
    struct db *db = target->db;
    SCOPED(arena_free) struct arena arena = {0};
    struct sql stages = {.db = db};
    size_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        sql_add(&stages, "%,%R", i, stage_name(target, group[i], &arena));
        rows += group[i]->staged_rows;
    }
    const char *names = sql_finish(&stages, &arena);
    /* Here the planner must be free to scan and hash. */
    bool ok =
        db_run(db, err,
               "SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; SET LOCAL enable_mergejoin = on") &&
        (rows < FEWEST_TO_ANALYZE || db_run(db, err, "ANALYZE %R", names)) && db_run(db, err, "SAVEPOINT merging");
    if (ok && !try_merge(target, group, count, false, reworked, err)) {
        ok = err->kind == ERROR_CONSTRAINT && db_run(db, err, "ROLLBACK TO merging") &&
             try_merge(target, group, count, true, reworked, err);
    }
    return ok && db_run(db, err,
                        "RELEASE merging; TRUNCATE %R; SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off;"
                        " SET LOCAL enable_mergejoin = off",
                        names);
}

bool pg_merge(struct pg_target *target, int64_t *reworked, struct error *err)
{
    SCOPED(free_at) struct pg_table **linked = memory_zeroed(target->count * sizeof(struct pg_table *));
    size_t linked_count = 0;
    bool ok = true;
    for (struct pg_table *table = target->tables; ok && table < target->tables + target->count; table++) {
        if (table->staged && table->linked) {
            linked[linked_count++] = table;
        } else if (table->staged) {
            ok = merge_group(target, &table, 1, reworked, err);
        }
    }
    return ok && (linked_count == 0 || merge_group(target, linked, linked_count, reworked, err));
}
