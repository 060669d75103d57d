/*
 * Loads tables from a snapshot of the source, on several threads. Each table, or group of small ones, commits with the
 * snapshot's position, so a load that is killed keeps the tables that it had finished, and the stream skips exactly
 * what each of them has.
 */
#include "apply/sync/load_method.h"
#include "apply/sync/load_worker.h"
#include "base/log.h"
#include "db/plan.h"

/* An old snapshot holds up the source's vacuum, so the tables that are left then get a new one. */
#define SNAPSHOT_LIFE (3 * SECOND)

enum {
    SMALLEST_PART = 32 << 20,
    SMALLEST_BUNDLE = 8,
    USUAL_BUNDLE = 32,
    LARGEST_BUNDLE = 256,
    MOST_BUNDLE_BYTES = 8 << 20
};

/*
 * A snapshot may keep migrations of a table waiting until it ends, though the table was read long ago. So it serves
 * only one of these groups, in this order.
 */
enum load_group {
    GROUP_ONE_SNAPSHOT, /* tables that must agree with each other, or that each snapshot would copy under a lock */
    GROUP_SMALL,
    GROUP_LARGE
};

/* A part of one table, all the linked tables, or a bundle of small ones that share a transaction. */
struct load_part {
    struct table_load *tables;
    size_t count;
    size_t number;
    enum load_group group;
};

struct snapshot_load {
    struct load load;
    struct table_load *tables; /* the linked ones come last */
    size_t count;
    size_t linked_count;
    bool *has_history; /* for each member: its table keeps its rows, and gets a truncate row */
    struct load_part *parts;
    size_t part_count;
    size_t next_part;
    enum load_group group; /* that the present snapshot serves */
    int64_t expires_at;
};

static int compare_sizes(const void *a, const void *b)
{
    const struct table_load *left = a;
    const struct table_load *right = b;
    return left->bytes != right->bytes ? (left->bytes > right->bytes) - (left->bytes < right->bytes)
                                       : (left->member > right->member) - (left->member < right->member);
}

/* Linked tables are written together, so either all of them are compared or none is. */
static void settle_linked_refresh(struct snapshot_load *load)
{
    struct table_load *linked = load->tables + load->count - load->linked_count;
    bool has_rows = false;
    bool can_compare = true;
    for (size_t i = 0; i < load->linked_count; i++) {
        has_rows |= linked[i].compared != NULL;
        linked[i].compared = load_method_compared(load->load.fill->context, linked[i].member);
        can_compare &= linked[i].compared != NULL;
    }
    for (size_t i = 0; !(has_rows && can_compare) && i < load->linked_count; i++) {
        linked[i].compared = NULL;
    }
}

/* Small tables go first, so that a load that is cut short has finished as many as it could. */
static bool list_tables(struct snapshot_load *load, const bool *taken, struct error *err)
{
    const struct fill *fill = load->load.fill;
    struct context *context = fill->context;
    load->tables = ARENA_NEW(&context->arena, struct table_load, context->table_map.count);
    load->has_history = ARENA_NEW(&context->arena, bool, context->table_map.count);
    for (size_t i = 0; i < context->table_map.count; i++) {
        const struct table *source = context->table_map.projections[i].source;
        if (!taken[i]) {
            continue;
        }
        bool is_linked = sink_is_linked(fill->sink, i);
        bool keeps_rows = !member_can_reload(&context->members[i]) && context->checkpoint.tables[i].after_load == NULL;
        struct table_load *table = &load->tables[load->count++];
        *table = (struct table_load){i, is_linked ? INT64_MAX : source->estimated_bytes, .keeps_rows = keeps_rows,
                                     .part_count = 1, 1};
        load->linked_count += is_linked;
        load_progress_expect(&load->load.progress, source->estimated_rows, source->estimated_bytes);
        if (!(keeps_rows ? sink_has_rows(fill->sink, i, &load->has_history[i], err)
                         : load_method_find_refresh(fill, i, &table->compared, err))) {
            return false;
        }
    }
    qsort(load->tables, load->count, sizeof *load->tables, compare_sizes);
    settle_linked_refresh(load);
    return true;
}

