/*
 * Full refresh. Each table commits with its cut, the snapshot's place in the log, so a load that is killed keeps the
 * tables that it had finished, and the stream later skips exactly what each of them already has.
 */
#include <stdatomic.h>

#include "apply/load_progress.h"
#include "apply/run.h"
#include "apply/shape.h"
#include "apply/unfit.h"
#include "base/clock.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "base/task.h"
#include "capture/derived_load.h"

#define OWN_TURN (100 * MILLISECOND)
#define OTHERS_TURN (20 * MILLISECOND)

enum {
    SMALLEST_PART = 32 << 20,
    COUNTING_BYTES = 32 * 1024
};

struct table_load {
    size_t member;
    int64_t bytes;
    bool keeps_rows;
    bool follows_history; /* it has some, and so is told that all its rows come again */
    size_t part_count;
    atomic_size_t parts_left;
    atomic_int_fast64_t rows;
};

struct piece {
    struct table_load *table; /* NULL for all the linked tables together */
    size_t part;
};

struct load {
    struct run *run;
    struct table_load *tables; /* the linked ones come last */
    size_t count;
    size_t linked_count;
    struct piece *pieces;
    size_t piece_count;
    atomic_size_t next_piece;
    struct load_progress progress;
    struct snapshot_request request;
    struct transaction snapshot; /* its cut and its time */
    int64_t reported_at;         /* or 0 */
    atomic_int_fast64_t intent;
    int64_t replaced;
};

struct worker {
    struct row_sink sink;
    struct load *load;
    struct snapshot *snapshot;
    struct task *task;
    struct db *db;
    struct target *target;
    struct net *nets;
    /* The table that is being read. Its rows go to the loader, or else into its net. */
    struct table_load *table;
    struct loader *loader;
    struct arena rows;
    int64_t turn_ends;
    int64_t uncounted_rows;
    int64_t uncounted_bytes;
    int64_t replaced;
};

static const struct mapping *mapping_of(const struct load *load, const struct table_load *table)
{
    return &load->run->binding.mappings[table->member];
}

static bool write_nets(struct worker *worker, enum write_mode mode, struct error *err)
{
    int64_t reworked = 0;
    bool ok = worker->target->write(worker->target, worker->nets, mode, &reworked, err);
    memset(worker->nets, 0, worker->load->run->binding.count * sizeof *worker->nets);
    arena_free(&worker->rows);
    return ok;
}

static bool count_rows(struct worker *worker, struct error *err)
{
    int64_t rows = worker->uncounted_rows;
    int64_t bytes = worker->uncounted_bytes;
    worker->uncounted_rows = 0;
    worker->uncounted_bytes = 0;
    worker->table->rows += rows;
    return load_progress_add(&worker->load->progress, rows, bytes, err);
}

static bool write_row(struct worker *worker, enum operation operation, const struct value *row, struct error *err)
{
    struct load *load = worker->load;
    const struct run *run = load->run;
    size_t member = worker->table->member;
    const struct mapping *mapping = mapping_of(load, worker->table);
    if (worker->loader != NULL && worker->rows.used > COUNTING_BYTES) {
        arena_free(&worker->rows);
    }
    if (run->binding.outlines[member].is_shaped) {
        struct stamp stamp = {&load->snapshot, run->members[member].type->is_ccd ? ++load->intent : 0, operation};
        row = shape_row(worker->db, &run->binding, member, row, NULL, &stamp, &worker->rows);
    }
    if (run->set.replace_unfit) {
        row = unfit_replace(worker->db->driver->target, mapping, row, &worker->rows, &worker->replaced);
    }
    if (worker->loader != NULL) {
        return worker->loader->sink.take(&worker->loader->sink, row, err);
    }
    row_list_add(&worker->nets[member].inserted, row_copy(row, mapping->source->column_count, &worker->rows),
                 &worker->rows);
    return worker->rows.used < run->job->options->memory / 4 || write_nets(worker, WRITE_PARTIAL, err);
}

