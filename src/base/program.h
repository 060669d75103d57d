/* Runs a user's program: without a shell, and for a limited time. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

/* Fails unless the name is that of a program, by its path or on PATH. */
MUST_CHECK bool program_check(const char *name, struct error *err);
/* `arguments` starts with the program and ends with NULL. The program gets no input, and prints to standard error. */
MUST_CHECK bool program_run(const char *const *arguments, int64_t timeout, int *status, struct error *err);
/* The same, but the program reads `question` as its input, and the first word that it prints is the answer. */
MUST_CHECK bool program_ask(const char *const *arguments, const char *question, int64_t timeout, int *status,
                            struct short_text *answer, struct error *err);
