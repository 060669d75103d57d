#include "apply/sync/load_method.h"

#include "db/key_range.h"
#include "define/ddl/loose_key.h"

enum {
    USUAL_STEP_BYTES = 32 << 20,
    SMALLEST_STEP_BYTES = 64 << 10,
    SMALL_TABLE_BYTES = 128 << 10
};

int64_t load_method_step_bytes(const struct context *context)
{
    int64_t rate = context->options->load_rate;
    return rate == 0 || rate > USUAL_STEP_BYTES ? USUAL_STEP_BYTES
           : rate > SMALLEST_STEP_BYTES         ? rate
                                                : SMALLEST_STEP_BYTES;
}

bool load_method_measure(const struct context *context, size_t member, int64_t enough, struct table_extent *extent,
                         struct error *err)
{
    const struct source_driver *source = context->db.source->driver->source;
    *extent = (struct table_extent){0};
    return source->measure_table == NULL ||
           source->measure_table(context->db.source, context->table_map.projections[member].source, enough, extent,
                                 err);
}

/* The readers of a CCD table, and the other direction of a two-way set, rely on a load that writes every row. */
static const struct compared_table *make_compared(struct context *context, size_t member, bool keeps_key)
{
    const struct set_connections *db = &context->db;
    const struct compare_context ends = {context->set, .source = db->source, .target = db->target};
    const struct member *defined = &context->members[member];
    if (db->target == NULL || !member_can_reload(defined) || defined->type->is_ccd || member_is_two_way(defined)) {
        return NULL;
    }
    struct compared_table *compared = ARENA_NEW(&context->arena, struct compared_table, 1);
    *compared = (struct compared_table){defined, .projection = context->table_map.projections[member],
                                        .mapping = context->table_map.mappings[member]};
    if (load_method_awaits_key(context, member)) {
        compared->as_keyed = loose_key_as_keyed(&compared->mapping, &context->arena);
        if (!loose_key_match_rows(&compared->mapping, keeps_key, &context->arena)) {
            return NULL;
        }
    }
    compared_table_prepare(&ends, context_registration(context, member), &context->arena, compared);
    return compared->skip_reason == NULL && compared->skipped_column_count == 0 ? compared : NULL;
}

const struct compared_table *load_method_compared(struct context *context, size_t member)
{
    return make_compared(context, member, false);
}

const struct compared_table *load_method_compared_in_ranges(struct context *context, size_t member)
{
    return make_compared(context, member, true);
}

/* A table that still lacks its key has only what an interrupted load left. */
bool load_method_find_old_rows(const struct fill *fill, size_t member, bool *found, struct error *err)
{
    *found = false;
    return fill->context->checkpoint.tables[member].after_load != NULL || sink_has_rows(fill->sink, member, found, err);
}

bool load_method_find_refresh(const struct fill *fill, size_t member, const struct compared_table **compared,
                              struct error *err)
{
    bool has_rows = false;
    bool ok = load_method_find_old_rows(fill, member, &has_rows, err);
    *compared = has_rows ? load_method_compared(fill->context, member) : NULL;
    return ok;
}

bool load_method_key_fits_target(struct context *context, size_t member)
{
    const struct mapping *mapping = &context->table_map.mappings[member];
    const struct table *table =
        load_method_awaits_key(context, member) ? loose_key_as_keyed(mapping, &context->arena) : mapping->target;
    return table != NULL && key_range_fits_target(context->db.source, context->db.target, mapping, table);
}

bool load_method_is_tied_by_cascades(const struct table_map *table_map, size_t member)
{
    const struct table *table = table_map->projections[member].source;
    bool is_tied = table->reference_count > 0;
    for (size_t i = 0; i < table_map->count; i++) {
        const struct table *other = table_map->projections[i].source;
        for (size_t j = 0; j < other->reference_count; j++) {
            is_tied |= other->references[j].parent == table;
        }
    }
    return is_tied;
}

/* A bundle is written as net changes, in which a key must not repeat, and may be written a second time. */
bool load_method_suits_bundle(const struct fill *fill, size_t member)
{
    const struct context *context = fill->context;
    const struct projection *projection = &context->table_map.projections[member];
    const struct mapping *mapping = &context->table_map.mappings[member];
    const struct member *defined = &context->members[member];
    return fill->sink->tables != NULL && fill->sink->loads_in_parallel &&
           context->checkpoint.tables[member].after_load != NULL &&
           context->load_choices[member].extent.bytes <= SMALL_TABLE_BYTES && member_can_reload(defined) &&
           !defined->type->is_ccd && !context->set->fire_triggers && !context->set->replace_unfit &&
           !mapping->keys_may_collide && !projection->is_rekeyed && !projection->source->key_is_loose &&
           !mapping->target->has_partitions;
}

/* Ranges stand at different points in time, and then take some changes a second time. */
const char *load_method_snapshot_reason(const struct fill *fill, size_t member, const struct table_extent *extent)
{
    struct context *context = fill->context;
    const struct mapping *mapping = &context->table_map.mappings[member];
    if (!extent->has_ranges || !mapping->keyed || context->table_map.projections[member].is_rekeyed) {
        return "it has no primary key that can divide it into ranges";
    }
    if (context_is_two_way(context)) {
        return "it is replicated both ways";
    }
    if (load_method_awaits_key(context, member) && loose_key_as_keyed(mapping, &context->arena) == NULL) {
        return "ranges of its new key cannot find its old rows";
    }
    if (load_method_compared_in_ranges(context, member) == NULL) {
        return "its target holds more than the source's present rows";
    }
    if (sink_is_linked(fill->sink, member) || load_method_is_tied_by_cascades(&context->table_map, member)) {
        return "foreign keys tie it to other tables";
    }
    if (context->set->fire_triggers) {
        return "the target's triggers would see some changes twice";
    }
    if (mapping->keys_may_collide) {
        return "the target may take two of its keys for one";
    }
    if (sink_relates_rows(fill->sink, member)) {
        return "rows from different moments could violate a unique index of the target's";
    }
    return context->checkpoint.tables[member].needs_snapshot
               ? "the log left out large values of a row whose key changed during the last load"
               : NULL;
}
