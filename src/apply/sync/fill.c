#include "apply/sync/fill.h"

#include "apply/core/stale_ranges.h"
#include "capture/staging/cd_table.h"
#include "catalog/stored_schema.h"

bool fill_adopt(const struct fill *fill, size_t member, struct sequence point, struct error *err)
{
    struct context *context = fill->context;
    struct table_event event = {EVENT_ADOPTED, point, .in_background = context_is_background(context)};
    context->table_map.mappings[member].overlaps = true;
    return SINK_TABLES(fill->sink, check_order, member, point, err) &&
           context_mark_present(context, point, &event.overlap_until, err) &&
           checkpoint_adopt(&context->checkpoint, member, &event, err);
}

/* A snapshot has each table in one encoding, which is that of the members that take its rows as they are. */
bool fill_open_snapshot(struct context *context, size_t shares, struct snapshot_request *request,
                        struct snapshot **snapshot, struct error *err)
{
    const struct table_map *table_map = &context->table_map;
    struct db *source = context->db.source;
    struct source_table *tables = ARENA_NEW(&context->arena, struct source_table, table_map->source_table_count);
    size_t count = 0;
    for (int is_filtered = 0; is_filtered < 2; is_filtered++) {
        for (size_t i = 0; i < table_map->count; i++) {
            const struct projection *projection = &table_map->projections[i];
            if ((!checkpoint_is_loaded(&context->checkpoint, i) || stale_ranges_are_due(context, i)) &&
                projection_has_sql(projection) == is_filtered &&
                cd_table_add_source_table(source, projection->source, tables, count)) {
                tables[count] = is_filtered ? tables[count] : table_map->source_tables[table_map->source_table_of[i]];
                count++;
            }
        }
    }
    *request = (struct snapshot_request){set_log_name(context->set, &context->arena), tables, count,
                                         sequence_epoch(context->checkpoint.position.sequence), shares};
    if (!source->driver->source->open_snapshot(source, request, snapshot, err)) {
        return false;
    }
    /* A restore may be under way, so the watermark proves something only once the snapshot is open. Likewise a schema
     * change must not lie before it. */
    const struct watermark_scope scope = context_watermark_scope(context);
    if (!watermark_raise(&scope, err) || !stored_schema_require_same(source, tables, count, err)) {
        (*snapshot)->close(*snapshot);
        return false;
    }
    return true;
}
