/* The commands that change definitions. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_remove(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_add(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_alter(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_drop(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_add(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_alter(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_drop(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_add(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_alter(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_clone(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_member_drop(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_source_clone(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_set_clone(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_statement_add(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_statement_drop(struct invocation *invocation, struct error *err);
