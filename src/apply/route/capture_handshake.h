/* What the staged and the queue route have in common: the hand-shake with Capture, and how far a cycle goes. */
#pragma once

#include "apply/route/route.h"

/* Fails unless the member's changes are captured with all that it needs. */
typedef enum outcome registration_check(struct context *context, size_t member, struct error *err);

/* These three are those of struct route. */
MUST_CHECK enum outcome captured_find_gaps(struct context *context, registration_check *check, struct error *err);
MUST_CHECK bool captured_start_at(struct context *context, size_t member, struct sequence point, bool *is_kept,
                                  struct error *err);
MUST_CHECK bool captured_join(struct context *context, struct error *err);
/* Fails unless the member uses only these columns of its source; NULL says that it is not registered as it is now. */
MUST_CHECK bool captured_check_columns(const struct context *context, size_t member, const bool *captured,
                                       struct error *err);
/* A bounded cycle ends after all that was committed before it began, as far as a Capture is there to deliver that. */
MUST_CHECK bool captured_find_goal(struct context *context, struct read_goal *goal, struct error *err);
MUST_CHECK bool captured_is_running(struct context *context, bool *is_running, struct error *err);
/* Waits for a running Capture to deliver all that is committed by now. Gives how far it has come. */
MUST_CHECK bool captured_catch_up(struct context *context, struct sequence *reached, struct error *err);
