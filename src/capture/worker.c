/* Takes a route's lock, reads its log, and retries after errors. */
#include "capture/worker.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/retry.h"
#include "capture/attempt.h"
#include "capture/follow_ddl.h"
#include "capture/staging/prune.h"

#define SHORTEST_PRUNE_INTERVAL (200 * MILLISECOND)
#define READER_POLL (250 * MILLISECOND)

/* State that lasts from one attempt to the next. */
struct worker {
    struct error lost_log; /* the failure that calls for a cold start, if any */
    struct capture_options *options;
    const struct destination *destination;
    struct db *db; /* DB_CAPTURE; holds the lock */
    struct task *pruner;
    bool announced;
    bool has_readers;
    int64_t change_count;
};

static bool prune_for_ever(void *argument, struct error *err)
{
    const struct capture_options *options = argument;
    struct db *db = NULL;
    struct capture_settings settings;
    bool ok = db_open(options->url, options->schema, DB_CAPTURE, DB_DEFERRED, &db, err);
    /* The settings are read often, so that a shorter interval takes effect at once. */
    for (int64_t last = clock_steady(), rounds = 0; ok;) {
        ok = capture_settings_read(db, &settings, err) &&
             task_sleep(settings.prune_interval < SECOND ? SHORTEST_PRUNE_INTERVAL : SECOND, err);
        if (ok && (settings.prune_now || clock_steady() >= last + settings.prune_interval)) {
            ok =
                db_require_primary(db, false, err) && capture_prune(db, rounds++ % 360 == 0 || settings.prune_now, err);
            last = clock_steady();
        }
    }
    db_close(db);
    /* A CD table that was dropped concurrently, or a bad setting, must not end pruning for good. */
    err->kind = err->kind == ERROR_CANCELLED ? ERROR_CANCELLED : ERROR_RETRY;
    return false;
}

static bool run_pruner(void *argument, struct error *err)
{
    return retry_run(prune_for_ever, argument, "Capture", true, err);
}

static bool take_lock(struct worker *worker, struct arena *arena, struct error *err)
{
    struct capture_options *options = worker->options;
    bool taken = false;
    if (!db_open(options->url, options->schema, DB_CAPTURE, DB_DEFERRED, &worker->db, err) ||
        !db_require_primary(worker->db, options->once, err) ||
        !db_lock(worker->db, route_lock_name(options->route, arena), options->lock_timeout, &taken, err)) {
        return false;
    }
    options->found_another = !taken;
    if (!taken) {
        error_set(err, ERROR_STOP, "another Capture is already running for %s", worker->db->label);
        return error_hint(err, "one Capture serves all staged and queued sets: leave it running, or stop it first");
    }
    worker->pruner = options->once || route_is_queue(options->route) ? NULL : task_start(run_pruner, options, -1);
    return true;
}

static bool await_resumption(struct worker *worker, struct capture_settings *settings, struct error *err)
{
    if (!capture_settings_read(worker->db, settings, err)) {
        return false;
    }
    if (!settings->suspended) {
        return true;
    }
    if (worker->options->once) {
        return capture_fail_suspended(worker->db, err);
    }
    log_notice("Capture is suspended; the source keeps its log until `spillway resume %s`",
               source_arguments(worker->db).text);
    bool ok = capture_trace(worker->db, "SUSPEND", "capturing is suspended", err);
    while (ok && settings->suspended) {
        ok = task_sleep(SECOND / 2, err) && capture_settings_read(worker->db, settings, err);
    }
    worker->announced = false;
    return ok && capture_trace(worker->db, "RESUME", "capturing goes on", err);
}

/* Starting the log takes a lock, and so a connection of its own. */
static bool find_restart_point(struct capture_attempt *attempt, const char *cold_cause, struct error *err)
{
    const char *route = attempt->options->route;
    struct restart_point *restart = &attempt->restart;
    if (cold_cause == NULL && !restart_point_read(attempt->db, route, restart, err)) {
        return false;
    }
    return sequence_is_zero(restart->position.sequence)
               ? capture_start_log(attempt->data, route, cold_cause, restart, err)
               : capture_check_log(attempt->data, route, restart, err);
}

