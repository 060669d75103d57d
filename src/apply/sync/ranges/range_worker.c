#include "apply/sync/ranges/range_worker.h"

#include "apply/sync/load_method.h"
#include "apply/sync/ranges/load_pause.h"
#include "base/fail_point.h"

#define STEP_TIME SECOND
/* Where the target has one writer at a time, a background load takes short steps, so that the set can write. */
#define SHARED_STEP_TIME (100 * MILLISECOND)
#define SHARED_STEP_PAUSE (20 * MILLISECOND)

enum {
    FIRST_STEP_ROW_BYTES = 64 << 10, /* the row size that the first step assumes */
    SHORT_STEP_BYTES = 256 << 10,    /* a step this small is not slow for its rows, so the next is no smaller */
    MOST_GROWTH = 32,
    LARGEST_DENSE_SPAN = 4 /* key values for each row */
};

struct range_worker {
    struct load_worker worker;
    struct range_load *load;
    struct range_reader *reader;
    struct range_table *table;
    struct pending_range *step; /* NULL if the table only has to be finished */
    int64_t rows;               /* that the step has read */
};

static bool shares_target(const struct range_load *load)
{
    return context_is_background(load->load.fill->context) && !load->load.fill->sink->loads_in_parallel;
}

/* One worker's commit and search for a key overlap with another's copying. Under a rate limit that gains nothing. */
static size_t most_workers_for_a_table(const struct apply_options *options)
{
    return options->load_rate == 0 ? options->jobs : options->ranges;
}

static bool has_integer_key(const struct key_range *range, const struct value *key)
{
    return range->table->key_count == 1 && key != NULL && key->tag == VALUE_INTEGER;
}

static bool keys_are_equal(const struct key_range *range, const struct value *a, const struct value *b)
{
    bool are_equal = a != NULL && b != NULL;
    for (size_t i = 0; are_equal && i < range->table->key_count; i++) {
        are_equal = value_compare(&a[i], &b[i]) == 0;
    }
    return are_equal;
}

/* Sets *end to the last key of a step at the start of the range, or to NULL if the step is all of the range. */
static bool find_step_end(struct range_worker *worker, const struct key_range *range, struct arena *arena,
                          const struct value **end, struct error *err)
{
    struct range_table *table = worker->table;
    struct key_range searched = *range;
    int64_t first_rows = load_method_step_bytes(worker->load->load.fill->context) / FIRST_STEP_ROW_BYTES;
    int64_t rows = table->step_rows = table->step_rows != 0 ? table->step_rows : first_rows;
    struct value skipped = value_integer(0);
    if (table->is_dense && has_integer_key(range, range->after) &&
        !__builtin_add_overflow(range->after->integer, rows - 1, &skipped.integer)) {
        searched.after = &skipped;
    }
    if (!worker->reader->find_key(worker->reader, &searched, searched.after == &skipped ? 0 : rows - 1, arena, end,
                                  err)) {
        return false;
    }
    *end = keys_are_equal(range, *end, range->after) || keys_are_equal(range, *end, range->until) ? NULL : *end;
    return true;
}

/* Sizes the next steps by this step's rows and duration. */
static void learn_from_step(struct range_worker *worker, const struct key_range *step, int64_t duration)
{
    const struct range_load *load = worker->load;
    struct range_table *table = worker->table;
    int64_t rate = load->load.progress.rate_limit / (int64_t)load->worker_count;
    double rows = (double)worker->worker.rows_read;
    double share = (double)duration / (double)(shares_target(load) ? SHARED_STEP_TIME : STEP_TIME);
    if (share > 1 && worker->worker.bytes_read < SHORT_STEP_BYTES) {
        share = (double)worker->worker.bytes_read / SHORT_STEP_BYTES;
    }
    if (rate > 0 && (double)worker->worker.bytes_read / (double)rate > share) {
        share = (double)worker->worker.bytes_read / (double)rate;
    }
    bool is_bounded = has_integer_key(step, step->after) && has_integer_key(step, step->until);
    double span = is_bounded ? (double)step->until->integer - (double)step->after->integer : 0;
    table->is_dense = is_bounded && span <= rows * LARGEST_DENSE_SPAN;
    /* A predicate may leave few of a step's rows, and a resumed load may begin with a short step. */
    double planned = (double)table->step_rows;
    double read =
        projection_has_sql(&load->load.fill->context->table_map.projections[table->load.member]) ? planned : rows;
    double fitting = share * MOST_GROWTH > 1 ? read / share : read * MOST_GROWTH;
    if (fitting > planned || share > 1) {
        table->step_rows = fitting > INT32_MAX ? INT32_MAX : fitting > 1 ? (int64_t)fitting : 1;
    }
}

static struct pending_range *first_unclaimed(const struct range_table *table)
{
    struct pending_range *pending = table->ranges.first;
    while (pending != NULL && pending->is_claimed) {
        pending = pending->next;
    }
    return pending;
}

