#include "compare/row_hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "capture/staging/filtered_snapshot.h"
#include "compare/partition_filter.h"
#include "db/key_range.h"
#include "mapping/value_fallback.h"

struct hasher {
    struct row_sink sink;
    const struct compare_context *context;
    const struct compared_table *compared;
    enum side side;
    struct row_hash_visitor *visitor;
    struct value *row;
    struct buffer canonical;
    struct arena scratch;
};

static enum encoding encoding_of(const struct compared_table *compared, enum side side)
{
    return (side == SIDE_SOURCE ? &compared->mapping : &compared->own_mapping)->encoding;
}

struct value row_hash_model_value(const struct compare_context *context, enum side side,
                                  const struct compared_table *compared, size_t column, const struct value *row,
                                  struct arena *arena)
{
    const struct mapped_column *mapped = compared->columns[column].mapped;
    const struct value *value = &row[mapped->index];
    const struct db *db = side == SIDE_SOURCE ? context->source : context->target;
    return db_model_value(db, encoding_of(compared, side), side == SIDE_SOURCE ? mapped->source : mapped->target, value,
                          arena);
}

static void add_canonical_value(struct hasher *hasher, size_t column, const struct value *row)
{
    const struct compared_table *compared = hasher->compared;
    struct value value =
        encoding_of(compared, hasher->side) == encoding_of(compared, SIDE_SOURCE)
            ? row[compared->columns[column].mapped->index]
            : row_hash_model_value(hasher->context, hasher->side, compared, column, row, &hasher->scratch);
    canonical_add(compared->columns[column].meaning, &value, &hasher->canonical);
}

static void hasher_free(struct hasher *hasher)
{
    free(hasher->row);
    buffer_free(&hasher->canonical);
    arena_free(&hasher->scratch);
}

bool row_hash_values_agree(const struct compare_context *context, const struct compared_table *compared, size_t column,
                           const struct value *const rows[SIDE_COUNT])
{
    SCOPED(hasher_free) struct hasher hasher = {.context = context, .compared = compared, .side = SIDE_SOURCE};
    add_canonical_value(&hasher, column, rows[SIDE_SOURCE]);
    size_t length = hasher.canonical.length;
    hasher.side = SIDE_TARGET;
    add_canonical_value(&hasher, column, rows[SIDE_TARGET]);
    const char *both = buffer_text(&hasher.canonical);
    return hasher.canonical.length == 2 * length && memcmp(both, both + length, length) == 0;
}

static bool hash_row(struct hasher *hasher, const struct value *row, int64_t replaced, struct error *err)
{
    const struct compared_table *compared = hasher->compared;
    struct buffer *canonical = &hasher->canonical;
    bool is_keyed = compared->key_count > 0;
    size_t key_length = 0;
    canonical->length = 0;
    for (size_t i = 0; i < compared->column_count; i++) {
        add_canonical_value(hasher, i, row);
        if (i < compared->key_count) {
            is_keyed &= value_has_data(&row[compared->columns[i].mapped->index]);
            key_length = canonical->length;
        }
    }
    XXH128_hash_t key = XXH3_128bits(canonical->bytes, is_keyed ? key_length : canonical->length);
    struct row_hash hash = {
        {key.low64, key.high64}, XXH3_64bits(canonical->bytes, canonical->length), is_keyed, replaced};
    bool ok = hasher->visitor->visit(hasher->visitor, &hash, row, err);
    if (hasher->scratch.blocks != NULL) {
        arena_free(&hasher->scratch);
    }
    return ok;
}

static bool take_source_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct hasher *hasher = (struct hasher *)sink;
    const struct compared_table *compared = hasher->compared;
    const struct projection *projection = &compared->projection;
    int64_t replaced = 0;
    if (projection->needs_transform) {
        for (size_t i = 0; i < projection->layout.column_count; i++) {
            hasher->row[i] = projection->value_sources[i].from == FROM_AFTER_IMAGE
                                 ? row[projection->value_sources[i].index]
                                 : NULL_VALUE;
        }
        row = hasher->row;
    }
    if (compared->replaces_unfit) {
        row = value_fallback_row(hasher->context->target->driver->target, &compared->mapping, row, &hasher->scratch,
                                 &replaced);
    }
    return hash_row(hasher, row, replaced, err);
}

