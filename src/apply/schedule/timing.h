/* When a set's next cycle may start: by its timer or an event, and once Capture has passed the end of its period. */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"

/*
 * Both wait until the cycle may start, or return OUTCOME_IDLE if the set runs once. Given `wake_at`, timing_await_cycle
 * never waits: it returns OUTCOME_IDLE, and sets *wake_at to the time of the next timer or event.
 */
MUST_CHECK enum outcome timing_await_cycle(struct context *context, int64_t *wake_at, struct error *err);
MUST_CHECK enum outcome timing_await_period(struct context *context, struct error *err);
