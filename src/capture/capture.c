/* Runs a worker for each route that needs one, so that an unreachable broker holds up no other route. */
#include "capture/capture.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/task.h"
#include "capture/source_log.h"
#include "capture/staging/prune.h"
#include "capture/worker.h"
#include "catalog/queues.h"

#define FAILURE_PAUSE MINUTE

struct runner {
    struct capture_options options;
    struct task *task;
    bool is_wanted;
    bool has_ended;
    bool has_failed;
    bool is_logged;
    int64_t ended_at;
    struct error error;
};

struct supervisor {
    const struct capture_options *options;
    struct arena arena;
    struct db *db;
    struct runner **runners;
    size_t count;
    int wakeup;
    bool is_first_round;
};

static bool run_worker(void *argument, struct error *err)
{
    return capture_worker_run(argument, err);
}

static void require_runner(struct supervisor *supervisor, const char *route)
{
    for (size_t i = 0; i < supervisor->count; i++) {
        if (text_equal(supervisor->runners[i]->options.route, route)) {
            supervisor->runners[i]->is_wanted = true;
            return;
        }
    }
    struct runner *runner = ARENA_NEW(&supervisor->arena, struct runner, 1);
    *runner = (struct runner){.options = *supervisor->options, .is_wanted = true};
    runner->options.route = arena_text(&supervisor->arena, route);
    runner->options.cold &= supervisor->is_first_round;
    *ARENA_PUSH(&supervisor->arena, supervisor->runners, supervisor->count) = runner;
}

/* A source that has only queues gets no worker for CD tables. */
static bool find_routes(struct supervisor *supervisor, struct error *err)
{
    const struct capture_options *options = supervisor->options;
    SCOPED(arena_free) struct arena arena = {0};
    struct result routes;
    bool ok = (supervisor->db != NULL ||
               db_open(options->url, options->schema, DB_CAPTURE, DB_DEFERRED, &supervisor->db, err)) &&
              (!options->cold || !supervisor->is_first_round ||
               db_run(supervisor->db, err, "UPDATE %C SET source_url = NULL", "spillway_queue")) &&
              db_query(supervisor->db, &arena, &routes, err,
                       "SELECT route FROM %C WHERE route NOT IN ('direct', 'polled')"
                       " UNION SELECT 'staged' FROM %C WHERE commitseq IS NOT NULL",
                       "ibmsnap_pruncntl", "ibmsnap_restart");
    for (size_t i = 0; ok && i < supervisor->count; i++) {
        supervisor->runners[i]->is_wanted = !route_is_queue(supervisor->runners[i]->options.route);
    }
    for (size_t i = 0; ok && i < routes.row_count; i++) {
        if (route_is_valid(result_text(&routes, i, 0), &arena)) {
            require_runner(supervisor, result_text(&routes, i, 0));
        }
    }
    if (ok && supervisor->count == 0) {
        require_runner(supervisor, ROUTE_STAGED);
    }
    if (!ok) {
        db_close(supervisor->db);
        supervisor->db = NULL;
    }
    return ok;
}

static void reap_or_start(struct supervisor *supervisor, struct runner *runner)
{
    if (runner->task != NULL && !runner->is_wanted) {
        task_abandon(runner->task);
        runner->task = NULL;
    }
    if (runner->task != NULL && task_is_done(runner->task)) {
        runner->has_failed = !task_join(runner->task, &runner->error);
        runner->has_ended = true;
        runner->ended_at = clock_steady();
        runner->task = NULL;
    }
    /* A running worker writes to its options, so they may not be read. */
    if (runner->task != NULL || !runner->is_wanted) {
        return;
    }
    int64_t pause = runner->options.found_another ? SECOND : FAILURE_PAUSE;
    if (!runner->has_ended || (!runner->options.once && clock_steady() > runner->ended_at + pause)) {
        runner->has_failed = runner->is_logged = false;
        runner->task = task_start(run_worker, &runner->options, supervisor->wakeup);
    }
}

/* Whether all workers have ended. A route that another Capture serves counts as a failure only if every route is. */
static bool workers_have_ended(struct supervisor *supervisor, bool *ok, struct error *err)
{
    struct runner *worst = NULL;
    bool is_running = false;
    bool has_served = false;
    for (size_t i = 0; i < supervisor->count; i++) {
        struct runner *runner = supervisor->runners[i];
        is_running |= runner->task != NULL;
        has_served |= !runner->has_failed;
        worst = runner->has_failed && (worst == NULL || !runner->options.found_another) ? runner : worst;
    }
    bool has_ended = !is_running && (supervisor->options->once || worst != NULL);
    for (size_t i = 0; i < supervisor->count; i++) {
        struct runner *runner = supervisor->runners[i];
        if (runner->has_failed && !runner->options.found_another && !runner->is_logged &&
            (has_ended ? runner != worst : !runner->options.once)) {
            log_error(&runner->error);
            runner->is_logged = true;
        }
    }
    if (has_ended && worst != NULL && !(worst->options.found_another && has_served)) {
        *err = worst->error;
        *ok = false;
    }
    return has_ended;
}

bool capture_run(struct capture_options *options, struct error *err)
{
    if (options->route != NULL) {
        return capture_worker_run(options, err);
    }
    struct supervisor supervisor = {.options = options, .wakeup = wakeup_open(), .is_first_round = true};
    struct error ignored;
    bool ok = find_routes(&supervisor, err);
    supervisor.is_first_round = false;
    while (ok) {
        for (size_t i = 0; i < supervisor.count; i++) {
            reap_or_start(&supervisor, supervisor.runners[i]);
        }
        if (workers_have_ended(&supervisor, &ok, err)) {
            break;
        }
        ok = task_await_wakeup(supervisor.wakeup, SECOND, err);
        /* Errors are ignored, since the workers report an unreachable source. */
        (void)(ok && !options->once && find_routes(&supervisor, &ignored));
    }
    for (size_t i = 0; i < supervisor.count; i++) {
        task_abandon(supervisor.runners[i]->task);
    }
    db_close(supervisor.db);
    wakeup_close(supervisor.wakeup);
    arena_free(&supervisor.arena);
    return ok;
}

bool capture_mark_present(struct capture_options *options, struct db *data, struct db *capture, struct error *err)
{
    struct restart_point restart;
    return restart_point_read(capture, options->route, &restart, err) &&
           (sequence_is_zero(restart.position.sequence) ||
            data->driver->source->mark_present(data, sequence_epoch(restart.position.sequence), &options->present,
                                               err));
}

bool capture_is_running(struct db *capture, const char *route, bool *running, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct capture_settings settings;
    bool ok = capture->driver->locks->is_locked(capture, route_lock_name(route, &arena), running, err) &&
              capture_settings_read(capture, &settings, err);
    *running = ok && *running && !settings.suspended;
    return ok;
}

bool capture_prune_if_idle(const struct capture_options *options, struct error *err)
{
    SCOPED(db_close_at) struct db *capture = NULL;
    bool taken = false;
    return db_open(options->url, options->schema, DB_CAPTURE, DB_DEFERRED, &capture, err) &&
           db_lock(capture, STAGING_LOCK, 100 * MILLISECOND, &taken, err) &&
           (!taken || capture_prune(capture, true, err));
}