static bool take_target_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct hasher *hasher = (struct hasher *)sink;
    const struct mapping *mapping = &hasher->compared->mapping;
    for (size_t i = 0; i < mapping->column_count; i++) {
        hasher->row[mapping->columns[i].index] = row[mapping->columns[i].target - mapping->target->columns];
    }
    for (size_t i = hasher->compared->first_generated; i < hasher->compared->column_count; i++) {
        const struct mapped_column *column = hasher->compared->columns[i].mapped;
        hasher->row[column->index] = row[column->target - mapping->target->columns];
    }
    return hash_row(hasher, hasher->row, 0, err);
}

static bool read_source(const struct snapshot_pair *snapshots, struct hasher *hasher, struct arena *arena,
                        struct error *err)
{
    const struct compared_table *compared = hasher->compared;
    if (snapshots->source != NULL) {
        return snapshots->source->read(snapshots->source, compared, &hasher->sink, err);
    }
    const struct projection *projection = &compared->projection;
    struct db *db = snapshots->context->source;
    const struct source_table source_table = {.table = projection->rows,
                                              .encoding = compared->mapping.encoding,
                                              .filter = projection_has_sql(projection) ? &projection->filter : NULL};
    if (member_is_polled(compared->member) || snapshots->snapshot == NULL) {
        const char *query =
            filter_sql_query(db, &projection->filter, &(struct filter_input){.table = projection->source},
                             compared->present_rows, arena);
        return db->driver->sql->scan(db, query, source_table.table->columns, source_table.table->column_count,
                                     source_table.encoding, &hasher->sink, err);
    }
    const struct source_table *stored = snapshots->request.source_tables;
    while (stored->table != projection->source) {
        stored++;
    }
    return source_table.filter != NULL
               ? filtered_snapshot_read(db, snapshots->snapshot, stored, &source_table, snapshots->context->memory,
                                        &hasher->sink, err)
               : snapshots->snapshot->read(snapshots->snapshot, stored, 0, 1, &hasher->sink, err);
}

static bool read_target(const struct snapshot_pair *snapshots, struct hasher *hasher, struct arena *arena,
                        struct error *err)
{
    struct db *db = snapshots->target;
    const struct mapping *mapping = &hasher->compared->own_mapping;
    const struct table *table = mapping->target;
    const struct filter_sql mapped = {table, .wanted = mapping_target_columns(mapping, arena)};
    for (size_t i = hasher->compared->first_generated; i < hasher->compared->column_count; i++) {
        mapped.wanted[hasher->compared->columns[i].mapped->target - table->columns] = true;
    }
    const char *present =
        hasher->compared->member->type->is_ccd
            ? "ibmsnap_operation <> 'D'"
            : key_range_condition(db, hasher->compared->as_keyed != NULL ? hasher->compared->as_keyed : table,
                                  snapshots->target_range, arena);
    const char *query = filter_sql_query(db, &mapped, &(struct filter_input){.table = table}, present, arena);
    const struct partition_subset *subset =
        snapshots->target_range != NULL ? snapshots->target_range->partitions : NULL;
    return subset != NULL
               ? partition_filter_scan(snapshots->context->source, db, mapping, subset, query, &hasher->sink, err)
               : db->driver->sql->scan(db, query, table->columns, table->column_count, mapping->encoding, &hasher->sink,
                                       err);
}

bool row_hash_read(const struct snapshot_pair *snapshots, enum side side, const struct compared_table *compared,
                   struct row_hash_visitor *visitor, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(hasher_free)
    struct hasher hasher = {{.take = side == SIDE_SOURCE ? take_source_row : take_target_row},
                            snapshots->context,
                            compared,
                            side,
                            visitor,
                            .row = memory_zeroed(compared_table_width(compared) * sizeof(struct value))};
    for (size_t i = 0; i < compared_table_width(compared); i++) {
        hasher.row[i] = NULL_VALUE;
    }
    bool ok = side == SIDE_SOURCE ? read_source(snapshots, &hasher, &arena, err)
                                  : read_target(snapshots, &hasher, &arena, err);
    return ok || error_wrap(err, "reading %s table %s", side == SIDE_SOURCE ? "source" : "target",
                            (side == SIDE_SOURCE ? compared->projection.source : compared->mapping.target)->label);
}
