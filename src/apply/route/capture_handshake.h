/* What the staged and the queue route have in common: the hand-shake with Capture, and how far a cycle goes. */
#pragma once

#include "apply/route/route.h"

/* Fails unless the member's changes are captured with all that it needs. */
typedef enum outcome registration_check(struct context *context, size_t member, struct error *err);

/* These three implement the operations of struct route. */
MUST_CHECK enum outcome captured_find_gaps(struct context *context, registration_check *check, struct error *err);
MUST_CHECK bool captured_start_at(struct context *context, size_t member, struct sequence point, bool *is_kept,
                                  struct error *err);
MUST_CHECK bool captured_join(struct context *context, struct error *err);
/* Fails unless the member uses only these source columns. NULL means that the registration is out of date. */
MUST_CHECK bool captured_check_columns(const struct context *context, size_t member, const bool *captured,
                                       struct error *err);
/* A bounded cycle ends after all that was committed before it began, if a Capture runs to deliver those changes. */
MUST_CHECK bool captured_find_goal(struct context *context, struct read_goal *goal, struct error *err);
MUST_CHECK bool captured_is_running(struct context *context, bool *is_running, struct error *err);
/* Waits for a running Capture to deliver all that is committed by now. Gives the position that Capture reached. */
MUST_CHECK bool captured_catch_up(struct context *context, struct sequence *reached, struct error *err);
