#include "compare/partition_filter.h"

enum {
    CHUNK_ROWS = 10000,
    CHUNK_BYTES = 2 << 20
};

struct partition_filter {
    struct row_sink sink;
    const struct db *target;
    const struct mapping *mapping;
    const struct partition_subset *subset;
    struct row_sink *output;
    struct db *source;
    struct arena chunk;
    struct row_list rows;
};

static const struct column *find_copy(const struct mapping *mapping, size_t source_column)
{
    for (size_t i = 0; i < mapping->column_count; i++) {
        if (mapping->columns[i].index == source_column) {
            return mapping->columns[i].target;
        }
    }
    return NULL;
}

bool partition_filter_suits(const struct mapping *mapping, const struct partition_subset *subset)
{
    bool suits = true;
    for (size_t i = 0; i < subset->column_count; i++) {
        suits &= find_copy(mapping, subset->columns[i]) != NULL;
    }
    return suits;
}

static bool flush(struct partition_filter *filter, struct error *err)
{
    const struct partition_subset *subset = filter->subset;
    const struct mapping *mapping = filter->mapping;
    size_t count = filter->rows.count;
    struct value *values = ARENA_NEW(&filter->chunk, struct value, count * subset->column_count);
    bool *is_chosen = ARENA_NEW(&filter->chunk, bool, count);
    for (size_t i = 0; i < subset->column_count; i++) {
        const struct column *column = find_copy(mapping, subset->columns[i]);
        for (size_t row = 0; row < count; row++) {
            values[row * subset->column_count + i] =
                db_model_value(filter->target, mapping->encoding, column,
                               &filter->rows.rows[row][column - mapping->target->columns], &filter->chunk);
        }
    }
    bool ok = count == 0 || subset->choose_rows(subset, filter->source, values, count, is_chosen, err);
    for (size_t row = 0; ok && row < count; row++) {
        ok = !is_chosen[row] || filter->output->take(filter->output, filter->rows.rows[row], err);
    }
    arena_free(&filter->chunk);
    filter->rows = (struct row_list){0};
    return ok;
}

static bool take_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct partition_filter *filter = (struct partition_filter *)sink;
    row_list_add(&filter->rows, row_copy(row, filter->mapping->target->column_count, &filter->chunk), &filter->chunk);
    return (filter->rows.count < CHUNK_ROWS && filter->chunk.used < CHUNK_BYTES) || flush(filter, err);
}

/* Another thread is reading the source's side, so the filter needs a connection of its own. */
bool partition_filter_scan(struct db *source, struct db *target, const struct mapping *mapping,
                           const struct partition_subset *subset, const char *query, struct row_sink *output,
                           struct error *err)
{
    const struct table *table = mapping->target;
    struct partition_filter filter = {{.take = take_row}, target, mapping, subset, .output = output};
    bool ok = db_open_again(source, DB_DATA, &filter.source, err) &&
              target->driver->sql->scan(target, query, table->columns, table->column_count, mapping->encoding,
                                        &filter.sink, err) &&
              flush(&filter, err);
    db_close(filter.source);
    arena_free(&filter.chunk);
    return ok;
}