/* Fails if a successor has taken the table over, which it does before it empties it. */
static bool check_entitlement(struct worker *worker, const struct table_load *table, bool finished, struct error *err)
{
    const struct run *run = worker->load->run;
    const struct member *member = &run->members[table->member];
    int64_t loader = 0;
    int64_t intent = worker->load->intent;
    const char *which = sql_format(worker->db, &worker->rows, "set_id = %S AND %R", run->set.id,
                                   member_condition(worker->db, member, &worker->rows));
    return (!member->type->is_ccd ||
            db_run(worker->db, err, "UPDATE %C SET intentseq = %l WHERE set_id = %S AND intentseq < %l",
                   "spillway_position", intent, run->set.id, intent)) &&
           db_number(worker->db, &loader, err,
                     "UPDATE %C SET filled = %d, cut = %P%R WHERE %R; SELECT loader FROM %C WHERE %R",
                     "spillway_member", table->rows > 0, finished ? &worker->load->snapshot.sequence : NULL,
                     finished ? sql_format(worker->db, &worker->rows,
                                           ", loaded_at = %P, defined_at = coalesce(defined_at, %P), after_load = "
                                           "NULL, by_hand = 0, gap = 0",
                                           &worker->load->snapshot.sequence, &worker->load->snapshot.sequence)
                              : "",
                     which, "spillway_member", which) &&
           (loader == run->loader || error_set(err, ERROR_RESTART, "another process has taken over the load"));
}

/* Where one connection writes at a time, a load beside other members commits often, so that those get their turns. */
static bool make_way(struct worker *worker, struct error *err)
{
    struct db *db = worker->db;
    if (worker->load->run->job->serves == NULL || db->driver->dialect.concurrent_writers || worker->table->keeps_rows ||
        clock_steady() < worker->turn_ends) {
        return count_rows(worker, err);
    }
    struct loader *loader = worker->loader;
    worker->loader = NULL;
    bool ok =
        db_end(db, loader->finish(loader, true, err) && check_entitlement(worker, worker->table, false, err), err) &&
        count_rows(worker, err) && task_sleep(OTHERS_TURN, err) && db_begin(db, DB_WRITE, err) &&
        db->driver->open_loader(db, mapping_of(worker->load, worker->table), &worker->loader, err);
    worker->turn_ends = clock_steady() + OWN_TURN;
    return ok;
}

static bool take_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct worker *worker = (struct worker *)sink;
    size_t width = worker->load->run->binding.outlines[worker->table->member].rows->column_count;
    for (size_t i = 0; i < width; i++) {
        worker->uncounted_bytes += value_has_bytes(&row[i]) ? row[i].length + 1 : sizeof(int64_t);
    }
    worker->uncounted_rows++;
    return (worker->uncounted_bytes < COUNTING_BYTES || make_way(worker, err)) &&
           write_row(worker, CHANGE_INSERT, row, err);
}

static bool read_part(struct worker *worker, struct table_load *table, size_t part, struct error *err)
{
    const struct run *run = worker->load->run;
    const struct tap *tap = &run->binding.taps[run->binding.tap_of[table->member]];
    const struct tap *stored = worker->load->request.taps;
    while (stored->table != run->binding.outlines[table->member].source) {
        stored++;
    }
    worker->table = table;
    return !run->members[table->member].complete ||
           ((!table->follows_history || write_row(worker, CHANGE_TRUNCATE, NULL, err)) &&
            (tap->derivation != NULL
                 ? derived_load(run->source, worker->snapshot, stored, tap, run->job->options->memory, &worker->sink,
                                err)
                 : worker->snapshot->read(worker->snapshot, tap, part, table->part_count, &worker->sink, err)) &&
            count_rows(worker, err));
}

/* Where they commit by themselves, the indexes may have been built by a predecessor that was then killed. */
static bool finish_table(struct worker *worker, const struct table_load *table, struct error *err)
{
    const char *after_load = worker->load->run->standings[table->member].after_load;
    fail_point("load.before_finish");
    return (after_load == NULL || db_run(worker->db, err, "%R", after_load) ||
            (worker->db->driver->dialect.definitions_commit && error_has_code(err, "42P07"))) &&
           check_entitlement(worker, table, true, err);
}

