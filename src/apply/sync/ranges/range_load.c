#include "apply/sync/ranges/range_load.h"

#include "apply/core/stale_ranges.h"
#include "apply/route/route.h"
#include "apply/sync/load_method.h"
#include "apply/sync/ranges/load_pause.h"
#include "apply/sync/stale_snapshot.h"
#include "base/log.h"
#include "db/script.h"
#include "define/ddl/loose_key.h"

/* The ranges mean something only for these two tables, and while the key sorts as it did. */
static uint64_t identity_of(const struct context *context, size_t member)
{
    const struct table *source = context->table_map.projections[member].source;
    uint64_t hash = (uint64_t)source->id << 32 | context->table_map.mappings[member].target->id;
    for (size_t i = 0; i < source->key_count; i++) {
        const struct column *column = &source->columns[source->key[i]];
        hash = text_hash(column->name, text_hash(column->base_type, hash));
        hash = text_hash(column->collation != NULL ? column->collation : "", hash);
    }
    return hash;
}

static bool read_progress(struct context *context, size_t member, const struct key_range *whole,
                          struct range_list *list)
{
    const char *progress = checkpoint_table(&context->checkpoint, member)->load_progress;
    return progress != NULL && range_list_decode(progress, whole, identity_of(context, member), &context->arena, list);
}

/* The source may have been restored after the set's last check, and before the table had a gap. */
static bool require_unrestored(const struct context *context, size_t member, struct error *err)
{
    const struct source_driver *source = context->db.source->driver->source;
    return source->check_log_for_restore == NULL ||
           source->check_log_for_restore(context->db.source, &context->table_map.projections[member].source, 1,
                                         checkpoint_table(&context->checkpoint, member)->load_start, err);
}

static bool can_resume(const struct fill *fill, size_t member, bool *can, struct error *err)
{
    struct context *context = fill->context;
    struct checkpoint *checkpoint = &context->checkpoint;
    const struct position position = checkpoint->position;
    struct table_extent extent;
    const struct key_range whole = {.table = context->table_map.projections[member].source};
    struct range_list list;
    bool is_partial = checkpoint_table(checkpoint, member)->stale_ranges != NULL;
    bool is_kept = false;
    bool has_rows = false;
    bool ok = require_unrestored(context, member, err) && load_method_measure(context, member, 0, &extent, err) &&
              sink_has_rows(fill->sink, member, &has_rows, err) &&
              context->route->start_at(context, member, checkpoint->tables[member].status.load_start, &is_kept, err);
    checkpoint->position = position;
    *can = ok && is_kept && has_rows && checkpoint_has_position(checkpoint) &&
           read_progress(context, member, &whole, &list) &&
           (load_method_awaits_key(context, member)
                ? !is_partial
                : is_partial || !list.compares || load_method_key_fits_target(context, member)) &&
           load_method_snapshot_reason(fill, member, &extent) == NULL;
    return ok;
}

/* A refresh of stale ranges is a load in ranges that has only those left to read. */
bool range_load_take_stale(const struct fill *fill, struct error *err)
{
    struct context *context = fill->context;
    bool ok = true;
    for (size_t i = 0; ok && i < context->checkpoint.count; i++) {
        bool needs_snapshot = false;
        ok = stale_snapshot_takes(fill, i, &needs_snapshot, err);
        if (ok && stale_ranges_are_due(context, i) && !needs_snapshot) {
            const struct range_list all = range_list_start(context->table_map.projections[i].source,
                                                           identity_of(context, i), true, &context->arena);
            const struct table_event event = {
                EVENT_RANGE_RELOAD,
                sequence_later(context->checkpoint.sync_positions[i], context->checkpoint.position.sequence),
                .progress = range_list_encode(&all, &context->arena)};
            ok = checkpoint_record(&context->checkpoint, i, &event, err);
        }
    }
    return ok;
}

