#include "drivers/postgresql/target/fast_write.h"

#include "db/script.h"
#include "drivers/postgresql/copy_in.h"
#include "drivers/postgresql/pipeline.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/target/target_sql.h"

enum {
    FEWEST_TO_COPY = 200,
    LARGEST_PARAMETER_VALUE = 4 << 20 /* libpq copies a parameter whole, whereas COPY takes a value in slices */
};

bool pg_has_huge_value(const struct mapping *mapping, const struct row_list *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        for (size_t j = 0; j < mapping->column_count; j++) {
            const struct value *value = &rows->rows[i][mapping->columns[j].index];
            if (value_has_bytes(value) && value->length > LARGEST_PARAMETER_VALUE) {
                return true;
            }
        }
    }
    return false;
}

/*
 * The planner may estimate one row for a table that is small, or was when last analysed, and then compare each real row
 * with each of ours. An equality that allows no merge join forces the index look-up, and costs 5% more.
 */
static void add_lookup(struct sql *sql, const struct mapping *mapping, const char *prefix)
{
    enum {
        SURELY_MANY_ROWS = 1 << 20
    };
    for (size_t i = 0, matched = 0; i < mapping->column_count; i++) {
        const struct column *column = mapping->columns[i].target;
        bool forced = mapping->target->estimated_bytes < SURELY_MANY_ROWS && column->binary_safe;
        if (mapping->columns[i].is_key) {
            sql_add(sql, "%&%K %R %R%R%z%R", matched++, "t.", column, column_equality(column),
                    forced ? "ANY (ARRAY[" : "", prefix, i, forced ? "])" : "");
        }
    }
}

static void add_update(struct sql *sql, const struct mapping *mapping, enum fast_statement kind)
{
    const struct table *table = mapping->target;
    struct sql assignments = {.db = sql->db};
    if (pg_add_assignments(&assignments, mapping, kind == FAST_ROW_UPDATE, kind != FAST_UPDATE) > 0) {
        sql_add(sql, "UPDATE %O t SET %R FROM ", table, sql_text(&assignments));
    } else {
        sql_add(sql, "SELECT FROM %O t, ", table);
    }
    sql_free(&assignments);
    pg_add_rows(sql, mapping,
                kind == FAST_UPDATE       ? ROW_WHOLE
                : kind == FAST_ROW_UPDATE ? ROW_WITH_OLD_KEY
                                          : ROW_WITH_MASK);
    sql_add(sql, " WHERE ");
    add_lookup(sql, mapping, kind == FAST_ROW_UPDATE ? "s.old" : "s.c");
    pg_add_identity_match(sql, mapping);
}

static void add_statement(struct sql *sql, const struct mapping *mapping, enum fast_statement kind)
{
    if (kind == FAST_DELETE) {
        sql_add(sql, "DELETE FROM %O t USING ", mapping->target);
        pg_add_rows(sql, mapping, ROW_KEY);
        sql_add(sql, " WHERE ");
        add_lookup(sql, mapping, "s.c");
    } else if (kind == FAST_INSERT) {
        pg_add_insertion(sql, mapping);
    } else if (kind == FAST_ROW_MOVE) {
        sql_add(sql, "WITH s AS (SELECT * FROM ");
        pg_add_rows(sql, mapping, ROW_WITH_OLD_KEY);
        sql_add(sql, "), t AS (DELETE FROM %O t USING s WHERE ", mapping->target);
        add_lookup(sql, mapping, "s.old");
        sql_add(sql, " RETURNING t.*) ");
        pg_add_reinsertion(sql, mapping);
        sql_add(sql, " FROM s, t");
    } else {
        add_update(sql, mapping, kind);
    }
}

static struct short_text statement_name(const struct pg_target *target, const struct pg_table *table,
                                        enum fast_statement kind)
{
    struct short_text name;
    (void)snprintf(name.text, sizeof name.text, "%s_%u_%d", target->prefix, (unsigned)pg_table_number(target, table),
                   kind);
    return name;
}

static void add_masks(struct pg_pipeline *pipeline, const struct mapping *mapping, const struct row_list *rows)
{
    SCOPED(buffer_free) struct buffer scratch = {0};
    pg_array_start(&pipeline->parameters, PG_TEXT_TYPE, rows->count);
    for (size_t i = 0; i < rows->count; i++) {
        struct value mask = pg_absence_mask(mapping, rows->rows[i], &scratch);
        pg_array_add(&pipeline->parameters, &mask);
    }
    pg_pipeline_end_parameter(pipeline);
}