static bool prepare(struct worker *worker, struct capture_attempt *attempt, struct error *err)
{
    struct capture_options *options = worker->options;
    const char *log = route_log_name(options->route, options->schema, &attempt->arena);
    const char *cold_cause =
        capture_needs_cold_start(&worker->lost_log) ? worker->lost_log.message : "--cold was given";
    int64_t digest = 0;
    attempt->db = worker->db;
    attempt->data = db_is_apart(worker->db) ? NULL : worker->db;
    if (!await_resumption(worker, &attempt->settings, err) ||
        (attempt->data == NULL && !db_open_again(attempt->db, DB_DATA, &attempt->data, err))) {
        return false;
    }
    db_remember(attempt->data, true);
    if (!db_number(attempt->db, &digest, err, "SELECT sum(generation + revision) FROM %C", "ibmsnap_register") ||
        !db_describe_source(attempt->data, true, &attempt->arena, &attempt->schema, err) ||
        !source_log_guard_writes(attempt->data, err) || !source_log_watch(attempt->data, log, NULL, 0, err) ||
        !find_restart_point(attempt, options->cold ? cold_cause : NULL, err)) {
        return false;
    }
    options->cold = false;
    /* A table that was registered after the schema was read would look like a dropped one. */
    int64_t digest_now = 0;
    return db_number(attempt->db, &digest_now, err, "SELECT sum(generation + revision) FROM %C", "ibmsnap_register") &&
           (digest == digest_now || error_set(err, ERROR_RESTART, "the registrations changed")) &&
           follow_ddl(attempt->data, attempt->db, &attempt->schema, err) &&
           capture_attempt_add_dropped_tables(attempt, err) && worker->destination->prepare(attempt, err) &&
           source_log_watch(attempt->data, log, attempt->source_tables, attempt->count, err);
}

static bool mark_end(struct db *db, struct log_request *request, struct error *err)
{
    const struct source_driver *source = db->driver->source;
    return (source->log_pending_changes == NULL ||
            source->log_pending_changes(db, request->name, request->source_tables, request->source_table_count, err)) &&
           source->mark_present(db, sequence_epoch(request->from.sequence), &request->until, err);
}

static bool follow_log(struct worker *worker, struct capture_attempt *attempt, struct error *err)
{
    const struct capture_options *options = worker->options;
    const struct source_driver *source = attempt->data->driver->source;
    struct log_request request = {.name = route_log_name(options->route, options->schema, &attempt->arena),
                                  .source_tables = attempt->source_tables,
                                  .source_table_count = attempt->count,
                                  .from = attempt->restart.position,
                                  .compare_interval = attempt->settings.compare_interval};
    struct reader *reader = NULL;
    attempt->started = clock_utc();
    db_remember(attempt->data, false);
    if ((options->once && !mark_end(attempt->data, &request, err)) ||
        !source->open_log(attempt->data, &request, &reader, err)) {
        return false;
    }
    if (!options->once && !options->quiet && !worker->announced) {
        bool is_queue = route_is_queue(options->route);
        log_info("capturing %zu table%s of %s%s%s", attempt->count, text_plural((int64_t)attempt->count),
                 attempt->db->label, is_queue ? " for " : "", is_queue ? options->route : "");
        worker->announced = true;
    }
    struct pump pump = {.reader = reader,
                        .source_tables = attempt->source_tables,
                        .source_table_count = attempt->count,
                        .memory = options->memory != 0 ? options->memory : (size_t)attempt->settings.memory,
                        .position = request.from,
                        .until = request.until};
    bool ok = worker->destination->deliver(attempt, &pump, err);
    reader->close(reader);
    return ok;
}

static void release_lock(struct worker *worker)
{
    task_abandon(worker->pruner);
    db_close(worker->db);
    worker->pruner = NULL;
    worker->db = NULL;
}

