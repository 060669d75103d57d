/* What a check found, each with its fix. */
#ifndef SPILLWAY_DB_FINDINGS_H
#define SPILLWAY_DB_FINDINGS_H

#include "base/memory.h"

enum finding_level {
    FINDING_NOTICE,
    FINDING_WARNING,
    FINDING_PROBLEM
};

struct finding {
    enum finding_level level;
    const char *message;
    const char *fix; /* may be empty */
};

/* A zeroed list is empty. */
struct findings {
    struct arena arena;
    struct finding *items;
    size_t count;
};

void findings_add(struct findings *findings, enum finding_level level, const char *format, ...) PRINTF_LIKE(3, 4);
/* Gives the fix for the finding that was added last. */
void findings_fix(struct findings *findings, const char *format, ...) PRINTF_LIKE(2, 3);
void findings_add_error(struct findings *findings, const struct error *err);
/* Fails with the first problem, if there is one. */
MUST_CHECK bool findings_require_none(const struct findings *findings, struct error *err);
void findings_free(struct findings *findings);

#endif
