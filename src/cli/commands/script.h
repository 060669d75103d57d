/* The commands that print and run ASNCLP scripts and plan files. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_script(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_export(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_control_sql(struct invocation *invocation, struct error *err);
