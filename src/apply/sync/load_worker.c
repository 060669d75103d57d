#include "apply/sync/load_worker.h"

#include "base/fail_point.h"
#include "base/log.h"
#include "capture/staging/filtered_snapshot.h"

enum {
    COUNTING_BYTES = 32 * 1024
};

static void count_rows(struct load_worker *worker)
{
    struct member_progress *member = &worker->load->members[worker->table->member];
    int64_t new_rows = worker->reads_again ? 0 : worker->uncounted_rows;
    member->is_refresh = worker->comparison != NULL;
    member->rows += new_rows;
    worker->rows_read += worker->uncounted_rows;
    worker->bytes_read += worker->uncounted_bytes;
    load_progress_add(&worker->load->progress, new_rows, worker->uncounted_bytes);
    worker->uncounted_rows = worker->uncounted_bytes = 0;
}

/* The wait for the load's rate comes while the sink has yielded, so that other writers can use that time. */
static bool pace(struct load_worker *worker, struct error *err)
{
    struct sink_load *output = worker->output;
    bool has_yielded = false;
    count_rows(worker);
    if (worker->table->is_in_ranges) {
        return task_check(err);
    }
    return (worker->comparison != NULL || output->yield == NULL || output->yield(output, &has_yielded, err)) &&
           load_progress_await_rate(&worker->load->progress, err) && (!has_yielded || output->resume(output, err));
}

static bool take_row(struct row_sink *rows, const struct value *row, struct error *err)
{
    struct load_worker *worker = (struct load_worker *)rows;
    struct sink_load *output = worker->output;
    for (size_t i = 0; i < worker->width; i++) {
        worker->uncounted_bytes += value_has_bytes(&row[i]) ? row[i].length + 1 : sizeof(int64_t);
    }
    worker->uncounted_rows++;
    return (worker->uncounted_bytes < COUNTING_BYTES || pace(worker, err)) &&
           (worker->comparison != NULL ? worker->comparison->take(worker->comparison, row, err)
                                       : output->add(output, worker->table->member, CHANGE_INSERT, row, err));
}

static struct source_table source_table_of(const struct context *context, size_t member)
{
    return context->table_map.source_tables[context->table_map.source_table_of[member]];
}

/* Under a limit on the rate, the source would keep a table's lock while its rows wait. */
void load_worker_expect(struct load_worker *worker, const struct table_load *tables, size_t count, struct arena *arena)
{
    const struct context *context = worker->load->fill->context;
    struct source_table *expected = ARENA_NEW(arena, struct source_table, count);
    bool can_expect = worker->snapshot->expect != NULL && context->options->load_rate == 0;
    for (size_t i = 0; i < count; i++) {
        worker->load->members[tables[i].member].is_bundled = true;
        expected[i] = source_table_of(context, tables[i].member);
        can_expect &= expected[i].filter == NULL && !expected[i].table->untransactional &&
                      context->members[tables[i].member].complete;
    }
    if (can_expect) {
        worker->snapshot->expect(worker->snapshot, expected, count);
    }
}

bool load_worker_read(struct load_worker *worker, size_t part, const struct key_range *range, struct error *err)
{
    const struct context *context = worker->load->fill->context;
    const struct table_load *table = worker->table;
    const struct projection *projection = &context->table_map.projections[table->member];
    struct source_table wanted = source_table_of(context, table->member);
    const struct source_table *requested = worker->load->request.source_tables;
    struct snapshot *snapshot = worker->snapshot;
    while (requested->table != projection->source) {
        requested++;
    }
    struct source_table stored = *requested;
    stored.range = wanted.range = range;
    wanted.encoding = worker->comparison != NULL ? table->compared->mapping.encoding : wanted.encoding;
    worker->rows.take = take_row;
    worker->width = projection->rows->column_count;
    worker->rows_read = worker->bytes_read = 0;
    bool ok = wanted.filter != NULL ? filtered_snapshot_read(context->db.source, snapshot, &stored, &wanted,
                                                             context->options->memory, &worker->rows, err)
                                    : snapshot->read(snapshot, &wanted, part, table->part_count, &worker->rows, err);
    count_rows(worker);
    return ok && (range != NULL || load_progress_await_rate(&worker->load->progress, err));
}

void load_worker_note_loaded(struct load_worker *worker, const struct table_load *table)
{
    struct load *load = worker->load;
    struct context *context = load->fill->context;
    const struct table_event event = table_load_event(table, &load->snapshot);
    const char *label = context->table_map.mappings[table->member].target->label;
    fail_point("load.after_table");
    checkpoint_note(&context->checkpoint, table->member, &event);
    load->progress.tables_done++;
    load->members[table->member].is_done = true;
    if (table->compared != NULL) {
        log_info("refreshed %s: %s row%s compared, %s written", label, text_of_count(table->rows).text,
                 text_plural(table->rows), text_of_count(table->written).text);
    } else {
        log_info("loaded %s: %s row%s", label, text_of_count(table->rows).text, text_plural(table->rows));
    }
}

