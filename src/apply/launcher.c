/* Starts a worker for each active set, so that none holds up another, and notices sets being switched on or off. */
#include "apply/launcher.h"

#include "apply/fanout/fanout.h"
#include "apply/worker.h"
#include "base/log.h"

#define POLL_INTERVAL SECOND
#define FAILURE_PAUSE MINUTE
/* An idle set's heartbeat dates from the last check of its tables, so it is written a little early. */
#define IDLE_HEARTBEAT_INTERVAL (SET_HEARTBEAT_INTERVAL - SECOND)
#define SPARES_KEPT (15 * SECOND)

struct launched_set {
    struct worker worker; /* comes first */
    struct fanout_set fanout;
    bool is_active;
    bool is_queued; /* it is pooled, and may have a turn when it is due */
    bool has_ended;
    bool has_failed;
    bool is_logged; /* the failure was logged */
    int64_t ended_at;
    struct error error;
};

struct launcher {
    const struct apply_options *options;
    struct db *control;
    struct arena arena;
    struct job **jobs; /* each is a launched_set */
    size_t count;
    struct fanout fanout;
    bool has_read;
    bool has_attended; /* this Apply, or an earlier one that died, has set `attended` */
    int64_t next_heartbeat;
    int64_t next_reading;
    int64_t last_turn;
    struct embedded_capture *captures[2]; /* at the source and at a replica; or NULL */
    int wakeup;
};

static struct launched_set *set_at(const struct launcher *launcher, size_t place)
{
    return (struct launched_set *)launcher->jobs[place];
}

static struct launched_set *find_or_add(struct launcher *launcher, const char *name)
{
    for (size_t i = 0; i < launcher->count; i++) {
        if (text_equal(set_at(launcher, i)->worker.name, name)) {
            return set_at(launcher, i);
        }
    }
    struct launched_set *launched = ARENA_NEW(&launcher->arena, struct launched_set, 1);
    launched->worker = (struct worker){.job.policy.name = arena_format(&launcher->arena, "set %s", name),
                                       .name = arena_text(&launcher->arena, name),
                                       .source_capture = launcher->captures[0],
                                       .replica_capture = launcher->captures[1],
                                       .turn.fanout = &launcher->fanout};
    *ARENA_PUSH(&launcher->arena, launcher->jobs, launcher->count) = &launched->worker.job;
    return launched;
}

static void start(struct launcher *launcher, struct launched_set *launched, bool is_pooled)
{
    struct worker *worker = &launched->worker;
    worker->job.is_pooled = is_pooled;
    worker->options = is_pooled ? &launcher->fanout.options : launcher->options;
    worker->longest_idle = fanout_longest_idle(launcher->count);
    launched->fanout.digest_at_turn = launched->fanout.digest;
    launched->has_failed = false;
    worker_start(worker, launcher->wakeup);
}

/* Tells whether a worker has ended that was not just taking a turn. */
static bool reap(struct launched_set *launched)
{
    struct job *job = &launched->worker.job;
    if (!job_has_ended(job)) {
        return false;
    }
    bool had_turn = job->has_turn;
    launched->has_failed = !worker_join(&launched->worker, &launched->error);
    launched->ended_at = clock_steady();
    launched->has_ended = true;
    launched->is_logged = false;
    launched->is_queued &= job->is_idle;
    return !had_turn;
}

/* A set that failed is tried again after a pause, or as soon as someone has switched it. */
static void start_or_queue(struct launcher *launcher, struct launched_set *launched, const struct set *set)
{
    bool was_switched = set->status != STATUS_FAILED || !set->has_synchpoint;
    bool waits =
        launched->has_failed && clock_steady() < launched->ended_at + (was_switched ? POLL_INTERVAL : FAILURE_PAUSE);
    if (launched->worker.job.task != NULL || waits || (launched->has_ended && launcher->options->once)) {
        return;
    }
    launched->is_queued = launched->fanout.is_pooled;
    if (!launched->is_queued) {
        start(launcher, launched, false);
    }
}

static bool find_idle_heartbeat(const struct launched_set *launched, struct idle_heartbeat *heartbeat)
{
    const struct job *job = &launched->worker.job;
    return launched->is_queued && job->task == NULL && !job->is_failing && job->due_since == 0 && job->is_idle &&
           fanout_turn_find_heartbeat(&launched->worker.turn, heartbeat);
}

