#include "drivers/postgresql/pipeline.h"

#include <endian.h>
#include <inttypes.h>

#include "drivers/postgresql/copy_in.h"
#include "drivers/postgresql/failure.h"
#include "drivers/postgresql/schema/type_traits.h"
#include "drivers/postgresql/schema/types.h"

enum {
    FEWEST_RECORD_COLUMNS = 32
};

/* One array of records is cheaper than an array for each of many columns. And only a record can carry an array. */
static bool goes_as_records(const struct mapping *mapping)
{
    bool has_array = false;
    for (size_t i = 0; i < mapping->column_count; i++) {
        has_array |= mapping->columns[i].target->wire_format == WIRE_ARRAY;
    }
    return mapping->encoding == ENCODING_ENGINE_BINARY &&
           (has_array || (mapping->column_count >= FEWEST_RECORD_COLUMNS && pg_has_plain_row_type(mapping->target)));
}

/* For each column of the target table, the mapped column that fills it, or NULL. */
static const struct mapped_column **record_fields(const struct mapping *mapping, struct arena *arena)
{
    const struct mapped_column **fields = ARENA_NEW(arena, const struct mapped_column *, mapping->target->column_count);
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        fields[column->target - mapping->target->columns] = column;
    }
    return fields;
}

static void add_unnested_records(struct sql *sql, const struct mapping *mapping, bool with_masks)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct mapped_column **fields = record_fields(mapping, &arena);
    sql_add(sql, " FROM ROWS FROM (pg_catalog.unnest($1::%T[])%R) r (", mapping->target,
            with_masks ? ", pg_catalog.unnest($2::text[])" : "");
    for (size_t i = 0; i < mapping->target->column_count; i++) {
        sql_add(sql, "%,%R%z", i, fields[i] != NULL ? "c" : "unmapped",
                fields[i] != NULL ? (size_t)(fields[i] - mapping->columns) : i);
    }
    sql_add(sql, "%R)", with_masks ? ", absent" : "");
}

static void add_unnest(struct sql *sql, const struct mapping *mapping, size_t column, const char *prefix,
                       size_t *parameters)
{
    const struct column *target = mapping->columns[column].target;
    /* The cast is to the base type: a cast with a length would truncate a value that an assignment refuses. */
    const char *type = target->base_type != NULL ? target->base_type : target->type;
    size_t number = ++*parameters;
    if (mapping->encoding == ENCODING_ENGINE_BINARY) {
        sql_add(sql, "%,pg_catalog.unnest($%z::%R[]) AS %R%z", number - 1, number, type, prefix, column);
    } else if (text_equal(type, "regclass")) {
        /* The cast from text takes only names, and not the "-" of zero or the number of a table that is gone. */
        sql_add(sql, "%,pg_catalog.regclassin(pg_catalog.textout(pg_catalog.unnest($%z::text[]))) AS %R%z", number - 1,
                number, prefix, column);
    } else {
        sql_add(sql, "%,pg_catalog.unnest($%z::text[])::%R AS %R%z", number - 1, number, type, prefix, column);
    }
}

void pg_add_rows(struct sql *sql, const struct mapping *mapping, enum row_parts parts)
{
    bool as_records = parts != ROW_KEY && goes_as_records(mapping);
    bool with_masks = parts >= ROW_WITH_MASK;
    size_t parameters = as_records;
    sql_add(sql, "(SELECT ");
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (as_records) {
            sql_add(sql, "%,c%z", i, i);
        } else if (parts != ROW_KEY || mapping->columns[i].is_key) {
            add_unnest(sql, mapping, i, "c", &parameters);
        }
    }
    parameters += with_masks;
    if (with_masks && as_records) {
        sql_add(sql, ", absent");
    } else if (with_masks) {
        sql_add(sql, ", pg_catalog.unnest($%z::text[]) AS absent", parameters);
    }
    for (size_t i = 0; parts == ROW_WITH_OLD_KEY && i < mapping->column_count; i++) {
        if (mapping->columns[i].is_key) {
            add_unnest(sql, mapping, i, "old", &parameters);
        }
    }
    if (as_records) {
        add_unnested_records(sql, mapping, with_masks);
    }
    sql_add(sql, ") s");
}

