#include "apply/sync/stale_snapshot.h"

#include "apply/core/reload.h"
#include "apply/core/stale_ranges.h"
#include "apply/core/statements.h"
#include "apply/sync/load_method.h"
#include "base/fail_point.h"
#include "db/script.h"

/* One table's refresh. */
struct stale_worker {
    struct load_worker worker;
    struct table_load table;
    struct stale_rows rows;
    struct value **bounds; /* for a CCD table: two rows for each range */
};

bool stale_snapshot_takes(const struct fill *fill, size_t member, bool *takes, struct error *err)
{
    struct context *context = fill->context;
    struct table_extent extent;
    *takes = false;
    if (!stale_ranges_are_due(context, member) || load_method_awaits_key(context, member)) {
        return true;
    }
    bool ok = load_method_measure(context, member, 0, &extent, err);
    *takes = ok && load_method_snapshot_reason(fill, member, &extent) != NULL &&
             (context->members[member].type->is_ccd || load_method_compared(context, member) != NULL);
    return ok;
}

bool stale_snapshot_open(struct stale_snapshot *stale, const struct fill *fill, struct error *err)
{
    struct context *context = fill->context;
    size_t count = context->table_map.count;
    bool any = false;
    *stale = (struct stale_snapshot){.load.fill = fill, .taken = ARENA_NEW(&context->arena, bool, count)};
    for (size_t i = 0; i < count && !checkpoint_loads_are_paused(&context->checkpoint); i++) {
        if (!stale_snapshot_takes(fill, i, &stale->taken[i], err) ||
            (stale->taken[i] && !reload_require_allowed(context, i, err))) {
            return false;
        }
        any |= stale->taken[i];
    }
    struct snapshot *snapshot = NULL;
    if (!any || !fill_open_snapshot(context, 0, &stale->load.request, &snapshot, err)) {
        return !any;
    }
    stale->snapshot = snapshot;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = !stale->taken[i] || stale_ranges_extend(context, i, snapshot->position, err);
    }
    return ok;
}

static bool read_rows(struct stale_worker *stale, struct error *err)
{
    bool ok = load_worker_read(&stale->worker, 0, &stale->rows.at_source, err);
    stale->table.rows = stale->worker.rows_read;
    stale->worker.reads_again = true;
    return ok;
}

static bool read_for_comparison(struct row_source *source, const struct compared_table *compared, struct row_sink *sink,
                                struct error *err)
{
    (void)compared;
    struct stale_worker *stale = (struct stale_worker *)load_worker_of(source);
    stale->worker.comparison = sink;
    return read_rows(stale, err);
}

/* The CCD table first records which of its earlier rows the new ones replace. */
static bool append_rows(struct stale_worker *stale, struct error *err)
{
    struct sink_load *output = stale->worker.output;
    size_t member = stale->table.member;
    bool ok = output->begin(output, &stale->table, 1, err) &&
              (!stale_rows_are_all(&stale->rows) || output->add(output, member, CHANGE_TRUNCATE, NULL, err));
    for (size_t i = 0; ok && i < stale->rows.range_count; i++) {
        ok = output->add(output, member, (enum operation)RANGE_START, stale->bounds[2 * i], err) &&
             output->add(output, member, CHANGE_RANGE_DELETE, stale->bounds[2 * i + 1], err);
    }
    ok = ok && read_rows(stale, err);
    stale->worker.tally.inserted += stale->table.rows;
    return ok;
}

static bool write_table(struct load_worker *worker, struct error *err)
{
    struct stale_worker *stale = (struct stale_worker *)worker;
    struct sink_load *output = worker->output;
    bool is_complete = false;
    bool ok = stale->table.compared == NULL
                  ? append_rows(stale, err)
                  : output->compare(output, &stale->table, 1, &worker->source, &stale->rows.at_target, err) &&
                        output->write_differences(output, err);
    fail_point("stale_snapshot.before_commit");
    if (!output->end(output, ok, &is_complete, err)) {
        return error_wrap(err, "refreshing partitions of table %s", stale->rows.at_source.table->label);
    }
    load_worker_note_loaded(worker, &stale->table);
    return true;
}

