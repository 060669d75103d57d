#include "apply/sink/sql/pipeline.h"

#include "apply/core/reload.h"
#include "apply/core/stale_ranges.h"
#include "apply/sink/sql/cascade.h"
#include "apply/sink/sql/conflict/detect.h"
#include "apply/sink/sql/key_check.h"
#include "apply/sink/sql/partitions.h"
#include "checkpoint/fencing.h"

void pipeline_review_overlaps(struct pipeline *pipeline)
{
    const struct context *context = pipeline->context;
    pipeline->lacks_rows = false;
    for (size_t i = 0; i < context->table_map.count; i++) {
        pipeline->lacks_rows |= context->table_map.mappings[i].lacks_rows =
            table_ranges_overlap(checkpoint_table(&context->checkpoint, i), context->checkpoint.position.sequence);
    }
}

void pipeline_init(struct pipeline *pipeline, struct conflict_state *conflicts, struct target *target,
                   const struct sequence *after)
{
    struct context *context = conflicts->context;
    const struct table_map *table_map = &context->table_map;
    conflict_detect_start(conflicts, after);
    *pipeline = (struct pipeline){
        context, conflicts,
        .transform = {.target = context->db.target,
                      .table_map = table_map,
                      .intent = &context->checkpoint.intent,
                      .was_delete = ARENA_NEW(&context->arena, bool, table_map->count),
                      .collisions = ARENA_NEW(&context->arena, struct key_collisions, table_map->count)},
        .applier = {.db = context->db.target,
                    .target = target,
                    .replaces_unfit = context->set->replace_unfit,
                    .table_map = table_map,
                    .sync_positions = after,
                    .conflicts_after = conflicts->is_checking ? NULL : conflicts->conflicts_after,
                    .ordered = context->db.source->driver->source->ordered,
                    .has_rows = ARENA_NEW(&context->arena, bool, table_map->count)}};
    for (size_t i = 0; i < table_map->count; i++) {
        pipeline->applier.has_rows[i] = checkpoint_table(&context->checkpoint, i)->has_rows;
        pipeline->transforms |= table_map->projections[i].needs_transform && member_is_logged(&context->members[i]);
    }
    pipeline_review_overlaps(pipeline);
}

/* The whole batch is rolled back, since its transactions would otherwise be applied in part. */
static bool note_gap(struct pipeline *pipeline, size_t member, const char *cause, struct error *err)
{
    pipeline->applier.db->driver->sql->rollback(pipeline->applier.db);
    return reload_after_gap(pipeline->context, member, cause, err);
}

static bool transform_change(struct pipeline *pipeline, size_t member, const struct change *change, struct error *err)
{
    return transform_add(&pipeline->transform, member, change) ||
           (note_gap(pipeline, member,
                     change->operation == CHANGE_TRUNCATE
                         ? "the table was truncated, which a condensed CCD table cannot show"
                         : GAP_OF_PARTIAL_CHANGE,
                     err) &&
            error_set(err, ERROR_RESTART, "a member cannot take a change"));
}

/*
 * A history table records the range. Replaced values may lie in another range than the source's did. A copy that lacks
 * rows for a while must have no foreign keys.
 */
static bool can_follow_partition(const struct batch_applier *applier, size_t member, const struct batch *batch,
                                 size_t index, bool *can, struct error *err)
{
    const struct projection *projection = &applier->table_map->projections[member];
    const struct mapping *mapping = &applier->table_map->mappings[member];
    bool is_gap = batch->changes[index].operation == CHANGE_RANGE_GAP;
    *can = projection->member->type->is_ccd && member_appends(projection->member);
    if (projection->needs_transform || projection_has_sql(projection) || member_is_two_way(projection->member) ||
        applier->replaces_unfit || (is_gap && applier->target->is_linked(applier->target, member))) {
        return true;
    }
    SCOPED(arena_free) struct arena arena = {0};
    *can =
        is_gap &&
        partition_find_range(applier->db, mapping, projection->source, &batch->changes[index], &arena).column == NULL;
    return *can || partition_check_bounds(applier->db, mapping, batch->changes, index, can, err);
}

