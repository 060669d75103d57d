/*
 * The source server evaluates the expressions over the logged values. If that may differ from what was stored, or the
 * log lacks an input, the table's present row is read. If that row has other inputs by now, a later change brings its
 * final values.
 */
#include "drivers/postgresql/source/generated.h"

#include "base/clock.h"
#include "base/task.h"
#include "db/sql/fragment.h"
#include "db/sqlstate.h"
#include "drivers/postgresql/failure.h"
#include "drivers/postgresql/schema/generation.h"
#include "drivers/postgresql/schema/types.h"

#define VISIBILITY_POLL (10 * MILLISECOND)

/* The rows of one table that lack values. */
struct evaluation {
    const struct source_table *source_table;
    bool *is_output; /* for each column; NULL until the table's first change */
    bool *is_input;
    bool has_outputs;
    bool reads_table;
    struct row_list rows;
};

static void prepare(struct evaluation *evaluation, const struct db *db, const struct pgoutput *decoder,
                    uint32_t source_table, struct arena *arena)
{
    const struct table *table = decoder->source_tables[source_table].table;
    *evaluation = (struct evaluation){.source_table = &decoder->source_tables[source_table],
                                      .is_output = ARENA_NEW(arena, bool, table->column_count),
                                      .is_input = ARENA_NEW(arena, bool, table->column_count)};
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *output = &table->columns[i];
        if (!output->generated || pgoutput_sends(decoder, source_table, i)) {
            continue;
        }
        evaluation->is_output[i] = evaluation->has_outputs = true;
        evaluation->reads_table |= !pg_generation_is_repeatable(output);
        for (size_t j = 0; j < table->column_count; j++) {
            const char *name = table->columns[j].name;
            evaluation->is_input[j] |=
                !table->columns[j].generated && (!table_is_keyed(table) || table_key_includes(table, j) ||
                                                 fragment_mentions(db, output->expression, name));
        }
    }
}

static bool lacks_inputs(const struct evaluation *evaluation, const struct value *row)
{
    for (size_t i = 0; i < evaluation->source_table->table->column_count; i++) {
        if (evaluation->is_input[i] && row[i].tag == VALUE_ABSENT) {
            return true;
        }
    }
    return false;
}

static void add_rows(struct evaluation *evaluation, const struct change *change, struct arena *arena)
{
    if (change->after != NULL) {
        evaluation->reads_table |= lacks_inputs(evaluation, change->after);
        row_list_add(&evaluation->rows, change->after, arena);
    }
    if (change->before != NULL && !lacks_inputs(evaluation, change->before)) {
        row_list_add(&evaluation->rows, change->before, arena);
    }
}

/* The parts of the query. `logged` has the inputs c0, c1... and a mask of the absent ones; `t` is the table. */
struct clauses {
    struct sql arrays;
    struct sql names;
    struct sql inputs;
    struct sql join;
    struct sql is_same;
};

static void add_input(struct clauses *clauses, const struct evaluation *evaluation, size_t index, size_t number,
                      struct arena *arena)
{
    const struct db *db = clauses->inputs.db;
    const struct table *table = evaluation->source_table->table;
    const struct column *column = &table->columns[index];
    const char *logged = sql_format(db, arena, "logged.c%z::%R", number, column->type);
    const char *is_absent = sql_format(db, arena, "substr(logged.absent, %z, 1) = '1'", index + 1);
    const char *is_equal = sql_format(db, arena, "ROW(t.%N)::text COLLATE \"C\" = ROW(%R)::text", column->name, logged);
    sql_add(&clauses->arrays, ", pg_catalog.unnest($%z::text[])", number + 2);
    sql_add(&clauses->names, ", c%z", number);
    /* Either way the value gets the collation of its column. */
    sql_add(&clauses->inputs, ", CASE WHEN %R THEN %R.%N ELSE %R END AS %N", is_absent,
            evaluation->reads_table ? "t" : sql_format(db, arena, "(NULL::%T)", table), column->name, logged,
            column->name);
    if (!table_is_keyed(table)) {
        sql_add(&clauses->join, " AND %R", is_equal);
    } else if (table_key_includes(table, index)) {
        sql_add(&clauses->join, " AND t.%N = %R", column->name, logged);
    } else {
        sql_add(&clauses->is_same, " AND (%R OR %R)", is_absent, is_equal);
    }
}