static enum load_group group_of(const struct context *context, const struct table_load *tables, size_t count)
{
    int64_t bytes = 0;
    for (const struct table_load *table = tables; table < tables + count; table++) {
        if (context_is_two_way(context) || load_method_is_tied_by_cascades(&context->table_map, table->member) ||
            context->table_map.projections[table->member].source->untransactional) {
            return GROUP_ONE_SNAPSHOT;
        }
        bytes += context->load_choices[table->member].extent.bytes;
    }
    return bytes > load_method_step_bytes(context) ? GROUP_LARGE : GROUP_SMALL;
}

static void add_part(struct snapshot_load *load, struct table_load *tables, size_t count, size_t number)
{
    struct context *context = load->load.fill->context;
    *ARENA_PUSH(&context->arena, load->parts, load->part_count) =
        (struct load_part){tables, count, number, group_of(context, tables, count)};
}

static int compare_parts(const void *a, const void *b)
{
    const struct load_part *left = a;
    const struct load_part *right = b;
    return left->group != right->group     ? (int)left->group - (int)right->group
           : left->tables != right->tables ? (int)(left->tables - right->tables)
                                           : (int)left->number - (int)right->number;
}

/* How many tables from `first` on are loaded together. All workers' bundles share the target's locks. */
static size_t count_bundle(const struct fill *fill, const struct table_load *first, const struct table_load *end,
                           size_t most)
{
    const struct context *context = fill->context;
    size_t count = 0;
    int64_t bytes = 0;
    for (size_t relations = 0; first + count < end && count < most && bytes < MOST_BUNDLE_BYTES; count++) {
        bytes += context->load_choices[first[count].member].extent.bytes;
        relations += 1 + context->table_map.projections[first[count].member].source->index_count;
        if (first[count].bytes >= SMALLEST_PART || !load_method_suits_bundle(fill, first[count].member) ||
            !plan_has_locks_for(context->db.target, relations * context->options->jobs)) {
            break;
        }
    }
    return count >= SMALLEST_BUNDLE ? count : 1;
}

/* Only a table that has never held its rows is split, since its parts become visible one by one. */
static bool list_parts(struct snapshot_load *load, size_t most_parts, struct error *err)
{
    struct context *context = load->load.fill->context;
    struct table_load *linked = load->tables + load->count - load->linked_count;
    /* Each worker gets a share of the tables, unless that makes too small a bundle. */
    size_t share = (load->count + context->options->jobs - 1) / context->options->jobs;
    share = share < USUAL_BUNDLE ? USUAL_BUNDLE : share < LARGEST_BUNDLE ? share : LARGEST_BUNDLE;
    for (struct table_load *table = load->tables; table < linked; table += load->parts[load->part_count - 1].count) {
        size_t count = count_bundle(load->load.fill, table, linked, share);
        size_t parts = (size_t)table->bytes / SMALLEST_PART;
        if (parts > 1 && most_parts > 1 && context->checkpoint.tables[table->member].after_load != NULL &&
            !projection_has_sql(&context->table_map.projections[table->member])) {
            table->parts_left = table->part_count = parts < most_parts ? parts : most_parts;
            if (!SINK_TABLES(load->load.fill->sink, empty, table->member, err)) {
                return false;
            }
        }
        for (size_t number = 0; number < table->part_count; number++) {
            add_part(load, table, count, number);
        }
    }
    if (load->linked_count > 0) {
        add_part(load, linked, load->linked_count, 0);
    }
    qsort(load->parts, load->part_count, sizeof *load->parts, compare_parts);
    return true;
}

static bool copy_part(struct load_worker *worker, const struct load_part *part, struct error *err)
{
    const struct snapshot_load *load = (struct snapshot_load *)worker->load;
    struct sink_load *output = worker->output;
    bool ok = output->begin(output, part->tables, part->count, err);
    worker->comparison = NULL;
    for (worker->table = part->tables; ok && worker->table < part->tables + part->count; worker->table++) {
        size_t member = worker->table->member;
        if (load->load.fill->context->members[member].complete) {
            ok = (!load->has_history[member] || output->add(output, member, CHANGE_TRUNCATE, NULL, err)) &&
                 load_worker_read(worker, part->number, NULL, err);
            worker->table->rows += worker->rows_read;
            worker->tally.inserted += worker->rows_read;
        }
    }
    return ok;
}