/* A queue's first set starts its log and its last set ends it, so a queue without readers retains no log. */
static bool find_readers(struct worker *worker, bool *has_readers, struct error *err)
{
    struct restart_point restart;
    *has_readers = !route_is_queue(worker->options->route);
    if (*has_readers || !restart_point_read(worker->db, worker->options->route, &restart, err)) {
        return *has_readers;
    }
    *has_readers = restart.history[0] != '\0';
    return true;
}

/* The lock is kept while only the broker is unreachable, so that no second Capture starts. */
static bool can_keep_lock(struct worker *worker, const struct error *failure)
{
    struct error ignored;
    return failure->kind == ERROR_RESTART ||
           (failure->kind == ERROR_RETRY && route_is_queue(worker->options->route) && worker->db != NULL &&
            worker->has_readers && db_run(worker->db, &ignored, "SELECT 1"));
}

/* A driver's hint names one set, but reloading a set does not move Capture past what it cannot read. */
static void fill_in_hint(const struct db *capture, struct error *err)
{
    char cold_start[sizeof err->hint];
    const struct hint_arguments source = source_arguments(capture);
    (void)snprintf(cold_start, sizeof cold_start, "all staged and queued sets with `spillway capture %.1024s --cold`",
                   source.text);
    error_fill_hint(err, "the set with `spillway set alter CONTROL SET --refresh`", cold_start);
    hint_fill_in(err, &(struct hint_names){.source = source.text});
}

static bool run_attempt(void *argument, struct error *err)
{
    struct worker *worker = argument;
    struct capture_attempt attempt = {.options = worker->options};
    bool ok = (worker->db != NULL ||
               (take_lock(worker, &attempt.arena, err) &&
                restart_point_set_attended(worker->db, worker->options->route, !worker->options->once, err))) &&
              find_readers(worker, &worker->has_readers, err) &&
              (!worker->has_readers || (prepare(worker, &attempt, err) && follow_log(worker, &attempt, err)));
    if (!ok && attempt.db != NULL) {
        fill_in_hint(attempt.db, err);
    }
    if (attempt.db != NULL && worker->destination->finish != NULL) {
        worker->destination->finish(&attempt, ok ? NULL : err);
    }
    if (!ok && capture_needs_cold_start(err)) {
        capture_warn_of_cold_start(worker->options->route, err);
        worker->lost_log = *err;
        worker->options->cold = true;
        err->kind = ERROR_RESTART;
    }
    worker->change_count += attempt.change_count;
    if (attempt.data != worker->db) {
        db_close(attempt.data);
    }
    arena_free(&attempt.arena);
    bool has_failed = !ok && (err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT) && attempt.db != NULL;
    if (has_failed || (!ok && err->kind == ERROR_CANCELLED && worker->db != NULL)) {
        struct error ignored;
        worker->db->driver->sql->rollback(worker->db);
        task_begin_grace();
        (void)!restart_point_set_attended(worker->db, worker->options->route, has_failed, &ignored);
        task_end_grace();
    }
    if (!ok && !can_keep_lock(worker, err)) {
        release_lock(worker);
    }
    return ok;
}

bool capture_worker_run(struct capture_options *options, struct error *err)
{
    bool is_queue = route_is_queue(options->route);
    struct worker worker = {.options = options, .destination = is_queue ? &queue_destination : &cd_destination};
    bool ok = retry_run(run_attempt, &worker, "Capture", !options->once, err);
    while (ok && !options->once) {
        release_lock(&worker);
        ok = task_sleep(READER_POLL, err) && retry_run(run_attempt, &worker, "Capture", true, err);
    }
    ok = ok && (is_queue || options->leave_unpruned || capture_prune(worker.db, true, err));
    if (ok && !options->quiet) {
        log_info("captured %s change%s%s%s", text_of_count(worker.change_count).text, text_plural(worker.change_count),
                 is_queue ? " for " : "", is_queue ? options->route : "");
    }
    release_lock(&worker);
    return ok;
}
