#include "drivers/postgresql/source/catalog/partitions.h"

#include "db/partition_range.h"
#include "db/sqlstate.h"
#include "drivers/postgresql/copy_out.h"
#include "drivers/postgresql/schema/types.h"

#define GAP_IN_DROPPED_TABLE "a partition came or went, and then the table was dropped"

static const char ranges_sql[] = {
#include "drivers/postgresql/sql/partition_ranges.sql.inc"
};
static const char keep_sql[] = {
#include "drivers/postgresql/sql/keep_partitions.sql.inc"
};
static const char writers_sql[] = {
#include "drivers/postgresql/sql/partition_writers.sql.inc"
};

enum range_column {
    RANGE_TABLE,
    RANGE_COLUMN_NUMBER,
    RANGE_FROM,
    RANGE_UNTIL,
    RANGE_LOST_ROWS,
    RANGE_IS_UNKNOWN
};

struct reported_range {
    uint32_t source_table;
    const struct column *column; /* NULL if no range stands for the partition */
    const char *bounds[2];       /* as literals; NULL for none */
};

/* Returns false if the decoder does not want that row of ranges_sql. */
static bool take_range(const struct partition_reporter *reporter, const struct result *rows, size_t row,
                       struct reported_range *range)
{
    struct pgoutput *decoder = reporter->decoder;
    for (uint32_t i = 0; i < decoder->count; i++) {
        const struct table *table = decoder->source_tables[i].table;
        if (table->id != result_integer(rows, row, RANGE_TABLE)) {
            continue;
        }
        int column = result_integer(rows, row, RANGE_IS_UNKNOWN)
                         ? -1
                         : table_find_number(table, (int)result_integer(rows, row, RANGE_COLUMN_NUMBER));
        /* An enum may have been dropped with its table. */
        if (table->is_dropped && (column < 0 || !table->columns[column].built_in)) {
            pgoutput_report_gap(decoder, i, decoder->transaction.sequence, GAP_IN_DROPPED_TABLE, reporter->batch);
        }
        *range =
            column < 0
                ? (struct reported_range){.source_table = i}
                : (struct reported_range){i,
                                          &table->columns[column],
                                          {result_text(rows, row, RANGE_FROM), result_text(rows, row, RANGE_UNTIL)}};
        return sequence_before(decoder->gaps[i], decoder->transaction.sequence);
    }
    return false;
}

/*
 * A commit can be in the log before other sessions see it, but its locks last until they do. So the range counts as
 * empty only if nobody is writing to the partitions that the first query has locked. Any doubt leaves it not empty.
 */
static bool check_empty(struct db *db, const struct table *table, const struct reported_range *range,
                        struct arena *arena, bool *is_empty, struct error *err)
{
    const struct partition_range bounds = {range->bounds[0] != NULL ? value_text(range->bounds[0]) : NULL_VALUE,
                                           range->bounds[1] != NULL ? value_text(range->bounds[1]) : NULL_VALUE};
    struct sql select = {.db = db};
    sql_add(&select, "SELECT count(*) FROM (SELECT FROM %T WHERE ", table);
    partition_range_add_condition(&select, range->column, &bounds);
    sql_add(&select, " LIMIT 1) found");
    const char *count_rows = sql_finish(&select, arena);
    struct result writers;
    int64_t rows = 0;
    bool ok = db_run(db, err, "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '2s'") &&
              db_number(db, &rows, err, "%R", count_rows) && db_query_template(db, arena, &writers, err, writers_sql) &&
              (rows > 0 || db_number(db, &rows, err, "%R", count_rows));
    *is_empty = ok && rows == 0 && writers.row_count == 0;
    return (ok || sqlstate_matches(err, "57014") || sqlstate_matches(err, "42")) && db_run(db, err, "ROLLBACK");
}

static bool add_change(const struct partition_reporter *reporter, const struct reported_range *range,
                       enum operation operation, struct error *err)
{
    const struct source_table *source_table = &reporter->decoder->source_tables[range->source_table];
    struct arena *arena = &reporter->batch->arena;
    struct value *rows[2];
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        rows[i] = ARENA_NEW(arena, struct value, source_table->table->column_count);
        if (range->bounds[i] != NULL &&
            !pg_scan_literal(reporter->db, range->bounds[i], range->column, source_table->encoding, arena,
                             &rows[i][range->column - source_table->table->columns], err)) {
            return false;
        }
    }
    struct change *change = batch_add(reporter->batch, &reporter->decoder->transaction, range->source_table, operation);
    change->before = rows[0];
    change->after = rows[1];
    return true;
}