/* Leaves worker->table NULL if the other workers have all that is left. */
static bool claim_step(struct range_worker *worker, struct error *err)
{
    struct range_load *load = worker->load;
    size_t most_workers = most_workers_for_a_table(load->load.fill->context->options);
    worker->table = NULL;
    load->is_pausing |= load_pause_is_due(load);
    for (struct range_table *table = load->tables; worker->table == NULL && table < load->tables + load->count;
         table++) {
        worker->step = first_unclaimed(table);
        if (table->ranges.first == NULL ? !table->is_finishing
                                        : worker->step != NULL && !load->is_pausing && table->workers < most_workers) {
            worker->table = table;
        }
    }
    if (worker->table == NULL) {
        return true;
    }
    if (worker->step == NULL) {
        return worker->table->is_finishing = true;
    }
    const struct value *end = NULL;
    worker->step->is_claimed = true;
    worker->table->workers++;
    bool ok =
        worker->table->load.is_one_comparison || find_step_end(worker, &worker->step->range, &load->arena, &end, err);
    if (ok && end != NULL) {
        range_list_split(worker->step, end, &load->arena);
    }
    return ok;
}

static bool read_in_steps(struct range_worker *worker, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct key_range rest = worker->step->range;
    bool ok = true;
    worker->rows = 0;
    do {
        struct key_range step = rest;
        ok = find_step_end(worker, &rest, &arena, &step.until, err);
        int64_t started = clock_steady();
        ok = ok && load_worker_read(&worker->worker, 0, &step, err);
        worker->rows += worker->worker.rows_read;
        learn_from_step(worker, &step, clock_steady() - started);
        ok = ok && load_progress_await_rate(&worker->load->load.progress, err);
        rest.after = step.until;
    } while (ok && rest.after != NULL);
    worker->worker.reads_again = true;
    return ok;
}

static bool read_step(struct range_worker *worker, struct error *err)
{
    bool ok = load_worker_read(&worker->worker, 0, &worker->step->range, err);
    worker->rows = worker->worker.rows_read;
    return ok;
}

static bool read_for_comparison(struct row_source *source, const struct compared_table *compared, struct row_sink *sink,
                                struct error *err)
{
    (void)compared;
    struct range_worker *worker = (struct range_worker *)load_worker_of(source);
    worker->worker.comparison = sink;
    return (worker->table->load.is_one_comparison ? read_in_steps : read_step)(worker, err);
}

/* If a restore of the source began during the load, the load must not delete the target's rows. */
static bool require_same_source(struct range_load *load, size_t member, struct error *err)
{
    const struct context *context = load->load.fill->context;
    const struct watermark_scope scope = context_watermark_scope(context);
    int64_t created_at = context->load_choices[member].extent.created_at;
    struct table_extent present = {0};
    pthread_mutex_lock(&load->load.lock);
    bool ok =
        watermark_check(&scope, err) && (created_at == 0 || load_method_measure(context, member, 0, &present, err));
    pthread_mutex_unlock(&load->load.lock);
    return ok &&
           (present.created_at == created_at || error_set(err, ERROR_RESTART, "the table was replaced or rebuilt"));
}

static bool write_step(struct range_worker *worker, struct error *err)
{
    struct sink_load *output = worker->worker.output;
    struct table_load *table = &worker->table->load;
    worker->worker.table = table;
    worker->worker.comparison = NULL;
    worker->worker.reads_again = false;
    if (table->compared != NULL) {
        struct key_range at_target = worker->step->range;
        at_target.condition = worker->table->stale.at_target.condition;
        if (table->fills_key && !worker->table->key_fits_target) {
            at_target = (struct key_range){.condition = "1 = 0"};
        }
        return output->compare(output, table, 1, &worker->worker.source, &at_target, err) &&
               require_same_source(worker->load, table->member, err) && output->write_differences(output, err);
    }
    bool ok = output->flush(output, output->begin(output, table, 1, err) && read_step(worker, err), err);
    worker->worker.tally.inserted += worker->rows;
    return ok;
}

/*
 * The lock is held until the commit ends, so the stored list always leaves out exactly the committed ranges. The rows
 * are newer than the watermark, which is therefore raised.
 */
static bool commit_step(struct range_worker *worker, int64_t started, struct error *err)
{
    struct range_load *load = worker->load;
    struct range_table *table = worker->table;
    struct sink_load *output = worker->worker.output;
    struct arena arena = {0};
    range_list_remove(&table->ranges, worker->step);
    table->ranges.rows += worker->rows;
    table->ranges.written = table->load.written;
    table->workers--;
    table->has_begun = true;
    struct range_list left = table->ranges;
    /* The next attempt compares the ranges. */
    if (left.fills_key && left.first == NULL) {
        left = range_list_start(worker->step->range.table, left.identity, true, &arena);
        left.written = table->ranges.written;
        table->is_finishing = true;
    }
    bool ok = output->commit_range(output, range_list_encode(&left, &arena), err);
    load->is_in_doubt = !ok;
    load->load.fill->context->made_progress |= ok;
    learn_from_step(worker, &worker->step->range, clock_steady() - started);
    arena_free(&arena);
    const struct watermark_scope scope = context_watermark_scope(load->load.fill->context);
    return ok && watermark_raise(&scope, err);
}

