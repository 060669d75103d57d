/*
 * Where a snapshot cannot run a query, its rows pass in chunks through a temporary table that is laid out as a CD
 * table.
 */
#include "capture/staging/filtered_snapshot.h"

#include "catalog/tables.h"
#include "db/key_range.h"

struct chunk {
    struct row_sink sink;
    struct db *db;
    const struct source_table *source_table;
    struct row_sink *output;
    struct cd_layout *layout;
    struct mapping mapping;
    const char *query;
    struct loader *loader; /* while a chunk is being filled */
    struct value *row;
    int64_t count;
    size_t bytes;
    size_t most_bytes;
};

static bool filter_chunk(struct chunk *chunk, struct error *err)
{
    struct db *db = chunk->db;
    const struct table *rows = chunk->source_table->table;
    struct loader *loader = chunk->loader;
    chunk->loader = NULL;
    chunk->bytes = 0;
    return loader == NULL || (loader->finish(loader, true, err) &&
                              db->driver->sql->scan(db, chunk->query, rows->columns, rows->column_count,
                                                    chunk->source_table->encoding, chunk->output, err) &&
                              db_run(db, err, "DELETE FROM %T", &chunk->layout->table));
}

static bool take_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct chunk *chunk = (struct chunk *)sink;
    if (chunk->loader == NULL &&
        !chunk->db->driver->sql->open_loader(chunk->db, &chunk->mapping, &chunk->loader, err)) {
        return false;
    }
    chunk->row[CD_INTENTSEQ] = value_integer(++chunk->count);
    for (size_t i = 0; i < chunk->source_table->filter->source->column_count; i++) {
        if (chunk->layout->after[i] != 0) {
            chunk->row[chunk->layout->after[i]] = row[i];
            chunk->bytes += sizeof row[i] + (value_has_bytes(&row[i]) ? row[i].length : 0);
        }
    }
    return chunk->loader->sink.take(&chunk->loader->sink, chunk->row, err) &&
           (chunk->bytes < chunk->most_bytes || filter_chunk(chunk, err));
}

static bool read_through_table(struct chunk *chunk, struct snapshot *snapshot, const struct source_table *stored,
                               struct arena *arena, struct error *err)
{
    struct db *db = chunk->db;
    const struct filter_sql *filter = chunk->source_table->filter;
    struct registration all = {.cd_table = arena_format(arena, "spillway_%s", text_random(8).text),
                               .before_prefix = BEFORE_PREFIX,
                               .signature = table_signature(filter->source, arena),
                               .before_images = IMAGES_OF_KEY};
    chunk->layout = cd_table_describe(db, &all, filter->source, arena);
    struct table *table = &chunk->layout->table;
    table->schema = db->driver->dialect.temporary_schema;
    chunk->mapping = catalog_mapping(table, stored->encoding, arena);
    chunk->query =
        filter_sql_query(db, filter, &(struct filter_input){.table = table, .staged = chunk->layout}, "1 = 1", arena);
    chunk->row = ARENA_NEW(arena, struct value, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        chunk->row[i] = NULL_VALUE;
    }
    if (!db_run(db, err, "CREATE TEMPORARY TABLE %T %R", table, cd_table_definition(db, chunk->layout, arena))) {
        return error_wrap(err, "creating the temporary table that a load through a predicate or an expression needs");
    }
    bool ok = db_run(db, err, "BEGIN") && snapshot->read(snapshot, stored, 0, 1, &chunk->sink, err) &&
              filter_chunk(chunk, err);
    if (chunk->loader != NULL) {
        (void)chunk->loader->finish(chunk->loader, false, err);
    }
    struct error ignored;
    (void)!db_run(db, &ignored, "ROLLBACK; DROP TABLE %T", table);
    return ok;
}

bool filtered_snapshot_read(const struct db *source, struct snapshot *snapshot, const struct source_table *stored,
                            const struct source_table *source_table, size_t memory, struct row_sink *sink,
                            struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct filter_sql *filter = source_table->filter;
    struct chunk chunk = {
        .sink.take = take_row, .source_table = source_table, .output = sink, .most_bytes = memory / 16};
    bool ok = false;
    if (snapshot->runs_queries) {
        struct source_table querying = *source_table;
        const struct filter_input input = {
            filter->source, .chosen_rows = key_range_condition(source, filter->source, source_table->range, &arena)};
        querying.query = filter_sql_query(source, filter, &input, "1 = 1", &arena);
        ok = snapshot->read(snapshot, &querying, 0, 1, sink, err);
    } else {
        ok = db_open_again(source, DB_CAPTURE, &chunk.db, err) &&
             read_through_table(&chunk, snapshot, stored, &arena, err);
    }
    db_close(chunk.db);
    return ok;
}