static bool execute(struct pg_pipeline *pipeline, const struct pg_target *target, const struct pg_table *table,
                    enum fast_statement kind, size_t rows, struct error *err)
{
    const struct short_text name = statement_name(target, table, kind);
    bool ok = true;
    if (!pg_pipeline_is_prepared(pipeline, name.text)) {
        SCOPED(sql_free) struct sql sql = {.db = target->db};
        add_statement(&sql, table->mapping, kind);
        ok = pg_pipeline_prepare(pipeline, table->mapping, name.text, sql_text(&sql), err);
    }
    const struct pg_sent sent = {table->mapping, .expected_rows = rows, .deletes = kind == FAST_DELETE};
    return ok && pg_pipeline_execute(pipeline, name.text, sent, err);
}

/* Takes the next rows that fit in one statement. */
static bool take_slice(const struct mapping *mapping, struct row_list *rest, bool check, struct row_list *slice,
                       struct error *err)
{
    *slice = (struct row_list){rest->rows, 0};
    for (size_t bytes = 0; slice->count < rest->count && bytes < PG_STATEMENT_BYTES; slice->count++) {
        const struct value *row = rest->rows[slice->count];
        if (check && !pg_check_row(mapping, row, err)) {
            return false;
        }
        for (size_t i = 0; i < mapping->column_count; i++) {
            const struct value *value = &row[mapping->columns[i].index];
            bytes += sizeof(uint32_t) + (value_has_bytes(value) ? value->length : sizeof(int64_t));
        }
    }
    *rest = (struct row_list){rest->rows + slice->count, rest->count - slice->count};
    return true;
}

static bool send_rows(struct pg_pipeline *pipeline, const struct pg_target *target, const struct pg_table *table,
                      enum fast_statement kind, struct row_list rest, struct error *err)
{
    while (rest.count > 0) {
        struct row_list slice;
        if (!take_slice(table->mapping, &rest, kind != FAST_DELETE, &slice, err)) {
            return false;
        }
        pg_pipeline_add_columns(pipeline, table->mapping, &slice, kind == FAST_DELETE);
        if (kind == FAST_PARTIAL_UPDATE) {
            add_masks(pipeline, table->mapping, &slice);
        }
        if (!execute(pipeline, target, table, kind, kind == FAST_INSERT ? 0 : slice.count, err)) {
            return false;
        }
    }
    return true;
}

/* Sets *exact unless an update missed its row. */
static bool finish(struct pg_pipeline *pipeline, struct pg_target *target, bool ok, bool *exact, struct error *err)
{
    ok = pg_pipeline_finish(pipeline, ok, err);
    *exact = true;
    for (size_t i = 0; ok && i < pipeline->count; i++) {
        const struct pg_sent *sent = &pipeline->sent[i];
        bool has_missed = sent->expected_rows != 0 && sent->affected_rows != sent->expected_rows;
        if (sent->deletes) {
            size_t number = (size_t)(sent->mapping - target->tables[0].mapping);
            target_note_missed_deletes(&target->target, number, sent->mapping, has_missed);
        }
        *exact &= !has_missed || sent->deletes;
    }
    arena_free(&pipeline->arena);
    return ok;
}

static enum fast_statement update_kind(const struct mapping *mapping, const struct row_list *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        for (size_t j = 0; j < mapping->column_count; j++) {
            if (rows->rows[i][mapping->columns[j].index].tag == VALUE_ABSENT) {
                return FAST_PARTIAL_UPDATE;
            }
        }
    }
    return FAST_UPDATE;
}

static bool inserts_by_copy(const struct pg_table *table, const struct net *net)
{
    return net->inserted.count >= FEWEST_TO_COPY || pg_has_huge_value(table->mapping, &net->inserted);
}

/*
 * TRUNCATE blocks readers and shows older snapshots an empty table, so it is used only to replicate the source's own
 * TRUNCATE of a large table.
 */
static bool clear_table(struct script *script, const struct pg_table *table, const struct net *net, int64_t bytes,
                        struct error *err)
{
    enum {
        LARGEST_TO_DELETE = 32 << 20
    };
    bool truncates = bytes > LARGEST_TO_DELETE && table->truncatable && !table->referenced && !net->reloaded;
    return bytes == 0 ||
           script_add(script, err, "%R %O", truncates ? "TRUNCATE" : "DELETE FROM", table->mapping->target);
}

