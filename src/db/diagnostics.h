/* The problems, warnings and notices that a check found, each with its fix. */
#pragma once

#include "base/memory.h"

enum diagnostic_level {
    DIAGNOSTIC_NOTICE,
    DIAGNOSTIC_WARNING,
    DIAGNOSTIC_PROBLEM
};

struct diagnostic {
    enum diagnostic_level level;
    const char *message;
    const char *fix; /* may be empty */
};

/* A zeroed list is empty. */
struct diagnostics {
    struct arena arena;
    struct diagnostic *items;
    size_t count;
};

void diagnostics_add(struct diagnostics *diagnostics, enum diagnostic_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Sets the fix of the diagnostic that was added last. */
void diagnostics_fix(struct diagnostics *diagnostics, const char *format, ...) PRINTF_LIKE(2, 3);
void diagnostics_add_error(struct diagnostics *diagnostics, const struct error *err);
/* Fails with the first problem, if there is one. */
MUST_CHECK bool diagnostics_require_none(const struct diagnostics *diagnostics, struct error *err);
void diagnostics_free(struct diagnostics *diagnostics);
