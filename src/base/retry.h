/* Keeps a long-running job going through lost connections and changed definitions. */
#pragma once

#include "base/pacing.h"
#include "base/task.h"

/* Zeroed, it starts with the shortest pauses. */
struct retry {
    struct backoff restarts;
    struct backoff failures;
    int64_t paused; /* in all */
    int tries;
};

struct retry_policy {
    const char *name; /* of the job, for warnings */
    bool is_patient;  /* it never gives up */
};

/*
 * Gives the pause before the next attempt. The last one began at `started`; unless it `has_failed`, it only asked to
 * start over. Fails if another attempt cannot help. Pauses grow while attempts follow each other closely.
 */
MUST_CHECK bool retry_next(struct retry *retry, const struct retry_policy *policy, int64_t started, bool has_failed,
                           int64_t *pause, struct error *err);
/* Calls the attempt until it succeeds, or retry_next fails. */
MUST_CHECK bool retry_run(task_function *attempt, void *argument, const char *name, bool is_patient, struct error *err);
