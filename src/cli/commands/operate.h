/* The commands for an operator's procedures. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_event_post(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_load_prepare(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_load_cancel(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_load_begin(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_load_done(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_exception_retry(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_exception_skip(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_exception_force(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_rejection_clear(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_recover(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_prune(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_suspend(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_resume(struct invocation *invocation, struct error *err);
