/* The commands that compare a target with its source. */
#pragma once

#include "cli/options.h"

MUST_CHECK bool command_verify(struct invocation *invocation, struct error *err);
MUST_CHECK bool command_cut_over(struct invocation *invocation, struct error *err);
