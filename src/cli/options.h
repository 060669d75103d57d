/* Options and commands, each declared once: the tables feed both parsing and --help. */
#ifndef SPILLWAY_CLI_OPTIONS_H
#define SPILLWAY_CLI_OPTIONS_H

#include "admin/selection.h"

enum option_id {
    OPTION_TABLE,
    OPTION_EXCLUDE,
    OPTION_MAP_SCHEMA,
    OPTION_SOURCE,
    OPTION_TARGET,
    OPTION_AS,
    OPTION_QUALIFIER,
    OPTION_VIA,
    OPTION_ONCE,
    OPTION_COLD,
    OPTION_REPLACE,
    OPTION_ACTIVATE,
    OPTION_REFRESH,
    OPTION_DISABLE_REFRESH,
    OPTION_FIRE_TRIGGERS,
    OPTION_NO_FIRE_TRIGGERS,
    OPTION_REPLACE_UNFIT,
    OPTION_NO_REPLACE_UNFIT,
    OPTION_ALLOW_KEYLESS_PARTITIONS,
    OPTION_JOBS,
    OPTION_MAX_LOAD_RATE,
    OPTION_MEMORY,
    OPTION_SCHEMA,
    OPTION_SERVER,
    OPTION_FOR,
    OPTION_DRY_RUN,
    OPTION_SAVE_SQL,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_COUNT,
};

/* A list ends with OPTION_COUNT. */
#define OPTIONS(...) ((const enum option_id[]){__VA_ARGS__, OPTION_COUNT})

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_UNHEALTHY = 3
};

struct invocation {
    struct admin admin;
    struct text_list arguments;
    struct text_list values[OPTION_COUNT];
    int64_t numbers[OPTION_COUNT]; /* of options that are numbers, sizes or choices */
    bool unhealthy;                /* set by a command that ran, and found something wrong */
};

struct command {
    const char *name;
    const char *arguments;
    size_t fewest;
    size_t most;
    const enum option_id *options;
    const enum option_id *needs_one_of; /* may be NULL */
    bool (*run)(struct invocation *invocation, struct error *err);
    const char *summary;
    const char *details;
    const char *example;
};

/* Parses what follows the command's name. */
MUST_CHECK bool options_parse(const struct command *command, int count, char **words, struct invocation *invocation,
                              struct error *err);
void options_print_help(const struct command *command, FILE *out);
/* A word of the command line as a message may show it: a URL could hold a password. */
const char *word_for_display(const char *word, struct arena *arena);

static inline bool option_given(const struct invocation *invocation, enum option_id option)
{
    return invocation->values[option].count > 0;
}

/* NULL if it was not given. */
static inline const char *option_text(const struct invocation *invocation, enum option_id option)
{
    return option_given(invocation, option) ? invocation->values[option].items[0] : NULL;
}

static inline int64_t option_number(const struct invocation *invocation, enum option_id option, int64_t otherwise)
{
    return option_given(invocation, option) ? invocation->numbers[option] : otherwise;
}

#endif