static void announce(struct load *load, const struct table_load *table)
{
    fail_point("load.after_table");
    load->run->cuts[table->member] = load->snapshot.sequence;
    load->progress.tables_done++;
    log_info("loaded %s: %s row%s", mapping_of(load, table)->target->label, text_of_count(table->rows).text,
             text_plural(table->rows));
}

/* Capture must not take the load of a replica for its users' work. */
static bool begin_rows(struct worker *worker, struct error *err)
{
    const struct run *run = worker->load->run;
    struct db *db = worker->db;
    db->claimant = run_is_two_way(run) ? run->set.id : NULL;
    return db_begin(db, DB_WRITE, err) && (db->claimant == NULL || db->driver->source->claim(db, err));
}

static bool clear(struct worker *worker, const struct table_load *table, struct error *err)
{
    worker->nets[table->member].cleared = !table->keeps_rows;
    return write_nets(worker, WRITE_STEP, err);
}

static bool copy_part(struct worker *worker, struct table_load *table, size_t part, struct error *err)
{
    if (!worker->db->driver->open_loader(worker->db, mapping_of(worker->load, table), &worker->loader, err)) {
        return false;
    }
    worker->turn_ends = clock_steady() + OWN_TURN;
    bool ok = read_part(worker, table, part, err);
    ok = worker->loader != NULL && worker->loader->finish(worker->loader, ok, err);
    worker->loader = NULL;
    return ok;
}

/* A table in one part is replaced in one transaction. One in several was emptied beforehand. */
static bool load_part(struct worker *worker, struct table_load *table, size_t part, struct error *err)
{
    struct db *db = worker->db;
    bool is_new = worker->load->run->standings[table->member].after_load != NULL;
    bool whole = table->part_count == 1 && !(is_new && db->driver->dialect.definitions_commit);
    bool ok = begin_rows(worker, err) && (table->part_count > 1 || clear(worker, table, err)) &&
              copy_part(worker, table, part, err) &&
              (whole ? finish_table(worker, table, err) : check_entitlement(worker, table, false, err));
    ok = db_end(db, ok, err);
    if (ok && --table->parts_left == 0) {
        ok = whole || db_end(db, db_begin(db, DB_WRITE, err) && finish_table(worker, table, err), err);
        if (ok) {
            announce(worker->load, table);
        }
    }
    return ok || error_wrap(err, "loading table %s", mapping_of(worker->load, table)->source->label);
}

static bool load_linked(struct worker *worker, struct error *err)
{
    struct load *load = worker->load;
    struct table_load *first = load->tables + load->count - load->linked_count;
    struct table_load *end = load->tables + load->count;
    bool ok = begin_rows(worker, err);
    for (struct table_load *table = first; ok && table < end; table++) {
        worker->nets[table->member].cleared = !table->keeps_rows;
        ok = read_part(worker, table, 0, err);
    }
    ok = ok && write_nets(worker, WRITE_NET, err);
    for (struct table_load *table = first; ok && table < end; table++) {
        ok = finish_table(worker, table, err);
    }
    ok = db_end(worker->db, ok, err);
    for (struct table_load *table = first; ok && table < end; table++) {
        announce(load, table);
    }
    return ok || error_wrap(err, "loading the tables that foreign keys tie together");
}

static bool work(void *argument, struct error *err)
{
    struct worker *worker = argument;
    struct load *load = worker->load;
    const struct run *run = load->run;
    bool ok = db_open_again(run->target, DB_DATA, &worker->db, err) &&
              worker->db->driver->target->open(worker->db, run->binding.mappings, run->binding.count,
                                               run->set.fire_triggers, &worker->target, err);
    for (size_t next; ok && (next = load->next_piece++) < load->piece_count;) {
        const struct piece *piece = &load->pieces[next];
        ok = piece->table != NULL ? load_part(worker, piece->table, piece->part, err) : load_linked(worker, err);
    }
    if (worker->target != NULL) {
        worker->target->close(worker->target);
    }
    arena_free(&worker->rows);
    db_close(worker->db);
    return ok;
}

