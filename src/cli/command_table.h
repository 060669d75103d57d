/* Declares every command, with its options and its help. */
#pragma once

#include "cli/options.h"

/* Ends with a command that has no name. */
extern const struct command commands[];