void pg_add_insertion(struct sql *sql, const struct mapping *mapping)
{
    sql_add(sql, "INSERT INTO %T (", mapping->target);
    pg_add_column_names(sql, mapping);
    sql_add(sql, ") OVERRIDING SYSTEM VALUE SELECT * FROM ");
    pg_add_rows(sql, mapping, ROW_WHOLE);
}

static PGconn *connection_of(const struct pg_pipeline *pipeline)
{
    return pg_of(pipeline->db)->connection;
}

static bool note_sent(struct pg_pipeline *pipeline, int status, struct pg_sent sent, struct error *err)
{
    *ARENA_PUSH(&pipeline->arena, pipeline->sent, pipeline->count) = sent;
    return status != 0 || pg_fail(pipeline->db, NULL, err);
}

bool pg_pipeline_enter(struct pg_pipeline *pipeline, struct error *err)
{
    struct pg *pg = pg_of(pipeline->db);
    bool ok = PQenterPipelineMode(pg->connection) != 0 || pg_fail(&pg->db, NULL, err);
    for (size_t i = 0; ok && i < pg->deferred_count; i++) {
        ok = note_sent(pipeline, PQsendQueryParams(pg->connection, pg->deferred[i], 0, NULL, NULL, NULL, NULL, 0),
                       (struct pg_sent){0}, err);
    }
    pg->deferred_count = 0;
    return ok;
}

bool pg_pipeline_is_prepared(const struct pg_pipeline *pipeline, const char *name)
{
    return string_map_get(&pg_of(pipeline->db)->prepared, name, false);
}

/* The statement counts as prepared unless its answer says otherwise. */
bool pg_pipeline_prepare(struct pg_pipeline *pipeline, const struct mapping *mapping, const char *name, const char *sql,
                         struct error *err)
{
    string_map_put(&pg_of(pipeline->db)->prepared, name, true);
    return note_sent(pipeline, PQsendPrepare(connection_of(pipeline), name, sql, 0, NULL),
                     (struct pg_sent){mapping, .prepares = arena_text(&pipeline->arena, name)}, err);
}

void pg_pipeline_end_parameter(struct pg_pipeline *pipeline)
{
    *ARENA_PUSH(&pipeline->arena, pipeline->ends, pipeline->parameter_count) = pipeline->parameters.length;
}

/* The server does not check the OID of a type that is not built in, so the table's own can stand for its row type's. */
static void add_records(struct pg_pipeline *pipeline, const struct mapping *mapping, const struct row_list *rows)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct table *table = mapping->target;
    const struct mapped_column **fields = record_fields(mapping, &arena);
    struct buffer *out = &pipeline->parameters;
    pg_array_start(out, table->id, rows->count);
    for (size_t row = 0; row < rows->count; row++) {
        size_t start = out->length;
        buffer_add_u32(out, 0);
        buffer_add_u32(out, (uint32_t)table->column_count);
        for (size_t i = 0; i < table->column_count; i++) {
            buffer_add_u32(out, table->columns[i].type_id);
            pg_array_add(out, fields[i] != NULL ? &rows->rows[row][fields[i]->index] : &NULL_VALUE);
        }
        uint32_t length = htobe32((uint32_t)(out->length - start - sizeof length));
        memcpy(out->bytes + start, &length, sizeof length);
    }
    pg_pipeline_end_parameter(pipeline);
}

void pg_pipeline_add_columns(struct pg_pipeline *pipeline, const struct mapping *mapping, const struct row_list *rows,
                             bool key_only)
{
    if (!key_only && goes_as_records(mapping)) {
        add_records(pipeline, mapping, rows);
        return;
    }
    for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
         column++) {
        if (column->is_key || !key_only) {
            pg_array_of_column(&pipeline->parameters, rows, column->index, column->target, mapping->encoding);
            pg_pipeline_end_parameter(pipeline);
        }
    }
}

