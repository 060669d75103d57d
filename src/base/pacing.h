/* Spaces out repeated work: a back-off for tries that keep failing, and a throttle for polls that may be costly. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* A zeroed back-off starts at the first pause, so zeroing resets it. */
struct backoff {
    int64_t pause; /* the latest; 0 before the first */
};

/* Returns the next pause: `first`, and then twice the previous pause, up to `longest`. */
static inline int64_t backoff_next(struct backoff *backoff, int64_t first, int64_t longest)
{
    int64_t pause = backoff->pause > 0 ? 2 * backoff->pause : first;
    backoff->pause = pause < longest ? pause : longest;
    return backoff->pause;
}

struct throttle_policy {
    int64_t factor;      /* the interval between the starts of two runs, in microseconds for each unit of cost */
    int64_t shortest;    /* interval */
    int64_t longest;     /* interval; 0 for no limit */
    bool ignores_spikes; /* takes the lower of the last two costs, since one slow run may be chance */
};

/* Keeps a recurring job to a small share of the time. A zeroed throttle is due. */
struct throttle {
    int64_t due_at; /* on the steady clock */
    int64_t last_cost;
};

static inline bool throttle_is_due(const struct throttle *throttle)
{
    return clock_steady() >= throttle->due_at;
}

/* Schedules the next run after one that began at `start`. The cost is its duration, or another measure of its work. */
static inline void throttle_record(struct throttle *throttle, const struct throttle_policy *policy, int64_t start,
                                   int64_t cost)
{
    bool is_spike = policy->ignores_spikes && throttle->last_cost < cost;
    int64_t interval = policy->factor * (is_spike ? throttle->last_cost : cost);
    interval = policy->longest > 0 && interval > policy->longest ? policy->longest : interval;
    throttle->due_at = start + (interval > policy->shortest ? interval : policy->shortest);
    throttle->last_cost = cost;
}
