#include "drivers/postgresql/source/catalog/catalog_watch.h"

#include "db/sqlstate.h"
#include "drivers/postgresql/copy_out.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/source/slot.h"

static const char inspect_sql[] = {
#include "drivers/postgresql/sql/inspect.sql.inc"
};
static const char verdict_sql[] = {
#include "drivers/postgresql/sql/inspect_verdict.sql.inc"
};
static const char missing_values_sql[] = {
#include "drivers/postgresql/sql/missing_values.sql.inc"
};
static const char stored_values_sql[] = {
#include "drivers/postgresql/sql/stored_values.sql.inc"
};
static const char past_columns_sql[] = {
#include "drivers/postgresql/sql/past_columns.sql.inc"
};

bool pg_has_own_tables(struct db *db, bool *found, struct error *err)
{
    return db_has_control_table(db, "spillway_watch", found, err);
}

const char *pg_source_table_ids(const struct source_table *source_tables, size_t count, struct arena *arena)
{
    struct buffer text = {0};
    buffer_add_text(&text, "'{");
    for (size_t i = 0; i < count; i++) {
        buffer_add_format(&text, "%s%u", i > 0 ? "," : "", source_tables[i].table->id);
    }
    buffer_add_text(&text, "}'::pg_catalog.oid[]");
    return buffer_finish(&text, arena);
}

#define LACKS_KEY "table spillway_watch has no primary key"

static bool fail_in_restore(const struct db *db, const char *sign, struct error *err)
{
    error_set(err, ERROR_RETRY, "%s seems to be in the middle of a restore: %s", db->label, sign);
    return error_hint(err, "let the restore finish; if it has failed, run it again while Spillway is stopped");
}

/* Once the key is restored, only pg_restore's session shows an unfinished restore. Any role may see its name. */
bool pg_require_restored(struct db *db, struct arena *arena, struct error *err)
{
    struct result signs;
    return pg_query_catalog(db, arena, &signs, err,
                            "SELECT %S FROM pg_class c WHERE oid = to_regclass(%S)"
                            " AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"
                            " UNION ALL SELECT 'pg_restore is connected to it' FROM pg_stat_activity"
                            " WHERE datname = current_database() AND application_name = 'pg_restore'",
                            LACKS_KEY, sql_format(db, arena, "%C", "spillway_watch")) &&
           (signs.row_count == 0 || fail_in_restore(db, result_text(&signs, 0, 0), err));
}

bool pg_catalog_inspect(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                        struct arena *arena, struct result *result, struct error *err)
{
    struct sql names = {.db = db};
    for (size_t i = 0; i < count; i++) {
        sql_add(&names, "%,ARRAY[%S, %S, '%l']", i, source_tables[i].table->schema, source_tables[i].table->name,
                (int64_t)source_tables[i].table->id);
    }
    const char *list = sql_finish(&names, arena);
    const char *slot = pg_slot_name(db, log, arena);
    /* Planning the verdict takes long, and is seldom needed. */
    bool ok = pg_query_catalog(
        db, arena, result, err, inspect_sql, log, slot, list, (int64_t)count, "spillway_watch", "spillway_watch",
        "judged AS (SELECT *, gap AS latest_gap, observed_at AS latest_change, earlier_facts AS unread_facts,"
        " partition_changes AS latest_partition_changes, stored_cause AS latest_cause FROM compared)");
    bool differs = false;
    for (size_t i = 0; ok && i < result->row_count; i++) {
        differs |= result_integer(result, i, INSPECTED_IS_NEW);
    }
    ok = ok && (!differs || pg_query_catalog(db, arena, result, err, inspect_sql, log, slot, list, (int64_t)count,
                                             "spillway_watch", "spillway_watch",
                                             sql_format_template(db, arena, verdict_sql, "spillway_watch",
                                                                 missing_values_sql, "spillway_watch")));
    return ok || (sqlstate_matches(err, "42P10") ? fail_in_restore(db, LACKS_KEY, err)
                                                 : error_wrap(err, "looking for changes in the source's catalog"));
}

bool pg_log_pending_changes(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                            struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct source_table *partitioned = NULL;
    size_t partitioned_count = 0;
    struct result ignored;
    for (size_t i = 0; i < count; i++) {
        if (source_tables[i].table->kind == TABLE_PARTITIONED) {
            *ARENA_PUSH(&arena, partitioned, partitioned_count) = source_tables[i];
        }
    }
    return partitioned_count == 0 || pg_catalog_inspect(db, log, partitioned, partitioned_count, &arena, &ignored, err);
}

bool pg_catalog_require_described(const struct table *table, const char *description, struct error *err)
{
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_add_format(&text, "%s %s", table->schema, table->name);
    for (const struct column *column = table->columns; column < table->columns + table_present_count(table); column++) {
        buffer_add_format(&text, " %d %s %s", column->number, column->name, column->type);
    }
    bool is_same = description == NULL ? table->is_dropped : text_equal(buffer_text(&text), description);
    return is_same || error_set(err, ERROR_RESTART, "table %s was altered or dropped", table->label);
}

static bool encode_initial_values(struct db *db, const struct source_table *source_table, struct arena *arena,
                                  struct value *values, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < source_table->table->column_count; i++) {
        const struct column *column = &source_table->table->columns[i];
        values[i] = NULL_VALUE;
        ok = !value_has_data(&column->initial) ||
             pg_scan_literal(db, column->initial.bytes, column, source_table->encoding, arena, &values[i], err);
    }
    return ok;
}