bool pg_pipeline_execute(struct pg_pipeline *pipeline, const char *name, struct pg_sent sent, struct error *err)
{
    size_t count = pipeline->parameter_count;
    const char **values = ARENA_NEW(&pipeline->arena, const char *, count);
    int *lengths = ARENA_NEW(&pipeline->arena, int, count);
    int *formats = ARENA_NEW(&pipeline->arena, int, count);
    for (size_t i = 0, start = 0; i < count; start = pipeline->ends[i++]) {
        values[i] = pipeline->parameters.bytes + start;
        lengths[i] = (int)(pipeline->ends[i] - start);
        formats[i] = 1;
    }
    int status = PQsendQueryPrepared(connection_of(pipeline), name, (int)count, values, lengths, formats, 0);
    bool is_large = pipeline->parameters.length >= PG_STATEMENT_BYTES / 8;
    pipeline->parameters.length = 0;
    pipeline->parameter_count = 0;
    return note_sent(pipeline, status, sent, err) && (!is_large || pg_flush(pipeline->db, err));
}

static bool take_answer(struct pg_pipeline *pipeline, struct pg_sent *sent, bool ok, PGresult *result,
                        struct error *err)
{
    if (sent->prepares != NULL && PQresultStatus(result) != PGRES_COMMAND_OK) {
        string_map_put(&pg_of(pipeline->db)->prepared, sent->prepares, false);
    }
    sent->affected_rows = strtoull(PQcmdTuples(result), NULL, 10);
    if (!ok || PQresultStatus(result) != PGRES_FATAL_ERROR) {
        return ok;
    }
    pg_fail(pipeline->db, result, err);
    if (sent->mapping == NULL) {
        return false;
    }
    pg_explain_missing_object(sent->mapping, err);
    bool is_ours = sent->mapping->source == sent->mapping->target;
    return error_wrap(err, "writing to %stable %s", is_ours ? "" : "target ", sent->mapping->target->label);
}

bool pg_pipeline_finish(struct pg_pipeline *pipeline, bool ok, struct error *err)
{
    struct db *db = pipeline->db;
    struct error later;
    bool alive = (PQpipelineSync(connection_of(pipeline)) != 0 || pg_fail(db, NULL, ok ? err : &later)) &&
                 pg_flush(db, ok ? err : &later);
    for (size_t answered = 0; alive;) {
        PGresult *result = NULL;
        alive = pg_next_result(db, &result, ok ? err : &later) &&
                (result != NULL || PQstatus(connection_of(pipeline)) == CONNECTION_OK ||
                 pg_fail(db, NULL, ok ? err : &later));
        bool synced = result != NULL && PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        if (result != NULL && !synced) {
            struct pg_sent unexpected = {0};
            ok = take_answer(pipeline, answered < pipeline->count ? &pipeline->sent[answered] : &unexpected, ok, result,
                             err);
            answered++;
        }
        PQclear(result);
        if (synced) {
            PQexitPipelineMode(connection_of(pipeline));
            break;
        }
    }
    buffer_free(&pipeline->parameters);
    return ok && alive;
}

/* The statement is named after its text, so a table that has changed gets another. */
static bool send_insertion(struct pg_pipeline *pipeline, const struct insertion *insertion, struct error *err)
{
    struct sql sql = {.db = pipeline->db};
    pg_add_insertion(&sql, insertion->mapping);
    const char *name = arena_format(&pipeline->arena, "spillway_%016" PRIx64, text_hash(sql_text(&sql), 0));
    bool ok = pg_pipeline_is_prepared(pipeline, name) ||
              pg_pipeline_prepare(pipeline, insertion->mapping, name, sql_text(&sql), err);
    sql_free(&sql);
    pg_pipeline_add_columns(pipeline, insertion->mapping, &insertion->rows, false);
    return ok && pg_pipeline_execute(pipeline, name, (struct pg_sent){.mapping = insertion->mapping}, err);
}

bool pg_insert_together(struct db *db, const struct insertion *insertions, size_t count, struct error *err)
{
    struct pg_pipeline pipeline = {.db = db};
    bool ok = pg_pipeline_enter(&pipeline, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = send_insertion(&pipeline, &insertions[i], err);
    }
    ok = pg_pipeline_finish(&pipeline, ok, err);
    arena_free(&pipeline.arena);
    return ok;
}