/* Sets *cause if the batch's change cannot be applied to the member. */
static bool find_gap(const struct batch_applier *applier, size_t member, const struct batch *batch, size_t index,
                     const char **cause, struct error *err)
{
    const struct projection *projection = &applier->table_map->projections[member];
    const struct change *change = &batch->changes[index];
    struct sequence synced = applier->sync_positions[member];
    bool can_apply = false;
    if (sequence_is_zero(synced) || !change_follows(change, synced)) {
        return true;
    }
    if (change->operation == CHANGE_GAP) {
        *cause = change->transaction->gap_cause;
        return true;
    }
    if (operation_has_range(change->operation)) {
        bool ok = can_follow_partition(applier, member, batch, index, &can_apply, err);
        *cause = can_apply ? NULL
                 : change->operation == CHANGE_RANGE_GAP
                     ? "a partition came, went or was rewritten"
                     : "a partition was dropped or truncated, and its bounds do not tell its rows in the copy";
        return ok;
    }
    can_apply = !projection->needs_transform && !projection_has_sql(projection) &&
                cascade_is_traceable(applier->table_map, applier->sync_positions, member, change);
    *cause = can_apply ? NULL : "a foreign key cascaded to the table, and the source's log does not show to which rows";
    return true;
}

/* Sets *is_new if the member has yet to record the change's range as stale, and records it. */
static bool note_stale_range(struct pipeline *pipeline, size_t member, const struct change *change, bool *is_new,
                             struct error *err)
{
    struct context *context = pipeline->context;
    struct db *target = pipeline->applier.db;
    struct sequence synced = pipeline->applier.sync_positions[member];
    if (change->operation != CHANGE_RANGE_GAP || sequence_is_zero(synced) || !change_follows(change, synced)) {
        return true;
    }
    if (!context->members[member].complete) {
        return true;
    }
    /* A table cannot have stale ranges while it is being loaded, so this change waits for the end of the load. */
    const struct table_status *status = checkpoint_table(&context->checkpoint, member);
    if (table_load_is_paused(status)) {
        *is_new = true;
        target->driver->sql->rollback(target);
        return fencing_pause_load(&context->checkpoint, member, status->load_progress, (struct sequence){0}, err);
    }
    const struct stale_range range =
        partition_find_range(target, &context->table_map.mappings[member],
                             context->table_map.projections[member].source, change, &context->arena);
    if (stale_ranges_cover(context, member, range, change->transaction->sequence)) {
        return true;
    }
    *is_new = true;
    target->driver->sql->rollback(target);
    return stale_ranges_add(context, member, range, change->transaction->sequence, err);
}

/*
 * An update of a key that leaves out large values takes them from the old row. A load in ranges may have missed that
 * row, or have read a later one with its key.
 */
static bool moves_unread_values(const struct pipeline *pipeline, size_t member, const struct change *change)
{
    const struct context *context = pipeline->context;
    const struct table_map *table_map = &context->table_map;
    const struct table_status *status = checkpoint_table(&context->checkpoint, member);
    return table_map->mappings[member].lacks_rows && !table_map->projections[member].needs_transform &&
           change_follows(change, pipeline->applier.sync_positions[member]) &&
           (table_needs_rows(status) || !change_follows(change, status->overlap_until)) &&
           condense_is_partial_key_update(change, table_map);
}

static bool check_moved_rows(struct pipeline *pipeline, const struct batch *batch, struct error *err)
{
    struct context *context = pipeline->context;
    const struct member_lists *readers = &context->table_map.readers;
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        for (size_t member = readers->first[change->source_table];
             change->operation == CHANGE_UPDATE && member < context->table_map.count; member = readers->next[member]) {
            if (moves_unread_values(pipeline, member, change)) {
                return note_gap(pipeline, member,
                                "a row's key changed during the load, and the log lacks its large values", err) &&
                       checkpoint_store_needs_snapshot(&context->checkpoint, member, err) &&
                       error_set(err, ERROR_RESTART, "a table's changes have a gap");
            }
        }
    }
    return true;
}