static bool clear_tables(struct pg_target *target, const struct net *nets, const bool *chosen, struct error *err)
{
    struct db *db = target->db;
    SCOPED(arena_free) struct arena arena = {0};
    const char **queries = NULL;
    size_t count = 0;
    const char *label = NULL;
    for (size_t i = 0; i < target->count; i++) {
        if (chosen[i] && nets[i].cleared) {
            const char *name = sql_format(db, &arena, "%T", target->tables[i].mapping->target);
            label = count == 0 ? target->tables[i].mapping->target->label : label;
            *ARENA_PUSH(&arena, queries, count) = sql_format(
                db, &arena,
                "SELECT greatest(pg_catalog.pg_relation_size(%S), pg_catalog.sum(pg_catalog.pg_relation_size(relid)))"
                "::bigint FROM pg_catalog.pg_partition_tree(%S)",
                name, name);
        }
    }
    if (count == 0) {
        return true;
    }
    struct result *sizes = ARENA_NEW(&arena, struct result, count);
    struct script script = {.db = db};
    bool ok = script_query(db, queries, count, &arena, sizes, err);
    for (size_t i = 0; ok && i < target->count; i++) {
        ok = !chosen[i] || !nets[i].cleared ||
             clear_table(&script, &target->tables[i], &nets[i], result_number(sizes++), err);
    }
    return script_end(&script, ok, err) ||
           error_wrap(err, "emptying target table %s%s", label, count > 1 ? " and others" : "");
}

static bool copy_rows(struct pg_target *target, const struct pg_table *table, const struct row_list *rows,
                      struct error *err)
{
    struct loader *loader = NULL;
    bool ok = pg_open_loader(target->db, table->mapping, &loader, err);
    for (size_t i = 0; ok && i < rows->count; i++) {
        ok = loader->sink.take(&loader->sink, rows->rows[i], err);
    }
    return (loader != NULL && loader->finish(loader, ok, err)) ||
           error_wrap(err, "writing to target table %s", table->mapping->target->label);
}

static bool send_net(struct pg_pipeline *pipeline, const struct pg_target *target, const struct pg_table *table,
                     const struct net *net, struct error *err)
{
    return send_rows(pipeline, target, table, FAST_DELETE, net->deleted, err) &&
           send_rows(pipeline, target, table, update_kind(table->mapping, &net->updated), net->updated, err) &&
           (inserts_by_copy(table, net) || send_rows(pipeline, target, table, FAST_INSERT, net->inserted, err));
}

bool pg_fast_write(struct pg_target *target, const struct net *nets, const bool *chosen, bool *exact, struct error *err)
{
    bool ok = clear_tables(target, nets, chosen, err);
    bool any_statement = false;
    for (size_t i = 0; ok && i < target->count; i++) {
        if (chosen[i]) {
            any_statement |= nets[i].deleted.count + nets[i].updated.count > 0 ||
                             (nets[i].inserted.count > 0 && !inserts_by_copy(&target->tables[i], &nets[i]));
        }
    }
    *exact = true;
    if (ok && any_statement) {
        struct pg_pipeline pipeline = {.db = target->db};
        ok = pg_pipeline_enter(&pipeline, err);
        for (size_t i = 0; ok && i < target->count; i++) {
            ok = !chosen[i] || send_net(&pipeline, target, &target->tables[i], &nets[i], err);
        }
        ok = finish(&pipeline, target, ok, exact, err);
    }
    for (size_t i = 0; ok && *exact && i < target->count; i++) {
        ok = !chosen[i] || !inserts_by_copy(&target->tables[i], &nets[i]) ||
             copy_rows(target, &target->tables[i], &nets[i].inserted, err);
    }
    return ok;
}

bool pg_fast_update_row(struct pg_target *target, struct pg_table *table, enum fast_statement kind,
                        const struct value *before, const struct value *after, bool *found, struct error *err)
{
    const struct mapping *mapping = table->mapping;
    struct pg_pipeline pipeline = {.db = target->db};
    if (!pg_check_row(mapping, after, err)) {
        return false;
    }
    bool ok = pg_pipeline_enter(&pipeline, err);
    pg_pipeline_add_columns(&pipeline, mapping, &(struct row_list){&after, 1}, false);
    add_masks(&pipeline, mapping, &(struct row_list){&after, 1});
    pg_pipeline_add_columns(&pipeline, mapping, &(struct row_list){&before, 1}, true);
    return finish(&pipeline, target, ok && execute(&pipeline, target, table, kind, 1, err), found, err);
}
