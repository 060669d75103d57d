/*
 * Runs Apply's jobs: sets, with both directions of a two-way set as one, and background loads. A job is a series of
 * attempts on a thread, and their outcomes say what comes next. Most jobs keep their thread. Pooled jobs, of which
 * there may be hundreds, give it back when they are idle, and take turns.
 */
#pragma once

#include "apply/core/outcome.h"
#include "base/retry.h"

struct job {
    enum outcome (*attempt)(struct job *job, struct error *err);
    struct retry_policy policy;

    /* An attempt may change these. Other threads read them only while the job is not running. */
    bool is_pooled;
    bool made_progress; /* so the next attempt comes with no pause */
    int64_t wake_at;    /* when an idle job is due again, in UTC; or 0 */
    bool is_idle;
    bool is_backing_off; /* the job is idle because an attempt failed */
    struct retry retry;

    /* These belong to the thread that starts the job. */
    struct task *task; /* NULL while it is not running */
    bool has_turn;
    bool is_failing;
    int64_t due_since; /* of a pooled job that waits for a turn; otherwise 0 */
    int64_t started_at;
};

/* Signals `wakeup`, unless it is -1, when the job has ended or is idle. */
void job_start(struct job *job, int wakeup);
bool job_has_ended(const struct job *job);
/* Waits for the job's thread, and passes on its result. */
MUST_CHECK bool job_join(struct job *job, struct error *err);

/* Whether a pooled job that is not running has a reason of its own for a turn. */
bool job_is_due(const struct job *job);
/* Among the jobs that wait for a turn, the one that is to start now; or NULL. */
struct job *scheduler_next_turn(struct job *const *jobs, size_t count);
