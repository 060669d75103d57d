/* The commands that list definitions and history. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_table_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_trail(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_statement_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_event_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_exception_list(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_rejection_list(struct invocation *invocation, struct error *err);
