/* The command that reports the state and health of replication. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_status(struct invocation *invocation, struct error *err);