/* Each row of the result has a flag for whether its values are known, and then the values. */
static const char *evaluation_sql(struct db *db, const struct evaluation *evaluation, struct arena *arena)
{
    const struct table *table = evaluation->source_table->table;
    struct clauses clauses = {{.db = db}, {.db = db}, {.db = db}, {.db = db}, {.db = db}};
    struct sql sql = {.db = db};
    sql_add(&sql, "SELECT DISTINCT ON (spillway_place) spillway_known");
    for (size_t i = 0, inputs = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (evaluation->is_input[i]) {
            add_input(&clauses, evaluation, i, inputs++, arena);
        } else if (evaluation->is_output[i] && evaluation->reads_table) {
            sql_add(&clauses.inputs, ", t.%N", column->name);
            sql_add(&sql, ", CASE WHEN spillway_same THEN %N WHEN spillway_known THEN (%R)::%R END", column->name,
                    column->expression, column->type);
        } else if (evaluation->is_output[i]) {
            sql_add(&sql, ", (%R)::%R", column->expression, column->type);
        }
    }
    const char *is_same = sql_finish(&clauses.is_same, arena);
    const char *join = sql_finish(&clauses.join, arena);
    sql_add(&sql, " FROM (SELECT logged.place AS spillway_place%R", sql_finish(&clauses.inputs, arena));
    if (evaluation->reads_table) {
        sql_add(&sql,
                ", t.tableoid IS NOT NULL OR strpos(logged.absent, '1') = 0 AS spillway_known,"
                " t.tableoid IS NOT NULL%R AS spillway_same, age(t.xmin) AS spillway_age",
                is_same);
    } else {
        sql_add(&sql, ", true AS spillway_known, 0 AS spillway_age");
    }
    sql_add(&sql, " FROM ROWS FROM (pg_catalog.unnest($1::text[])%R) WITH ORDINALITY AS logged (absent%R, place)",
            sql_finish(&clauses.arrays, arena), sql_finish(&clauses.names, arena));
    if (evaluation->reads_table) {
        sql_add(&sql, " LEFT JOIN %O t ON true%R", table, join);
    }
    sql_add(&sql, ") typed ORDER BY spillway_place, spillway_age");
    return sql_finish(&sql, arena);
}

static void add_masks(struct buffer *array, const struct evaluation *evaluation, struct arena *arena)
{
    size_t width = evaluation->source_table->table->column_count;
    char *mask = arena_take(arena, width);
    pg_array_start(array, PG_TEXT_TYPE, evaluation->rows.count);
    for (size_t row = 0; row < evaluation->rows.count; row++) {
        size_t length = 0;
        for (size_t i = 0; i < width; i++) {
            bool is_absent = evaluation->is_input[i] && evaluation->rows.rows[row][i].tag == VALUE_ABSENT;
            mask[i] = is_absent ? '1' : '0';
            length = is_absent ? i + 1 : length;
        }
        struct value value = value_bytes(VALUE_TEXT, mask, length);
        pg_array_add(array, &value);
    }
}

static bool send_rows(struct db *db, const struct evaluation *evaluation, struct arena *arena, struct error *err)
{
    const struct table *table = evaluation->source_table->table;
    const char **values = ARENA_NEW(arena, const char *, table->column_count + 1);
    int *lengths = ARENA_NEW(arena, int, table->column_count + 1);
    int *formats = ARENA_NEW(arena, int, table->column_count + 1);
    int count = 0;
    for (size_t i = 0; i <= table->column_count; i++) {
        struct buffer array = {0};
        if (i == 0) {
            add_masks(&array, evaluation, arena);
        } else if (evaluation->is_input[i - 1]) {
            pg_array_of_column(&array, &evaluation->rows, i - 1, &table->columns[i - 1],
                               evaluation->source_table->encoding);
        } else {
            continue;
        }
        lengths[count] = (int)array.length;
        formats[count] = 1;
        values[count++] = buffer_finish(&array, arena);
    }
    if (!PQsendQueryParams(pg_of(db)->connection, evaluation_sql(db, evaluation, arena), count, NULL, values, lengths,
                           formats, 0)) {
        return pg_fail(db, NULL, err);
    }
    return pg_flush(db, err);
}

