/* Declares every option's name, value and help. */
#pragma once

#include "cli/options.h"

struct option {
    const char *name;
    const char *value; /* its placeholder; NULL for a flag */
    /* Returns what a value must be, or NULL if this one is right. */
    const char *(*parse)(const char *text, int64_t *number);
    bool repeats;
    const char *help;
};

extern const struct option options[OPTION_COUNT];
/* Pairs of options that contradict each other. The list ends with OPTION_COUNT. */
extern const enum option_id *const contradictions;