static bool read_for_comparison(struct row_source *source, const struct compared_table *compared, struct row_sink *sink,
                                struct error *err)
{
    struct load_worker *worker = load_worker_of(source);
    while (worker->table->compared != compared) {
        worker->table++;
    }
    worker->comparison = sink;
    worker->reads_again = worker->table->rows > 0;
    bool ok = load_worker_read(worker, 0, NULL, err);
    worker->table->rows = worker->rows_read;
    worker->reads_again = false;
    return ok;
}

static void forget_rows(struct load_worker *worker, struct table_load *table)
{
    worker->load->progress.rows -= table->rows;
    worker->load->members[table->member].rows = 0;
    table->rows = 0;
}

/* Where the differences cannot be written, a plain copy either succeeds or says what is wrong with the rows. */
static bool write_part(struct load_worker *worker, const struct load_part *part, struct error *err)
{
    const struct context *context = worker->load->fill->context;
    struct sink_load *output = worker->output;
    if (part->tables->compared == NULL) {
        return copy_part(worker, part, err);
    }
    worker->table = part->tables;
    if (output->compare(output, part->tables, part->count, &worker->source, NULL, err) &&
        output->write_differences(output, err)) {
        return true;
    }
    if (err->kind != ERROR_CONSTRAINT && err->cause != CAUSE_DUPLICATE_KEY) {
        return false;
    }
    log_notice("set %s: table %s is copied whole, since its differences could not be written: %s", context->set->name,
               context->table_map.mappings[part->tables->member].target->label, err->message);
    for (struct table_load *table = part->tables; table < part->tables + part->count; table++) {
        forget_rows(worker, table);
        table->compared = NULL;
    }
    return copy_part(worker, part, err);
}

static bool load_part(struct load_worker *worker, const struct load_part *part, struct error *err)
{
    const struct fill *fill = worker->load->fill;
    bool is_complete = false;
    bool ok = worker->output->end(worker->output, write_part(worker, part, err), &is_complete, err);
    for (size_t i = 0; ok && is_complete && i < part->count; i++) {
        load_worker_note_loaded(worker, &part->tables[i]);
    }
    return ok || (sink_is_linked(fill->sink, part->tables->member)
                      ? error_wrap(err, "loading the tables that foreign keys tie together")
                      : error_wrap(err, "loading table %s",
                                   fill->context->table_map.mappings[part->tables->member].source->label));
}

/* A bundle that the target refuses is loaded table by table, which keeps those that fit and names the one at fault. */
static bool load_bundle(struct load_worker *worker, const struct load_part *bundle, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    load_worker_expect(worker, bundle->tables, bundle->count, &arena);
    bool is_complete = false;
    bool is_read = copy_part(worker, bundle, err);
    const struct table_load *last = worker->table > bundle->tables ? worker->table - 1 : bundle->tables;
    bool is_written = worker->output->end(worker->output, is_read, &is_complete, err);
    if (!is_read) {
        return error_wrap(err, "loading table %s",
                          worker->load->fill->context->table_map.mappings[last->member].source->label);
    }
    bool ok =
        is_written || err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT || err->cause == CAUSE_OUT_OF_LOCKS;
    for (struct table_load *table = bundle->tables; ok && table < bundle->tables + bundle->count; table++) {
        if (is_written) {
            load_worker_note_loaded(worker, table);
        } else {
            worker->tally.inserted -= table->rows;
            forget_rows(worker, table);
            ok = load_part(worker, &(struct load_part){table, .count = 1}, err);
        }
    }
    return ok;
}