/* Values stay absent if an update lacks an input and the row has since been deleted or changed its key. */
static void store_results(const PGresult *result, const struct evaluation *evaluation, struct arena *arena)
{
    const struct source_table *source_table = evaluation->source_table;
    for (int row = 0; row < PQntuples(result) && (size_t)row < evaluation->rows.count; row++) {
        struct value *values = (struct value *)evaluation->rows.rows[row];
        int field = 1;
        for (size_t i = 0; PQgetvalue(result, row, 0)[0] == 't' && i < source_table->table->column_count; i++) {
            if (!evaluation->is_output[i]) {
                continue;
            }
            size_t length = (size_t)PQgetlength(result, row, field);
            const char *text = arena_copy(arena, PQgetvalue(result, row, field), length);
            values[i] = PQgetisnull(result, row, field++) ? NULL_VALUE
                        : source_table->encoding == ENCODING_MODEL
                            ? pg_to_model(&source_table->table->columns[i], text, length, arena)
                            : value_bytes(VALUE_TEXT, text, length);
        }
    }
}

static bool evaluate(struct db *db, const struct evaluation *evaluation, struct batch *batch, struct arena *scratch,
                     struct error *err)
{
    PGresult *result = NULL;
    if (!send_rows(db, evaluation, scratch, err) || !pg_collect(db, &result, err)) {
        /* The table, a column or a function is gone, which the retry will see in the catalog. */
        bool is_outdated =
            sqlstate_matches(err, "42P01") || sqlstate_matches(err, "42703") || sqlstate_matches(err, "42883");
        err->kind = is_outdated ? ERROR_RETRY : err->kind;
        return error_wrap(err, "computing the generated columns of table %s", evaluation->source_table->table->label);
    }
    store_results(result, evaluation, &batch->arena);
    PQclear(result);
    return true;
}

/* A commit is in the WAL before queries see it, and long before if it waits for a standby. */
static bool await_visibility(struct db *db, const struct batch *batch, size_t first, struct error *err)
{
    SCOPED(sql_free) struct sql ids = {.db = db};
    for (size_t i = first; i < batch->count; i++) {
        const struct transaction *transaction = batch->changes[i].transaction;
        if (transaction->id != 0 && (i == first || transaction != batch->changes[i - 1].transaction)) {
            sql_add(&ids, "%,%l", ids.text.length, (int64_t)transaction->id);
        }
    }
    int64_t unseen = 1;
    bool ok = true;
    while (ok && unseen > 0) {
        ok = db_number(
                 db, &unseen, err,
                 "SELECT count(*) FROM unnest('{%R}'::xid[]) AS id, pg_current_snapshot() AS s"
                 " WHERE age(id) <= age(pg_snapshot_xmax(s)::xid) OR id = ANY (ARRAY(SELECT pg_snapshot_xip(s)::xid))",
                 sql_text(&ids)) &&
             (unseen == 0 || task_sleep(VISIBILITY_POLL, err));
    }
    return ok;
}

bool pg_compute_generated(const struct db *like, struct db **evaluator, const struct pgoutput *decoder,
                          struct batch *batch, size_t first, struct error *err)
{
    SCOPED(arena_free) struct arena scratch = {0};
    struct evaluation *evaluations = NULL;
    bool has_rows = false;
    bool reads_tables = false;
    for (const struct change *change = batch->changes + first; change < batch->changes + batch->count; change++) {
        if (!decoder->source_tables[change->source_table].needs_generated) {
            continue;
        }
        evaluations = evaluations != NULL ? evaluations : ARENA_NEW(&scratch, struct evaluation, decoder->count);
        struct evaluation *evaluation = &evaluations[change->source_table];
        if (evaluation->is_output == NULL) {
            prepare(evaluation, like, decoder, change->source_table, &scratch);
        }
        if (evaluation->has_outputs) {
            add_rows(evaluation, change, &scratch);
            has_rows |= evaluation->rows.count > 0;
            reads_tables |= evaluation->reads_table;
        }
    }
    bool ok = !has_rows || ((*evaluator != NULL || db_open_again(like, DB_DATA, evaluator, err)) &&
                            (!reads_tables || await_visibility(*evaluator, batch, first, err)));
    for (size_t source_table = 0; ok && has_rows && source_table < decoder->count; source_table++) {
        ok = evaluations[source_table].rows.count == 0 ||
             evaluate(*evaluator, &evaluations[source_table], batch, &scratch, err);
    }
    return ok;
}