/* An idle set has no thread to write its heartbeat. Sets that read the same tables share a statement. */
static const char *idle_heartbeats_sql(const struct launcher *launcher, const struct set *sets,
                                       struct launched_set *const *launched, size_t count, struct arena *arena)
{
    struct sql sql = {.db = launcher->control};
    struct idle_heartbeat *beats = ARENA_NEW(arena, struct idle_heartbeat, count);
    bool *is_pending = ARENA_NEW(arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        is_pending[i] = set_is_continuous(&sets[i]) && find_idle_heartbeat(launched[i], &beats[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_pending[i]) {
            continue;
        }
        sql_add(&sql, "UPDATE %C SET heartbeat = %W, heartbeat_delay = %l WHERE apply_qual = %S AND set_name IN (",
                "ibmsnap_subs_set", beats[i].time, beats[i].delay, launcher->options->qualifier);
        for (size_t j = i; j < count; j++) {
            if (is_pending[j] && beats[j].time == beats[i].time) {
                sql_add(&sql, "%,%S", j - i, sets[j].name);
                is_pending[j] = false;
            }
        }
        sql_add(&sql, ");");
    }
    return sql_finish(&sql, arena);
}

static bool mark_attended(struct launcher *launcher, const struct set *sets, struct launched_set *const *launched,
                          size_t count, struct arena *arena, struct error *err)
{
    struct db *control = launcher->control;
    bool are_attended = true;
    for (size_t i = 0; i < count; i++) {
        are_attended &= sets[i].is_attended;
    }
    const char *heartbeats =
        clock_steady() >= launcher->next_heartbeat ? idle_heartbeats_sql(launcher, sets, launched, count, arena) : "";
    launcher->next_heartbeat =
        heartbeats[0] != '\0' ? clock_steady() + IDLE_HEARTBEAT_INTERVAL : launcher->next_heartbeat;
    launcher->has_attended |= count > 0;
    return (are_attended || db_run(control, err, "UPDATE %C SET attended = 1 WHERE apply_qual = %S", "ibmsnap_subs_set",
                                   launcher->options->qualifier)) &&
           (heartbeats[0] == '\0' || db_run(control, err, "%R", heartbeats));
}

/* On a clean shutdown, clears `attended`, so that `status` can detect a crash, and ends idle sets' running status. */
static void mark_unattended(struct launcher *launcher)
{
    struct error ignored;
    task_begin_grace();
    (void)!db_run(launcher->control, &ignored,
                  "UPDATE %C SET attended = 0, status = CASE WHEN status <> %d THEN status WHEN sleep_minutes > 0"
                  " THEN %d ELSE %d END WHERE apply_qual = %S",
                  "ibmsnap_subs_set", STATUS_RUNNING, STATUS_MORE, STATUS_DONE, launcher->options->qualifier);
    task_end_grace();
}

/* Workers stop by themselves when their sets are deactivated or dropped. */
static bool read_sets(struct launcher *launcher, struct error *err)
{
    struct arena arena = {0};
    struct set *sets = NULL;
    size_t count = 0;
    bool ok = sets_read(launcher->control, launcher->options->qualifier, NULL, &arena, &sets, &count, err);
    struct launched_set **launched = ARENA_NEW(&arena, struct launched_set *, count);
    struct fanout_set **known = ARENA_NEW(&arena, struct fanout_set *, count);
    for (size_t i = 0; ok && i < count; i++) {
        launched[i] = find_or_add(launcher, sets[i].name);
        known[i] = &launched[i]->fanout;
    }
    ok = ok && fanout_survey(&launcher->fanout, launcher->control, sets, known, count, err) &&
         (launcher->options->once || mark_attended(launcher, sets, launched, count, &arena, err));
    for (size_t i = 0; ok && i < launcher->count; i++) {
        set_at(launcher, i)->is_active = false;
    }
    for (size_t i = 0; ok && i < count; i++) {
        launcher->has_attended |= sets[i].is_attended;
        launched[i]->is_active = sets[i].activate != SET_INACTIVE;
        launched[i]->has_failed &= launched[i]->is_active || launcher->options->once;
        if (launched[i]->is_active) {
            start_or_queue(launcher, launched[i], &sets[i]);
        }
    }
    for (size_t i = 0; ok && i < launcher->count; i++) {
        set_at(launcher, i)->is_queued &= set_at(launcher, i)->is_active;
    }
    arena_free(&arena);
    launcher->next_reading = clock_steady() + POLL_INTERVAL;
    /* A control server in a file can be kept busy for long by one of our own loads. */
    return ok || (launcher->has_read && err->cause == CAUSE_LOCK_TIMEOUT);
}

static bool needs_turn(const struct launched_set *launched)
{
    const struct worker *worker = &launched->worker;
    bool is_stale = !worker->job.is_backing_off && fanout_turn_is_stale(&worker->turn);
    return is_stale || job_is_due(&worker->job) || launched->fanout.digest != launched->fanout.digest_at_turn ||
           clock_steady() > worker->job.started_at + worker->longest_idle;
}

static void give_turns(struct launcher *launcher)
{
    for (size_t i = 0; i < launcher->count; i++) {
        struct job *job = launcher->jobs[i];
        if (!set_at(launcher, i)->is_queued) {
            job->due_since = 0;
        } else if (job->task == NULL && needs_turn(set_at(launcher, i)) && job->due_since == 0) {
            job->due_since = clock_steady();
        }
    }
    for (struct job *job; (job = scheduler_next_turn(launcher->jobs, launcher->count)) != NULL;) {
        start(launcher, (struct launched_set *)job, true);
        launcher->last_turn = clock_steady();
    }
    if (launcher->last_turn != 0 && clock_steady() > launcher->last_turn + SPARES_KEPT) {
        db_close_pool();
        launcher->last_turn = 0;
    }
}

static bool dispatch(struct launcher *launcher, struct error *err)
{
    bool must_read = clock_steady() >= launcher->next_reading;
    for (size_t i = 0; i < launcher->count; i++) {
        if (reap(set_at(launcher, i))) {
            must_read = true;
            launcher->fanout.surveys = (struct throttle){0};
        }
    }
    if (must_read && !read_sets(launcher, err)) {
        return false;
    }
    launcher->has_read = true;
    give_turns(launcher);
    return true;
}

/* Whether nothing is left to wait for. The last failure becomes the result, and all others are logged. */
static bool sets_have_ended(struct launcher *launcher, bool *ok, struct error *err)
{
    struct launched_set *last_failed = NULL;
    bool is_running = false;
    bool is_healthy = false;
    for (size_t i = 0; i < launcher->count; i++) {
        struct launched_set *launched = set_at(launcher, i);
        is_running |= launched->worker.job.task != NULL;
        is_healthy |= launched->is_active && !launched->has_failed;
        last_failed = launched->has_failed ? launched : last_failed;
    }
    bool is_over = !is_running && (launcher->options->once || (last_failed != NULL && !is_healthy));
    for (size_t i = 0; i < launcher->count; i++) {
        struct launched_set *launched = set_at(launcher, i);
        if (launched->has_failed && !launched->is_logged &&
            (is_over ? launched != last_failed : !launcher->options->once)) {
            log_error(&launched->error);
            launched->is_logged = true;
        }
    }
    if (is_over && last_failed != NULL) {
        *ok = false;
        *err = last_failed->error;
        err->kind = ERROR_STOP;
    }
    return is_over;
}

static bool check_captures(const struct launcher *launcher, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(launcher->captures); i++) {
        if (launcher->captures[i] != NULL && embedded_capture_has_failed(launcher->captures[i])) {
            return error_set(err, ERROR_STOP, "Capture stopped");
        }
    }
    return true;
}

