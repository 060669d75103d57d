/* The commands that run Capture and Apply, and `check`, which tells whether they could. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_sync(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_check(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_capture(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_apply(struct invocation *invocation, struct error *err);