bool range_load_review(const struct fill *fill, struct error *err)
{
    struct checkpoint *checkpoint = &fill->context->checkpoint;
    bool ok = true;
    for (size_t i = 0; ok && i < checkpoint->count; i++) {
        bool can = false;
        ok = !table_load_has_begun(checkpoint_table(checkpoint, i)) ||
             (can_resume(fill, i, &can, err) &&
              (can || checkpoint_record(checkpoint, i, &(struct table_event){.kind = EVENT_LOAD_ABANDONED}, err)));
    }
    return ok;
}

static bool needs_choice(const struct context *context, size_t member)
{
    return !checkpoint_is_loaded(&context->checkpoint, member) && context->members[member].complete;
}

static bool probe_sizes(struct context *context, struct probe *sizes, struct error *err)
{
    struct db *db = context->db.source;
    for (size_t i = 0; db->driver->source->bytes_sql != NULL && i < context->table_map.count; i++) {
        if (needs_choice(context, i) && !table_load_has_begun(checkpoint_table(&context->checkpoint, i))) {
            sizes[i].query = db->driver->source->bytes_sql(db, context->table_map.projections[i].source,
                                                           load_method_step_bytes(context), &context->arena);
        }
    }
    return script_probe(db, sizes, context->table_map.count, err);
}

bool range_load_choose(const struct fill *fill, struct error *err)
{
    struct context *context = fill->context;
    int64_t step_bytes = load_method_step_bytes(context);
    context->load_choices = ARENA_NEW(&context->arena, struct load_choice, context->table_map.count);
    struct probe *sizes = ARENA_NEW(&context->arena, struct probe, context->table_map.count);
    if (!probe_sizes(context, sizes, err)) {
        return false;
    }
    for (size_t i = 0; i < context->table_map.count; i++) {
        struct load_choice *choice = &context->load_choices[i];
        bool has_begun = table_load_has_begun(checkpoint_table(&context->checkpoint, i));
        choice->extent.bytes = sizes[i].number;
        if (!needs_choice(context, i) || (sizes[i].query != NULL && sizes[i].number <= step_bytes)) {
            continue;
        }
        if (!load_method_measure(context, i, step_bytes, &choice->extent, err)) {
            return false;
        }
        bool is_large = choice->extent.bytes > step_bytes;
        const char *reason = is_large && !has_begun ? load_method_snapshot_reason(fill, i, &choice->extent) : NULL;
        choice->is_in_ranges = has_begun || (is_large && reason == NULL);
        if (reason != NULL) {
            log_notice("set %s: table %s is read in one snapshot, and its load cannot resume, because %s",
                       context->set->name, context->table_map.projections[i].source->label, reason);
        }
    }
    return true;
}

static bool take_start(struct range_load *load, struct error *err)
{
    struct context *context = load->load.fill->context;
    for (bool is_first = true, is_ahead = true; is_ahead; is_first = false) {
        struct snapshot *snapshot = NULL;
        if (!fill_open_snapshot(context, 0, &load->load.request, &snapshot, err)) {
            return false;
        }
        if (is_first) {
            load->load.snapshot.transaction.sequence = snapshot->position;
        }
        is_ahead = is_first && snapshot->is_ahead;
        snapshot->close(snapshot);
    }
    return true;
}

static void choose_comparison(struct context *context, struct range_table *table)
{
    struct table_load *load = &table->load;
    load->fills_key = table->ranges.fills_key;
    load->compared =
        !table->ranges.compares
            ? NULL
            : (load->fills_key ? load_method_compared : load_method_compared_in_ranges)(context, load->member);
    table->key_fits_target = load_method_key_fits_target(context, load->member);
    load->is_one_comparison = table->ranges.compares && !table->key_fits_target && !load->fills_key;
    if (load->compared == NULL || load->compared->as_keyed == NULL) {
        return;
    }
    const struct table *keyed = load->compared->as_keyed;
    struct sql has_key = {.db = context->db.target};
    for (size_t i = 0; i < keyed->key_count; i++) {
        sql_add(&has_key, "%&%N IS NOT NULL", i, keyed->columns[keyed->key[i]].name);
    }
    table->stale.at_target.condition = sql_finish(&has_key, &context->arena);
}