/* `which` is a condition on the stored changes. The suspect is a further partition that may have changed, or 0. */
static bool add_unbounded_gap(const struct partition_reporter *reporter, uint32_t source_table, const char *which,
                              uint32_t suspect, struct error *err)
{
    const struct pgoutput *decoder = reporter->decoder;
    SCOPED(arena_free) struct arena arena = {0};
    struct result ignored;
    return db_query_template(reporter->db, &arena, &ignored, err, keep_sql, reporter->log,
                             (int64_t)decoder->source_tables[source_table].table->id,
                             pg_lsn_text(decoder->transaction.sequence.low).text, (int64_t)suspect, "spillway_watch",
                             which, "spillway_watch") &&
           add_change(reporter, &(struct reported_range){.source_table = source_table}, CHANGE_RANGE_GAP, err);
}

static bool report_range(const struct partition_reporter *reporter, const struct reported_range *range, bool deletes,
                         struct arena *arena, struct error *err)
{
    bool is_empty = false;
    return check_empty(reporter->db, reporter->decoder->source_tables[range->source_table].table, range, arena,
                       &is_empty, err) &&
           ((is_empty && !deletes) ||
            add_change(reporter, range, is_empty ? CHANGE_RANGE_DELETE : CHANGE_RANGE_GAP, err));
}

static bool report_changes(const struct partition_reporter *reporter, const char *which, bool deletes,
                           struct arena *arena, struct error *err)
{
    struct result rows;
    bool ok = db_query_template(reporter->db, arena, &rows, err, ranges_sql, "spillway_watch", reporter->log, which);
    for (size_t i = 0; ok && i < rows.row_count; i++) {
        struct reported_range range;
        ok = !take_range(reporter, &rows, i, &range) ||
             (range.column == NULL
                  ? add_unbounded_gap(reporter, range.source_table, which, 0, err)
                  : report_range(reporter, &range, deletes && result_integer(&rows, i, RANGE_LOST_ROWS), arena, err));
    }
    return ok;
}

/* The lock waits for the inspection's commit to become visible. */
bool pg_partitions_report(const struct partition_reporter *reporter, uint64_t message, struct error *err)
{
    struct db *db = reporter->db;
    SCOPED(arena_free) struct arena arena = {0};
    return db_run(db, err, "SELECT FROM %C WHERE log = %S FOR SHARE", "spillway_watch", reporter->log) &&
           report_changes(reporter, sql_format(db, &arena, "lsn = %S", pg_lsn_text(message).text), true, &arena, err);
}

static const char *is_of_table(const struct partition_reporter *reporter, uint32_t source_table, struct arena *arena)
{
    return sql_format(reporter->db, arena, "root = %l",
                      (int64_t)reporter->decoder->source_tables[source_table].table->id);
}

bool pg_partitions_report_ahead(const struct partition_reporter *reporter, uint32_t source_table, uint64_t after,
                                struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *which = sql_format(reporter->db, &arena, "%R AND lsn > %S", is_of_table(reporter, source_table, &arena),
                                   pg_lsn_text(after).text);
    return report_changes(reporter, which, false, &arena, err);
}

bool pg_partitions_report_gap(const struct partition_reporter *reporter, uint32_t source_table, uint32_t partition,
                              struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct pgoutput *decoder = reporter->decoder;
    struct result rows;
    const char *which = sql_format(reporter->db, &arena, "%R AND part = %l",
                                   is_of_table(reporter, source_table, &arena), (int64_t)partition);
    bool ok = db_query_template(reporter->db, &arena, &rows, err, ranges_sql, "spillway_watch", reporter->log, which);
    bool is_unbounded = ok && rows.row_count == 0;
    for (size_t i = 0; ok && i < rows.row_count; i++) {
        struct reported_range range;
        if (take_range(reporter, &rows, i, &range)) {
            is_unbounded |= range.column == NULL;
            ok = range.column == NULL || add_change(reporter, &range, CHANGE_RANGE_GAP, err);
        }
    }
    if (is_unbounded && decoder->source_tables[source_table].table->is_dropped) {
        pgoutput_report_gap(decoder, source_table, decoder->transaction.sequence, GAP_IN_DROPPED_TABLE,
                            reporter->batch);
    }
    return ok && (!is_unbounded || !sequence_before(decoder->gaps[source_table], decoder->transaction.sequence) ||
                  add_unbounded_gap(reporter, source_table, "false", partition, err));
}