/* NULL once there is none for this worker and snapshot. A table's parts all come from the same snapshot. */
static const struct load_part *claim_part(struct snapshot_load *load, bool is_first)
{
    pthread_mutex_lock(&load->load.lock);
    const struct load_part *part = load->next_part < load->part_count ? &load->parts[load->next_part] : NULL;
    load->expires_at = load->expires_at != 0 ? load->expires_at : clock_steady() + SNAPSHOT_LIFE;
    bool is_over =
        load->group == GROUP_LARGE ? !is_first : load->group == GROUP_SMALL && clock_steady() > load->expires_at;
    if (part != NULL && part->number == 0 && (part->group != load->group || is_over)) {
        part = NULL;
    }
    load->next_part += part != NULL;
    pthread_mutex_unlock(&load->load.lock);
    return part;
}

static bool load_parts(struct load_worker *worker, struct error *err)
{
    struct snapshot_load *load = (struct snapshot_load *)worker->load;
    const struct load_part *part = claim_part(load, true);
    for (; part != NULL; part = claim_part(load, false)) {
        bool is_bundle = part->count > 1 && !sink_is_linked(load->load.fill->sink, part->tables->member);
        if (!(is_bundle ? load_bundle : load_part)(worker, part, err)) {
            return false;
        }
    }
    if (worker->snapshot->end_reading != NULL) {
        worker->snapshot->end_reading(worker->snapshot);
    }
    return true;
}

static bool run_workers(struct snapshot_load *load, struct snapshot *snapshot, size_t jobs, struct error *err)
{
    struct arena *arena = &load->load.fill->context->arena;
    size_t count = jobs < load->part_count - load->next_part ? jobs : load->part_count - load->next_part;
    struct load_worker **workers = ARENA_NEW(arena, struct load_worker *, count);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        workers[i] = ARENA_NEW(arena, struct load_worker, 1);
        *workers[i] = (struct load_worker){
            .source = {read_for_comparison}, &load->load, load_parts, .snapshot = i == 0 ? snapshot : NULL};
        ok = ok && (i == 0 || snapshot->share(snapshot, &workers[i]->snapshot, err));
    }
    load->group = load->parts[load->next_part].group;
    load->expires_at = 0;
    ok = ok && load_run_workers(&load->load, workers, count, err);
    for (size_t i = 1; i < count && workers[i]->snapshot != NULL; i++) {
        workers[i]->snapshot->close(workers[i]->snapshot);
    }
    return ok;
}

static bool load_from_snapshot(struct snapshot_load *load, struct error *err)
{
    const struct fill *fill = load->load.fill;
    struct context *context = fill->context;
    struct snapshot *snapshot = NULL;
    size_t jobs = fill->sink->loads_in_parallel ? context->options->jobs : 1;
    if (!fill_open_snapshot(context, jobs - 1, &load->load.request, &snapshot, err)) {
        return false;
    }
    load->load.snapshot.transaction.sequence = snapshot->position;
    jobs = snapshot->share != NULL ? jobs : 1;
    bool ok = true;
    if (load->part_count == 0) {
        for (size_t i = 0; ok && i < context->table_map.count; i++) {
            ok = !load->has_history[i] || SINK_TABLES(fill->sink, check_order, i, snapshot->position, err);
        }
        ok = ok && list_parts(load, jobs > 1 ? context->options->ranges : 1, err);
    }
    ok = ok && run_workers(load, snapshot, jobs, err);
    snapshot->close(snapshot);
    return ok;
}

static bool takes(const struct fill *fill, size_t member)
{
    const struct checkpoint *checkpoint = &fill->context->checkpoint;
    return !checkpoint_is_loaded(checkpoint, member) && !fill->context->load_choices[member].is_in_ranges;
}

static enum outcome load_tables(const struct fill *fill, const bool *taken, struct error *err)
{
    struct snapshot_load load = {0};
    load_begin(&load.load, fill, taken);
    bool ok = list_tables(&load, taken, err);
    do {
        ok = ok && load_from_snapshot(&load, err);
    } while (ok && load.next_part < load.part_count);
    return outcome_of(load_end(&load.load, ok, err));
}

const struct fill_strategy snapshot_strategy = {takes, load_tables};