static bool begin_table(struct range_load *load, struct range_table *table, struct error *err)
{
    const struct fill *fill = load->load.fill;
    struct context *context = fill->context;
    size_t member = table->load.member;
    bool has_rows = false;
    table->load.start = load->load.snapshot.transaction.sequence;
    if (!load_method_find_old_rows(fill, member, &has_rows, err)) {
        return false;
    }
    table->ranges = range_list_start(context->table_map.projections[member].source, identity_of(context, member),
                                     has_rows, &load->arena);
    table->ranges.fills_key = has_rows && load_method_awaits_key(context, member) &&
                              loose_key_needs_filling(&context->table_map.mappings[member], &load->arena);
    choose_comparison(context, table);
    if (table->load.is_one_comparison) {
        log_notice("set %s: the refresh of table %s cannot resume, because its key may sort otherwise at the target",
                   context->set->name, context->table_map.projections[member].source->label);
    }
    return (table->load.compared != NULL || (sink_has_rows(fill->sink, member, &has_rows, err) &&
                                             (!has_rows || SINK_TABLES(fill->sink, empty, member, err)))) &&
           checkpoint_record(&context->checkpoint, member,
                             &(struct table_event){EVENT_LOAD_BEGUN, .position = table->load.start}, err);
}

static bool add_table(struct range_load *load, size_t member, struct error *err)
{
    struct context *context = load->load.fill->context;
    const struct table *source = context->table_map.projections[member].source;
    struct range_table *table = &load->tables[load->count++];
    *table = (struct range_table){.load = {member, source->estimated_bytes, .part_count = 1, .is_in_ranges = true}};
    load_progress_expect(&load->load.progress, source->estimated_rows, source->estimated_bytes);
    if (!stale_ranges_select(context, member, &table->stale, err)) {
        return false;
    }
    if (!read_progress(context, member, &table->stale.at_source, &table->ranges)) {
        return begin_table(load, table, err);
    }
    table->has_begun = true;
    table->load.written = table->ranges.written;
    table->load.start = checkpoint_table(&context->checkpoint, member)->load_start;
    choose_comparison(context, table);
    load->load.progress.earlier_rows += table->ranges.rows;
    load->load.members[member].rows = table->ranges.rows;
    load->load.members[member].is_refresh = table->ranges.compares;
    if (table->ranges.rows > 0) {
        log_info("set %s: resuming the load of table %s after %s row%s", context->set->name, source->label,
                 text_of_count(table->ranges.rows).text, text_plural(table->ranges.rows));
    }
    return load_pause_clear_pending_ranges(load->load.fill, table, err);
}

static bool takes(const struct fill *fill, size_t member)
{
    return !checkpoint_is_loaded(&fill->context->checkpoint, member) &&
           fill->context->load_choices[member].is_in_ranges;
}

static enum outcome load_tables(const struct fill *fill, const bool *taken, struct error *err)
{
    struct context *context = fill->context;
    struct range_load load = {.tables = ARENA_NEW(&context->arena, struct range_table, context->table_map.count)};
    load_begin(&load.load, fill, taken);
    int64_t began = clock_steady();
    bool ok = take_start(&load, err);
    load.waited = clock_steady() - began;
    for (size_t i = 0; ok && i < context->table_map.count; i++) {
        ok = !taken[i] || add_table(&load, i, err);
    }
    ok = ok && range_workers_run(&load, err);
    ok = ok && (load_is_complete(&load.load) || !load.is_pausing || load_pause_begin(&load, err));
    arena_free(&load.arena);
    return outcome_of(load_end(&load.load, ok, err));
}

const struct fill_strategy range_load_strategy = {takes, load_tables};