static int compare_sizes(const void *a, const void *b)
{
    const struct table_load *left = a;
    const struct table_load *right = b;
    return left->bytes != right->bytes ? (left->bytes > right->bytes) - (left->bytes < right->bytes)
                                       : (left->member > right->member) - (left->member < right->member);
}

/* Small tables go first, so that a load that is cut short has finished as many as it could. */
static bool list_tables(struct load *load, const struct target *target, struct error *err)
{
    struct run *run = load->run;
    load->tables = ARENA_NEW(&run->arena, struct table_load, run->binding.count);
    for (size_t i = 0; i < run->binding.count; i++) {
        const struct table *source = run->binding.outlines[i].source;
        if (run_is_loaded(run, i)) {
            continue;
        }
        struct table_load *table = &load->tables[load->count++];
        load->linked_count += target->is_linked(target, i);
        *table = (struct table_load){.member = i,
                                     .bytes = target->is_linked(target, i) ? INT64_MAX : source->estimated_bytes,
                                     .keeps_rows =
                                         !member_can_reload(&run->members[i]) && run->standings[i].after_load == NULL};
        load->progress.expected_rows += source->estimated_rows;
        load->progress.expected_bytes += source->estimated_bytes;
        if (table->keeps_rows &&
            !db_has_rows(run->target, run->binding.mappings[i].target, &table->follows_history, err)) {
            return false;
        }
    }
    qsort(load->tables, load->count, sizeof *load->tables, compare_sizes);
    return true;
}

/* A snapshot has each table in one encoding, which is that of the members that take its rows as they are. */
bool load_open_snapshot(struct run *run, size_t shares, struct snapshot_request *request, struct snapshot **snapshot,
                        struct error *err)
{
    const struct binding *binding = &run->binding;
    struct tap *taps = ARENA_NEW(&run->arena, struct tap, binding->tap_count);
    size_t count = 0;
    for (int derived = 0; derived < 2; derived++) {
        for (size_t i = 0; i < binding->count; i++) {
            if (!run_is_loaded(run, i) && outline_has_sql(&binding->outlines[i]) == derived &&
                cd_table_add_tap(run->source, binding->outlines[i].source, taps, count)) {
                taps[count] = derived ? taps[count] : binding->taps[binding->tap_of[i]];
                count++;
            }
        }
    }
    *request = (struct snapshot_request){set_log_name(&run->set, &run->arena), taps, count,
                                         sequence_epoch(run->position.sequence), shares};
    return run->source->driver->source->open_snapshot(run->source, request, snapshot, err);
}

/* Only a table that has never held its rows is split, since its parts become visible one by one. */
static bool cut_pieces(struct load *load, struct target *target, size_t ranges, struct error *err)
{
    struct run *run = load->run;
    struct worker own = {.load = load,
                         .db = run->target,
                         .target = target,
                         .nets = ARENA_NEW(&run->arena, struct net, run->binding.count)};
    for (size_t i = 0; i < load->count; i++) {
        struct table_load *table = &load->tables[i];
        bool linked = i >= load->count - load->linked_count;
        bool is_whole = linked || run->standings[table->member].after_load == NULL ||
                        outline_has_sql(&run->binding.outlines[table->member]);
        size_t most_parts = is_whole ? 1 : (size_t)table->bytes / SMALLEST_PART;
        table->part_count = most_parts < 1 ? 1 : most_parts < ranges ? most_parts : ranges;
        table->parts_left = table->part_count;
        if (table->part_count > 1 && !db_end(own.db, db_begin(own.db, DB_WRITE, err) && clear(&own, table, err), err)) {
            return false;
        }
        for (size_t part = 0; !linked && part < table->part_count; part++) {
            *ARENA_PUSH(&run->arena, load->pieces, load->piece_count) = (struct piece){table, part};
        }
    }
    if (load->linked_count > 0) {
        *ARENA_PUSH(&run->arena, load->pieces, load->piece_count) = (struct piece){0};
    }
    return true;
}