static void stop_workers(struct launcher *launcher)
{
    struct error ignored;
    for (size_t i = 0; i < launcher->count; i++) {
        if (launcher->jobs[i]->task != NULL) {
            task_cancel(launcher->jobs[i]->task);
        }
    }
    for (size_t i = 0; i < launcher->count; i++) {
        (void)(launcher->jobs[i]->task == NULL || worker_join(&set_at(launcher, i)->worker, &ignored));
        set_at(launcher, i)->is_queued = false;
    }
}

/* Lasts as long as the connection that holds the qualifier's lock, without which no set may run. */
static bool launch(void *argument, struct error *err)
{
    struct launcher *launcher = argument;
    const struct apply_options *options = launcher->options;
    launcher->has_attended = false;
    bool ok = launcher->control != NULL ||
              (db_open(options->url, DEFAULT_CONTROL_SCHEMA, DB_DATA, DB_EXISTING, &launcher->control, err) &&
               qualifier_lock(launcher->control, options->qualifier, err));
    launcher->next_reading = 0;
    while (ok && (ok = dispatch(launcher, err)) && !sets_have_ended(launcher, &ok, err)) {
        int64_t wait = launcher->next_reading - clock_steady();
        ok = task_await_wakeup(launcher->wakeup, wait > 0 ? wait : 0, err) && check_captures(launcher, err);
    }
    stop_workers(launcher);
    if (launcher->control != NULL && launcher->has_attended && (ok || err->kind != ERROR_RETRY)) {
        mark_unattended(launcher);
    }
    db_close(launcher->control);
    launcher->control = NULL;
    return ok;
}

bool apply_run(const struct apply_options *options, struct db *control, struct error *err)
{
    struct launcher launcher = {.options = options, .control = control, .wakeup = wakeup_open()};
    const struct capture_options *const captures[] = {options->capture, options->replica_capture};
    for (size_t i = 0; i < COUNT_OF(captures); i++) {
        launcher.captures[i] = captures[i] != NULL ? embedded_capture_start(captures[i], launcher.wakeup) : NULL;
    }
    fanout_init(&launcher.fanout, options, launcher.wakeup);
    bool ok = retry_run(launch, &launcher, "Apply", !options->once, err);
    for (size_t i = 0; i < COUNT_OF(captures); i++) {
        ok = captures[i] != NULL ? embedded_capture_finish(launcher.captures[i], ok, err) : ok;
    }
    for (size_t i = 0; i < launcher.count; i++) {
        free(set_at(&launcher, i)->worker.turn.tables);
    }
    fanout_free(&launcher.fanout);
    wakeup_close(launcher.wakeup);
    arena_free(&launcher.arena);
    return ok;
}
