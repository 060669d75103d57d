#include "apply/worker.h"

#include "apply/core/lock_waits.h"
#include "apply/schedule/timing.h"
#include "apply/stream/stream.h"
#include "apply/sync/manual_load.h"
#include "apply/sync/stale_snapshot.h"
#include "apply/sync/table_sync.h"
#include "apply/two_way.h"
#include "base/log.h"

/* Leaves out the members that are being loaded by hand or in the background, wait for a lock, or have no source. */
static void choose_members(struct worker *worker, struct context *context)
{
    const struct definition *definition = &context->definition;
    struct background_tables *background = &worker->background.tables;
    if (background->digest != definition->digest) {
        buffer_free(&background->generations);
    }
    lock_waits_review(context);
    context->has_deferred_tables = background->generations.length > 0 || context->lock_waits->tables.count > 0;
    for (const struct member *member = definition->members; member < definition->members + definition->member_count;
         member++) {
        bool waits = member->state == MEMBER_WAITING && context->set->has_synchpoint;
        context->has_deferred_tables |= waits;
        if (!waits && !background_tables_include(background, member) &&
            !member_is_postponed(&context->lock_waits->tables, member) &&
            (member->state != MEMBER_DROPPED || context->set->on_ddl == DDL_STOP)) {
            context_add_member(context, member);
        }
        if (waits && worker->told_digest != definition->digest) {
            log_notice("set %s: table %s waits to be loaded by hand; say when it is with `spillway load done %s`",
                       context->set->name, member->target_name, context_set_arguments(context).text);
        }
    }
    worker->told_digest = definition->digest;
}

/* A set that has become poolable ends, and the launcher restarts it pooled. One that no longer is keeps its thread. */
static enum outcome settle_pooling(struct worker *worker, struct context *context)
{
    bool can_pool = fanout_can_pool(context);
    bool changes_over = can_pool && !worker->job.is_pooled && !context->once && worker->has_attempted;
    worker->job.is_pooled &= can_pool;
    worker->carryover.report.published.longest_idle = worker->job.is_pooled ? worker->longest_idle : 0;
    worker->turn.table_count = 0;
    return changes_over ? OUTCOME_DONE : OUTCOME_CONTINUE;
}

static bool has_work(const struct context *context)
{
    bool has_dropped_source = false;
    for (size_t i = 0; i < context->definition.member_count; i++) {
        has_dropped_source |= context->definition.members[i].state == MEMBER_DROPPED;
    }
    return context->table_map.count + context->definition.statements.count > 0 || has_dropped_source;
}

static enum outcome await_members(struct attempt *attempt, struct error *err)
{
    bool ok = !ccd_register_is_needed(&attempt->reporter.ccd_register) ||
              (attempt_connect(attempt, err) && report_ccd_tables(&attempt->reporter, err));
    attempt->carryover->report.has_announced = true;
    while (ok && !attempt->context.once) {
        ok = task_sleep(SECOND, err) && context_check_definition(&attempt->context, err);
    }
    return outcome_if(ok, OUTCOME_IDLE);
}

static enum outcome await_cycle(struct worker *worker, struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    /* The set may have been given a schedule since the cycle became due. */
    if (worker->was_continuous && !set_is_continuous(context->set) && context->cycle->is_due) {
        *context->cycle = (struct cycle){0};
    }
    worker->was_continuous = set_is_continuous(context->set);
    if (!context->set->has_synchpoint) {
        return attempt_connect(attempt, err) ? manual_load_accept_request(context, err) : OUTCOME_FAILED;
    }
    return has_work(context) ? timing_await_cycle(context, worker->job.is_pooled ? &worker->job.wake_at : NULL, err)
                             : await_members(attempt, err);
}

static enum outcome stream_or_refresh(struct set_stream stream, const struct fill *fill, struct error *err)
{
    SCOPED(stale_snapshot_close) struct stale_snapshot stale;
    if (!stale_snapshot_open(&stale, fill, err)) {
        return OUTCOME_FAILED;
    }
    stream.stop_at = stale.snapshot != NULL ? stale.snapshot->position : (struct sequence){0};
    enum outcome outcome = set_stream_run(&stream, err);
    return outcome == OUTCOME_CONTINUE && stale.snapshot != NULL
               ? outcome_if(stale_snapshot_write(&stale, err), OUTCOME_REBIND)
               : outcome;
}

