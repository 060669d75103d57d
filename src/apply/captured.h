/* What the routes that Capture serves have in common: the hand-shake, and how far a cycle goes. */
#ifndef SPILLWAY_APPLY_CAPTURED_H
#define SPILLWAY_APPLY_CAPTURED_H

#include "apply/run.h"

/* Fails unless the member's changes are captured with all that it needs. */
typedef bool member_check(struct run *run, size_t member, struct error *err);

/* These two are those of struct route. */
MUST_CHECK bool captured_find_gaps(struct run *run, member_check *check, struct error *err);
MUST_CHECK bool captured_join(struct run *run, struct error *err);
/* Fails unless the member uses only these columns of its source. */
MUST_CHECK bool captured_check_columns(const struct outline *outline, const bool *captured, struct error *err);
/* Where a bounded cycle ends: after all that was committed before it, as far as a Capture is there to bring that. */
MUST_CHECK bool captured_find_goal(struct run *run, struct sequence *goal, struct error *err);

#endif