/* Has the source give each bound in the encoding of the member's rows. */
static bool encode_bounds(struct context *context, struct stale_worker *stale, struct error *err)
{
    struct db *db = context->db.source;
    struct arena *arena = &context->arena;
    const struct projection *projection = &context->table_map.projections[stale->table.member];
    bool ok = true;
    stale->bounds = ARENA_NEW(arena, struct value *, 2 * stale->rows.range_count);
    for (size_t i = 0; ok && i < 2 * stale->rows.range_count; i++) {
        const struct stale_range *range = &stale->rows.ranges[i / 2];
        struct sql literal = {.db = db};
        stale->bounds[i] = ARENA_NEW(arena, struct value, projection->rows->column_count);
        db->driver->target->add_value(&literal, i % 2 == 0 ? &range->bounds.from : &range->bounds.until, range->column);
        ok = script_scan_value(
            db, sql_format(db, arena, "SELECT CAST(%R AS %R)", sql_finish(&literal, arena), range->column->type),
            range->column, context->table_map.mappings[stale->table.member].encoding, arena,
            &stale->bounds[i][range->column - projection->source->columns], err);
    }
    return ok;
}

/* A CCD table with a key can take changes that its rows already show, since each names the row that it replaces. */
static bool refresh_table(struct stale_snapshot *stale, size_t member, struct error *err)
{
    struct context *context = stale->load.fill->context;
    const struct checkpoint *checkpoint = &context->checkpoint;
    const struct table *source = context->table_map.projections[member].source;
    struct sequence reached = sequence_later(checkpoint->sync_positions[member], checkpoint->position.sequence);
    bool is_history = context->members[member].type->is_ccd;
    bool is_behind = sequence_before(reached, stale->snapshot->position);
    if (is_behind && !is_history) {
        return reload_because(context, member,
                              "a partition came or went, and the set cannot reach the source's present", err);
    }
    if (is_behind && !table_is_keyed(source)) {
        error_set(err, ERROR_STOP,
                  "table %s has no key, so its history can take a partition's rows only while the set is current",
                  source->label);
        return error_hint(err, "run the set while Capture is running, and without --blocking or an event's period");
    }
    struct stale_worker worker = {
        {.source = {read_for_comparison}, &stale->load, write_table, stale->snapshot, .table = &worker.table},
        .table = {member, .keeps_rows = true, 1, 1, .compared = load_method_compared(context, member)}};
    stale->load.snapshot.transaction.sequence = reached;
    if (stale_ranges_select(context, member, &worker.rows, err) &&
        (!is_history || encode_bounds(context, &worker, err)) &&
        load_run_workers(&stale->load, &(struct load_worker *){&worker.worker}, 1, err)) {
        return true;
    }
    return !is_history && (err->kind == ERROR_CONSTRAINT || err->cause == CAUSE_DUPLICATE_KEY) &&
           reload_because(context, member, "the differences in a partition could not be written", err);
}

bool stale_snapshot_write(struct stale_snapshot *stale, struct error *err)
{
    struct context *context = stale->load.fill->context;
    const struct snapshot_request request = stale->load.request;
    load_begin(&stale->load, stale->load.fill, stale->taken);
    stale->load.request = request;
    context->cycle->has_loaded = true;
    bool ok = statements_run_before_load(context, err);
    for (size_t i = 0; ok && i < context->table_map.count; i++) {
        ok = !stale->taken[i] || refresh_table(stale, i, err);
    }
    return load_end(&stale->load, ok, err);
}

void stale_snapshot_close(struct stale_snapshot *stale)
{
    if (stale->snapshot != NULL) {
        stale->snapshot->close(stale->snapshot);
    }
}
