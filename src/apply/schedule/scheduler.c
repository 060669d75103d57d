#include "apply/schedule/scheduler.h"

/* A turn that takes longer than this lets another start, so that a hung target holds up no others. */
#define BRIEF_TURN SECOND
#define STUCK_TURN (30 * SECOND)

enum {
    MOST_BRIEF = 4,
    MOST_UNSTUCK = 16,
    MOST_FAILING = 4
};

static bool run_attempts(void *argument, struct error *err)
{
    struct job *job = argument;
    for (;;) {
        int64_t started = clock_steady();
        int64_t pause = 0;
        job->made_progress = job->is_backing_off = false;
        job->wake_at = 0;
        enum outcome outcome = job->attempt(job, err);
        bool has_failed = outcome == OUTCOME_FAILED;
        job->is_idle = outcome == OUTCOME_IDLE;
        if (outcome == OUTCOME_IDLE || outcome == OUTCOME_DONE) {
            job->retry = (struct retry){0};
            return true;
        }
        if (job->made_progress && (!has_failed || err->kind == ERROR_RESTART)) {
            job->retry = (struct retry){0};
            continue;
        }
        if (!retry_next(&job->retry, &job->policy, started, has_failed, &pause, err)) {
            return false;
        }
        if (job->is_pooled && job->policy.is_patient && has_failed && err->kind == ERROR_RETRY) {
            job->is_idle = job->is_backing_off = true;
            job->wake_at = clock_utc() + pause;
            return true;
        }
        if (!task_sleep(pause, err)) {
            return false;
        }
    }
}

void job_start(struct job *job, int wakeup)
{
    job->retry = job->is_idle ? job->retry : (struct retry){0};
    job->has_turn = job->is_pooled;
    job->started_at = clock_steady();
    job->due_since = 0;
    job->task = task_start(run_attempts, job, wakeup);
}

bool job_has_ended(const struct job *job)
{
    return job->task != NULL && task_is_done(job->task);
}

bool job_join(struct job *job, struct error *err)
{
    bool ok = task_join(job->task, err);
    job->task = NULL;
    job->has_turn = false;
    job->is_failing = !ok || job->is_backing_off;
    return ok;
}

bool job_is_due(const struct job *job)
{
    return !job->is_idle || (job->wake_at != 0 && clock_utc() >= job->wake_at);
}

/* Failing jobs have turns of their own, since each may wait long for its target. */
struct job *scheduler_next_turn(struct job *const *jobs, size_t count)
{
    int64_t now = clock_steady();
    size_t brief = 0;
    size_t unstuck = 0;
    size_t failing = 0;
    for (size_t i = 0; i < count; i++) {
        const struct job *job = jobs[i];
        failing += job->has_turn && job->is_failing && now < job->started_at + STUCK_TURN;
        brief += job->has_turn && !job->is_failing && now < job->started_at + BRIEF_TURN;
        unstuck += job->has_turn && !job->is_failing && now < job->started_at + STUCK_TURN;
    }
    struct job *next = NULL;
    for (size_t i = 0; i < count; i++) {
        struct job *job = jobs[i];
        bool has_room = job->is_failing ? failing < MOST_FAILING : brief < MOST_BRIEF && unstuck < MOST_UNSTUCK;
        next = job->due_since != 0 && has_room && (next == NULL || job->due_since < next->due_since) ? job : next;
    }
    return next;
}