bool pipeline_check_for_gaps(struct pipeline *pipeline, const struct batch *batch, struct error *err)
{
    const struct table_map *table_map = pipeline->applier.table_map;
    bool found = false;
    if (pipeline->lacks_rows && batch->count > 0 && !check_moved_rows(pipeline, batch, err)) {
        return false;
    }
    for (size_t i = 0; i < batch->count; i++) {
        const struct change *change = &batch->changes[i];
        bool may_be_gap = change->operation == CHANGE_GAP || change_has_condition(change);
        for (size_t member = table_map->readers.first[change->source_table]; may_be_gap && member < table_map->count;
             member = table_map->readers.next[member]) {
            const char *cause = NULL;
            if (!find_gap(&pipeline->applier, member, batch, i, &cause, err) ||
                !(cause != NULL ? note_gap(pipeline, member, cause, err)
                                : note_stale_range(pipeline, member, change, &found, err))) {
                return false;
            }
            found |= cause != NULL;
        }
    }
    return !found || error_set(err, ERROR_RESTART, "a table's changes have a gap");
}

static bool transform_batch(struct pipeline *pipeline, const struct key_check *keys, const struct batch *batch,
                            struct error *err)
{
    const struct table_map *table_map = pipeline->applier.table_map;
    struct batch *output = &pipeline->transform.output;
    for (size_t i = 0; i < batch->count; i++) {
        const struct change *change = &batch->changes[i];
        if (table_map->writers.first[change->source_table] < table_map->count) {
            struct change *copy = batch_add(output, change->transaction, change->source_table, change->operation);
            copy->before = change->before;
            copy->after = change->after;
        }
        for (size_t member = table_map->readers.first[change->source_table]; member < table_map->count;
             member = table_map->readers.next[member]) {
            const struct projection *projection = &table_map->projections[member];
            if (projection->needs_transform && change_follows(change, pipeline->applier.sync_positions[member]) &&
                !((!projection_key_may_collide(projection) || key_check_change(keys, member, change, err)) &&
                  transform_change(pipeline, member, change, err))) {
                return false;
            }
        }
    }
    output->continuation = batch->continuation;
    output->unfinished = batch->unfinished;
    return true;
}

static bool apply_batch(struct pipeline *pipeline, const struct batch *batch, struct error *err)
{
    return pipeline->conflicts->is_checking ? conflict_detect_apply(pipeline->conflicts, &pipeline->applier, batch, err)
                                            : windows_apply(pipeline->windows, &pipeline->applier, batch, err);
}

bool pipeline_flush(struct pipeline *pipeline, struct error *err)
{
    struct transform *transform = &pipeline->transform;
    const struct batch *output = &transform->output;
    bool ok = true;
    for (size_t i = 0, start = 0; ok && i <= transform->barrier_count; i++) {
        size_t end = i < transform->barrier_count ? transform->barriers[i] : output->count;
        const struct batch part = {.changes = start > 0 ? output->changes + start : output->changes,
                                   .count = end - start,
                                   .continuation = output->continuation || start > 0,
                                   .unfinished = output->unfinished || i < transform->barrier_count};
        ok = apply_batch(pipeline, &part, err);
        start = end;
    }
    batch_clear(&transform->output);
    transform->barriers = NULL;
    transform->barrier_count = 0;
    return ok;
}

static bool write_transformed(struct pipeline *pipeline, const struct batch *batch, struct error *err)
{
    const struct key_check keys = {pipeline->context, pipeline->transform.collisions, pipeline->applier.sync_positions};
    int64_t reworked = pipeline->applier.tally.reworked;
    return key_check_begin_batch(&keys, batch, err) && transform_batch(pipeline, &keys, batch, err) &&
           pipeline_flush(pipeline, err) &&
           key_check_end_batch(&keys, batch, pipeline->applier.tally.reworked > reworked, err);
}

bool pipeline_write(struct pipeline *pipeline, const struct batch *batch, struct error *err)
{
    return pipeline_check_for_gaps(pipeline, batch, err) &&
           (pipeline->transforms ? write_transformed : apply_batch)(pipeline, batch, err);
}

bool pipeline_add(struct pipeline *pipeline, size_t member, const struct transaction *transaction,
                  const struct change *change, struct error *err)
{
    struct batch *output = &pipeline->transform.output;
    if (change == NULL) {
        transform_add_truncate(&pipeline->transform, member, transaction);
        return true;
    }
    size_t width = pipeline->applier.table_map->projections[member].rows->column_count;
    struct change copy = *change;
    copy.before = change->before != NULL ? row_copy(change->before, width, &output->arena) : NULL;
    copy.after = change->after != NULL ? row_copy(change->after, width, &output->arena) : NULL;
    return transform_change(pipeline, member, &copy, err) &&
           (batch_size(output) < pipeline->context->options->memory / 8 || pipeline_flush(pipeline, err));
}