/* Nobody may be reading the log, and a partition that came and went unnoticed would leave its rows in the copy. */
static bool note_partitions(const struct range_worker *worker, struct error *err)
{
    const struct context *context = worker->load->load.fill->context;
    const struct source_driver *source = context->db.source->driver->source;
    const struct source_table read = {.table = context->table_map.projections[worker->table->load.member].source};
    return source->log_pending_changes == NULL ||
           source->log_pending_changes(context->db.source, worker->load->load.request.log, &read, 1, err);
}

static bool take_step(struct range_worker *worker, struct error *err)
{
    struct range_load *load = worker->load;
    int64_t started = clock_steady();
    if (!write_step(worker, err)) {
        return false;
    }
    pthread_mutex_lock(&load->load.lock);
    bool ok = load->is_in_doubt || (note_partitions(worker, err) && commit_step(worker, started, err));
    bool has_committed = !load->is_in_doubt;
    pthread_mutex_unlock(&load->load.lock);
    /* The worker whose commit failed reports the error. This worker's transaction ends with its connection. */
    if (!ok || !has_committed) {
        return ok;
    }
    fail_point("load.after_range");
    return load_progress_await_rate(&load->load.progress, err) &&
           (!shares_target(load) || task_sleep(SHARED_STEP_PAUSE, err));
}

static bool delete_rows_without_key(const struct range_worker *worker, struct error *err)
{
    const struct fill *fill = worker->load->load.fill;
    const struct table_load *table = &worker->table->load;
    SCOPED(arena_free) struct arena arena = {0};
    return table->compared == NULL || table->compared->as_keyed == NULL ||
           SINK_TABLES(fill->sink, empty_range, table->member,
                       (&(struct key_range){
                           .condition = arena_format(&arena, "NOT (%s)", worker->table->stale.at_target.condition)}),
                       err);
}

static bool finish_table(struct range_worker *worker, struct error *err)
{
    struct range_load *load = worker->load;
    const struct context *context = load->load.fill->context;
    struct table_load *table = &worker->table->load;
    table->rows = worker->table->ranges.rows;
    table->is_behind = sequence_before(table->start, context->checkpoint.position.sequence);
    pthread_mutex_lock(&load->load.lock);
    bool ok =
        delete_rows_without_key(worker, err) && context_mark_present(context, table->start, &table->overlap_until, err);
    pthread_mutex_unlock(&load->load.lock);
    if (!ok || !worker->worker.output->complete(worker->worker.output, table, err)) {
        return false;
    }
    load_worker_note_loaded(&worker->worker, table);
    return true;
}

static bool take_steps(struct load_worker *base, struct error *err)
{
    struct range_worker *worker = (struct range_worker *)base;
    struct range_load *load = worker->load;
    struct db *source = load->load.fill->context->db.source;
    if (!source->driver->source->open_range_reader(source, &worker->reader, err)) {
        return false;
    }
    base->snapshot = &worker->reader->snapshot;
    bool ok = true;
    do {
        pthread_mutex_lock(&load->load.lock);
        worker->table = NULL;
        ok = load->is_in_doubt || claim_step(worker, err);
        pthread_mutex_unlock(&load->load.lock);
        ok = ok && (worker->table == NULL || (worker->step != NULL ? take_step : finish_table)(worker, err));
    } while (ok && worker->table != NULL);
    base->snapshot->close(base->snapshot);
    return ok || error_wrap(err, "loading table %s",
                            load->load.fill->context->table_map.mappings[worker->table->load.member].source->label);
}

bool range_workers_run(struct range_load *load, struct error *err)
{
    const struct fill *fill = load->load.fill;
    const struct apply_options *options = fill->context->options;
    size_t jobs = fill->sink->loads_in_parallel ? options->jobs : 1;
    size_t useful = load->count * most_workers_for_a_table(options);
    load->worker_count = jobs < useful ? jobs : useful;
    struct load_worker **workers = ARENA_NEW(&load->arena, struct load_worker *, load->worker_count);
    for (size_t i = 0; i < load->worker_count; i++) {
        struct range_worker *worker = ARENA_NEW(&load->arena, struct range_worker, 1);
        *worker = (struct range_worker){{.source = {read_for_comparison}, &load->load, take_steps}, .load = load};
        workers[i] = &worker->worker;
    }
    return load_run_workers(&load->load, workers, load->worker_count, err);
}
