/* The command that starts the console. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_web(struct invocation *invocation, struct error *err);