static bool run_worker(void *argument, struct error *err)
{
    struct load_worker *worker = argument;
    struct sink *sink = worker->load->fill->sink;
    if (!sink->operations->open_load(sink, &worker->load->snapshot, &worker->output, err)) {
        return false;
    }
    bool ok = worker->work(worker, err);
    worker->output->close(worker->output, &worker->tally);
    return ok;
}

/* Skips a table that is in a bundle or was done between two reports, so that thousands of small ones cost nothing. */
static void report_member(struct load *load, size_t member)
{
    struct member_progress *progress = &load->members[member];
    int64_t expected = load->fill->context->table_map.projections[member].source->estimated_rows;
    bool is_done = progress->is_done;
    int64_t rows = progress->rows;
    if (progress->is_bundled ||
        (is_done ? progress->reported_rows == 0 || progress->is_reported_done : rows == progress->reported_rows)) {
        return;
    }
    int percent = is_done ? 100 : expected <= 0 ? -1 : rows < expected ? (int)(100 * rows / expected) : 99;
    report_member_progress(load->fill->reporter, member, rows, percent, progress->is_refresh);
    progress->reported_rows = rows;
    progress->is_reported_done = is_done;
}

static void report(struct load *load)
{
    load_progress_show(&load->progress);
    if (clock_steady() > load->reported_at + SECOND && clock_steady() > load->progress.started + SECOND &&
        pthread_mutex_trylock(&load->lock) == 0) {
        report_load_progress(load->fill->reporter, load->progress.earlier_rows + load->progress.rows,
                             (int)(100 * load_progress_fraction(&load->progress)));
        for (size_t i = 0; i < load->fill->context->table_map.count; i++) {
            report_member(load, i);
        }
        pthread_mutex_unlock(&load->lock);
        load->reported_at = clock_steady();
    }
}

static bool await_workers(struct load *load, struct load_worker *const *workers, size_t count, int wakeup,
                          struct error *err)
{
    for (size_t running = count; running > 0;) {
        if (!task_await_wakeup(wakeup, 100 * MILLISECOND, err)) {
            return false;
        }
        report(load);
        for (size_t i = 0; i < count; i++) {
            struct task *task = workers[i]->task;
            if (task != NULL && task_is_done(task)) {
                workers[i]->task = NULL;
                running--;
                if (!task_join(task, err)) {
                    return false;
                }
            }
        }
    }
    return true;
}

/* All are cancelled before any is joined, since one may be waiting for the lock that another holds. */
bool load_run_workers(struct load *load, struct load_worker *const *workers, size_t count, struct error *err)
{
    int wakeup = wakeup_open();
    load->progress.started = load->progress.started != 0 ? load->progress.started : clock_steady();
    for (size_t i = 0; i < count; i++) {
        workers[i]->task = task_start(run_worker, workers[i], wakeup);
    }
    bool ok = await_workers(load, workers, count, wakeup, err);
    for (size_t i = 0; i < count; i++) {
        if (workers[i]->task != NULL) {
            task_cancel(workers[i]->task);
        }
    }
    for (size_t i = 0; i < count; i++) {
        task_abandon(workers[i]->task);
        tally_add(&load->tally, &workers[i]->tally);
    }
    wakeup_close(wakeup);
    return ok;
}

void load_begin(struct load *load, const struct fill *fill, const bool *taken)
{
    struct context *context = fill->context;
    *load = (struct load){fill, clock_utc(), .progress.rate_limit = context->options->load_rate,
                          .snapshot.intent = context->checkpoint.intent, .lock = PTHREAD_MUTEX_INITIALIZER};
    load->members = ARENA_NEW(&context->arena, struct member_progress, context->table_map.count);
    load->snapshot.transaction.commit_time = load->started;
    for (size_t i = 0; i < context->table_map.count; i++) {
        load->progress.table_count += taken[i];
    }
    log_info("set %s: loading %d table%s", context->set->name, (int)load->progress.table_count,
             text_plural(load->progress.table_count));
}

bool load_end(struct load *load, bool ok, struct error *err)
{
    const struct fill *fill = load->fill;
    int64_t rows = load->progress.rows;
    load_progress_hide();
    pthread_mutex_destroy(&load->lock);
    if (ok && load_is_complete(load)) {
        report_end_of_progress(fill->reporter);
        log_info("set %s: loaded %s row%s in %s", fill->context->set->name, text_of_count(rows).text, text_plural(rows),
                 text_of_duration(clock_utc() - load->started).text);
    }
    return ok && report_load(fill->reporter, &load->tally, load->started, err);
}