static enum outcome load_or_stream(struct worker *worker, struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    const struct fill fill = attempt_fill(attempt);
    enum outcome outcome = background_tables_choose(&worker->background.tables, &fill, err);
    if (outcome != OUTCOME_CONTINUE || !attempt_subscribe(attempt, err)) {
        return outcome != OUTCOME_CONTINUE ? outcome : OUTCOME_FAILED;
    }
    if (context_is_two_way(context)) {
        return two_way_run(attempt, worker->replica_capture, err);
    }
    if (checkpoint_loads_are_due(&context->checkpoint)) {
        return table_sync_load(&fill, err);
    }
    const struct set_stream stream = {context, attempt->sink, &attempt->reporter,
                                      worker->job.is_pooled ? &worker->turn : NULL,
                                      .background = &worker->background.job};
    return background_load_start(&worker->background, context, err) ? stream_or_refresh(stream, &fill, err)
                                                                    : OUTCOME_FAILED;
}

/* A pooled continuous set wakes to write its trail, and its heartbeat if another set may be reading its target. */
static enum outcome end_turn(struct worker *worker, struct attempt *attempt, struct error *err)
{
    const struct report_history *history = &worker->carryover.report;
    int64_t *wake_at = &worker->job.wake_at;
    if (!report_progress(&attempt->reporter, STATUS_RUNNING, err)) {
        return OUTCOME_FAILED;
    }
    int64_t next_heartbeat = history->published.time + SET_HEARTBEAT_INTERVAL;
    *wake_at = tally_changes(&history->trail.tally) > 0 ? history->trail.since + TRAIL_INTERVAL : 0;
    if (history->published.target_is_source && (*wake_at == 0 || next_heartbeat < *wake_at)) {
        *wake_at = next_heartbeat > clock_utc() ? next_heartbeat : clock_utc() + SET_HEARTBEAT_INTERVAL;
    }
    return OUTCOME_IDLE;
}

static enum outcome run_cycle(struct worker *worker, struct attempt *attempt, struct error *err)
{
    const struct definition_key key = {worker->options->qualifier, worker->name, false};
    enum outcome outcome = attempt_open(attempt, &key, err);
    if (outcome == OUTCOME_CONTINUE) {
        choose_members(worker, &attempt->context);
        outcome = settle_pooling(worker, &attempt->context);
    }
    worker->has_attempted = true;
    outcome = outcome == OUTCOME_CONTINUE ? await_cycle(worker, attempt, err) : outcome;
    outcome = outcome == OUTCOME_CONTINUE ? attempt_prepare(attempt, err) : outcome;
    outcome = outcome == OUTCOME_CONTINUE ? load_or_stream(worker, attempt, err) : outcome;
    outcome = background_load_end(&worker->background, &attempt->context, outcome, err);
    attempt_close_sink(attempt, outcome, err);
    return outcome;
}

static enum outcome run_attempt(struct job *job, struct error *err)
{
    struct worker *worker = (struct worker *)job;
    struct attempt attempt = {&worker->carryover,
                              .context = {worker->options, worker->source_capture, .started_at = worker->started_at}};
    struct context *context = &attempt.context;
    enum outcome outcome = run_cycle(worker, &attempt, err);
    bool has_cycled = outcome == OUTCOME_CONTINUE;
    if (has_cycled) {
        outcome =
            job->is_pooled && !context->is_bounded ? end_turn(worker, &attempt, err) : attempt_end_cycle(&attempt, err);
    } else if (outcome == OUTCOME_IDLE && (context->once || !job->is_pooled)) {
        outcome = outcome_if(context->set->activate != SET_ONCE || report_cycle(&attempt.reporter, err), OUTCOME_DONE);
    }
    if (!has_cycled || outcome == OUTCOME_FAILED) {
        attempt_report_end(&attempt, outcome, err);
    }
    job->made_progress = context->made_progress;
    worker->turn.due_since = job->made_progress ? clock_steady() : worker->turn.due_since;
    fanout_turn_end(&worker->turn);
    attempt_close(&attempt, outcome);
    return outcome;
}

void worker_start(struct worker *worker, int wakeup)
{
    struct report_history *history = &worker->carryover.report;
    if (!worker->job.is_idle) {
        worker->started_at = clock_steady();
        history->applied = 0;
        history->has_announced = false;
    }
    worker->job.attempt = run_attempt;
    worker->job.policy.is_patient = !worker->options->once;
    worker->turn.due_since = worker->job.due_since;
    worker->has_attempted = false;
    worker->carryover.cycle = (struct cycle){0};
    job_start(&worker->job, wakeup);
}

bool worker_join(struct worker *worker, struct error *err)
{
    bool ok = job_join(&worker->job, err);
    int64_t applied = worker->carryover.report.applied;
    buffer_free(&worker->background.tables.generations);
    if (ok ? !worker->job.is_idle : err->kind == ERROR_CANCELLED) {
        log_info("set %s: applied %s change%s in %s", worker->name, text_of_count(applied).text, text_plural(applied),
                 text_of_duration(clock_steady() - worker->started_at).text);
    }
    return ok || error_wrap(err, "set %s stopped", worker->name);
}