bool pg_catalog_read_history(struct db *db, const char *log, const struct source_table *source_table, uint64_t until,
                             struct arena *arena, struct column_history *history, struct error *err)
{
    enum {
        NUMBER,
        FORMER_NAME,
        FORMER_TYPE,
        TYPE,
        ALTERED_BY,
        IS_UNALTERED
    };
    const struct table *table = source_table->table;
    struct result rows;
    if (!pg_query_catalog(db, arena, &rows, err, past_columns_sql, "spillway_watch", log, table->schema, table->name,
                          (int64_t)table->id)) {
        return false;
    }
    *history = (struct column_history){until, ARENA_NEW(arena, struct past_column, rows.row_count), rows.row_count,
                                       ARENA_NEW(arena, struct value, table->column_count)};
    for (size_t i = 0; i < rows.row_count; i++) {
        int column = table_find_number(table, (int)result_integer(&rows, i, NUMBER));
        history->columns[i] = (struct past_column){
            column >= 0 ? (size_t)column : DROPPED_COLUMN,   result_text(&rows, i, FORMER_NAME),
            (uint32_t)result_integer(&rows, i, FORMER_TYPE), (uint32_t)result_integer(&rows, i, TYPE),
            (uint32_t)result_integer(&rows, i, ALTERED_BY),  result_integer(&rows, i, IS_UNALTERED)};
    }
    return encode_initial_values(db, source_table, arena, history->initial, err);
}

static int compare_table_ids(const void *id, const void *table)
{
    uint32_t left = *(const uint32_t *)id;
    uint32_t right = ((const struct table *)table)->id;
    return (left > right) - (left < right);
}

/* The tables are sorted by their ids, and the row's first column has one. NULL if there is no such table. */
static struct table *table_of_row(const struct schema *tables, const struct result *rows, size_t row)
{
    uint32_t id = (uint32_t)result_integer(rows, row, 0);
    return bsearch(&id, tables->tables, tables->count, sizeof *tables->tables, compare_table_ids);
}

static void take_rewrites(const struct result *rows, struct schema *tables, struct arena *arena)
{
    for (size_t i = 0; i < rows->row_count; i++) {
        struct table *table = table_of_row(tables, rows, i);
        if (table != NULL) {
            *ARENA_PUSH(arena, table->rewrites, table->rewrite_count) =
                (struct rewrite){(int)result_integer(rows, i, 1), result_text(rows, i, 2)};
        }
    }
}

/*
 * A rewrite clears the catalog's value, so each inspection stores it. If the rewrite came first, the inspection reports
 * a gap. The catalog comes last, since it has the present label of an enum. Among logs, an unknown value wins.
 */
bool pg_identify_columns(struct db *db, struct schema *tables, bool may_write, struct arena *arena, struct error *err)
{
    (void)may_write;
    bool is_watched = false;
    if (!pg_has_own_tables(db, &is_watched, err)) {
        return false;
    }
    const char *stored = is_watched ? sql_format(db, arena, "(%R) UNION ALL ",
                                                 sql_format_template(db, arena, stored_values_sql, "spillway_watch"))
                                    : "";
    const char *queries[] = {
        sql_format(db, arena, "%RSELECT id::bigint, attnum, value, 2 FROM (%R) missing ORDER BY 4, 3, 2", stored,
                   missing_values_sql),
        is_watched
            ? sql_format(db, arena,
                         "SELECT split_part(fact, ' ', 2)::bigint, key::int, value FROM %C, jsonb_each_text(rewrites), "
                         "unnest(facts) fact WHERE starts_with(fact, 's ') ORDER BY 3, 2",
                         "spillway_watch")
            : NULL};
    struct result results[COUNT_OF(queries)];
    if (!pg_query_catalog_together(db, queries, COUNT_OF(queries), arena, results, err)) {
        return false;
    }
    const struct result rows = results[0];
    for (struct table *table = tables->tables; table < tables->tables + tables->count; table++) {
        for (struct column *column = table->columns; column < table->columns + table->column_count; column++) {
            column->initial = (struct value){.tag = column->generated ? VALUE_ABSENT : VALUE_NULL};
        }
    }
    for (size_t i = 0; i < rows.row_count; i++) {
        struct table *table = table_of_row(tables, &rows, i);
        int place = table != NULL ? table_find_number(table, (int)result_integer(&rows, i, 1)) : -1;
        const char *text = result_text(&rows, i, 2);
        if (place >= 0) {
            struct column *column = &table->columns[place];
            column->initial = text == NULL || column->names_objects ? (struct value){.tag = VALUE_ABSENT}
                                                                    : value_bytes(VALUE_TEXT, text, strlen(text));
        }
    }
    take_rewrites(&results[1], tables, arena);
    return true;
}

/* These are the widenings for which inspect.sql excuses a rewrite. */
bool pg_retype_rewrites(const char *former, const char *present)
{
    return text_equal(former, "smallint") || text_equal(former, "integer") ||
           (text_starts_with(former, "numeric(") && text_starts_with(present, "numeric(") &&
            !text_equal(strchr(former, ','), strchr(present, ',')));
}
