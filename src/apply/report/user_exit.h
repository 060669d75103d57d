/* Runs the program of --on-done. */
#pragma once

#include "apply/core/context.h"

/* The program's failure is only a warning. */
void user_exit_notify(const struct context *context, enum set_status status);