static bool await_workers(struct load *load, struct worker *workers, size_t count, int bell, struct error *err)
{
    for (size_t running = count; running > 0;) {
        if (!task_await_bell(bell, 100 * MILLISECOND, err)) {
            return false;
        }
        load_progress_show(&load->progress);
        if (clock_steady() > load->reported_at + SECOND && clock_steady() > load->progress.started + SECOND) {
            report_load_progress(load->run, load->progress.rows, (int)(100 * load_progress_fraction(&load->progress)));
            load->reported_at = clock_steady();
        }
        for (struct worker *worker = workers; worker < workers + count; worker++) {
            struct task *task = worker->task;
            if (task != NULL && task_is_done(task)) {
                worker->task = NULL;
                running--;
                if (!task_join(task, err)) {
                    return false;
                }
            }
        }
    }
    return true;
}

static bool run_workers(struct load *load, struct snapshot *snapshot, size_t count, struct error *err)
{
    struct run *run = load->run;
    struct worker *workers = ARENA_NEW(&run->arena, struct worker, count);
    int bell = bell_open();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        workers[i] = (struct worker){.sink = {.take = take_row},
                                     .load = load,
                                     .snapshot = i == 0 ? snapshot : NULL,
                                     .nets = ARENA_NEW(&run->arena, struct net, run->binding.count)};
        ok = i == 0 || snapshot->share(snapshot, &workers[i].snapshot, err);
    }
    for (size_t i = 0; ok && i < count; i++) {
        workers[i].task = task_start(work, &workers[i], bell);
    }
    ok = ok && await_workers(load, workers, count, bell, err);
    for (size_t i = 0; i < count; i++) {
        task_abandon(workers[i].task);
        load->replaced += workers[i].replaced;
        if (i > 0 && workers[i].snapshot != NULL) {
            workers[i].snapshot->close(workers[i].snapshot);
        }
    }
    load_progress_hide();
    if (load->reported_at != 0) {
        report_load_progress(run, -1, 0);
    }
    bell_close(bell);
    return ok;
}

bool load_members(struct run *run, struct target *target, struct error *err)
{
    struct load load = {.run = run, .progress.rate_limit = run->job->options->load_rate, .intent = run->intent};
    struct snapshot *snapshot = NULL;
    int64_t started = clock_utc();
    if (!list_tables(&load, target, err)) {
        return false;
    }
    load.progress.table_count = (int64_t)load.count;
    log_info("set %s: loading %zu table%s", run->set.name, load.count, text_plural((int64_t)load.count));
    size_t jobs = run->target->driver->dialect.concurrent_writers && !run_is_two_way(run) ? run->job->options->jobs : 1;
    if (!load_open_snapshot(run, jobs - 1, &load.request, &snapshot, err)) {
        return false;
    }
    load.snapshot = (struct transaction){.sequence = snapshot->cut, .commit_time = started};
    load.progress.started = clock_steady();
    jobs = snapshot->share != NULL ? jobs : 1;
    bool ok = true;
    for (const struct table_load *table = load.tables; ok && table < load.tables + load.count; table++) {
        ok = !table->follows_history || state_check_order(run, table->member, snapshot->cut, err);
    }
    ok = ok && cut_pieces(&load, target, jobs > 1 ? run->job->options->ranges : 1, err) &&
         run_workers(&load, snapshot, jobs < load.piece_count ? jobs : load.piece_count, err);
    snapshot->close(snapshot);
    if (ok) {
        log_info("set %s: loaded %s row%s in %s", run->set.name, text_of_count(load.progress.rows).text,
                 text_plural(load.progress.rows), text_of_duration(clock_utc() - started).text);
    }
    return ok &&
           report_load(run, &(struct tally){.inserted = load.progress.rows, .replaced = load.replaced}, started, err);
}
