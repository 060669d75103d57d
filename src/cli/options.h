/* Parses the options of a command, and prints its help. The same tables feed both. */
#pragma once

#include "base/format/json.h"
#include "define/set/sets.h"
#include "define/table_filter.h"

enum option_id {
    OPTION_TABLE,
    OPTION_EXCLUDE,
    OPTION_MAP_SCHEMA,
    OPTION_SOURCE,
    OPTION_TARGET,
    OPTION_CONTROL,
    OPTION_AS,
    OPTION_TYPE,
    OPTION_CONDENSED,
    OPTION_COMPLETE,
    OPTION_UOW,
    OPTION_INTERNAL,
    OPTION_NO_INTERNAL,
    OPTION_COLUMNS,
    OPTION_ADD_COLUMNS,
    OPTION_KEY,
    OPTION_WHERE,
    OPTION_ALL_ROWS,
    OPTION_COMPUTE,
    OPTION_GROUP_BY,
    OPTION_LOAD,
    OPTION_FROM,
    OPTION_BEFORE_IMAGES,
    OPTION_NO_BEFORE_IMAGES,
    OPTION_SPLIT_UPDATES,
    OPTION_NO_SPLIT_UPDATES,
    OPTION_CHANGES_ONLY,
    OPTION_NO_CHANGES_ONLY,
    OPTION_REFRESH_ONLY,
    OPTION_NO_REFRESH_ONLY,
    OPTION_CCD,
    OPTION_EVERY,
    OPTION_EVENT,
    OPTION_NO_EVENT,
    OPTION_CONTINUOUS,
    OPTION_BLOCKING,
    OPTION_WHEN,
    OPTION_ACCEPT,
    OPTION_AT,
    OPTION_END_OF_PERIOD,
    OPTION_SINCE,
    OPTION_CLEAR,
    OPTION_KEEP_APPLIED,
    OPTION_RETENTION,
    OPTION_QUALIFIER,
    OPTION_NEW_QUALIFIER,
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
    OPTION_STRUCTURE,
    OPTION_ON_DDL,
    OPTION_ON_CONFLICT,
    OPTION_CONFLICT_EXIT,
    OPTION_TWO_WAY,
    OPTION_CONFLICT_LEVEL,
    OPTION_RECAPTURE,
    OPTION_ON_DONE,
    OPTION_LOADER,
    OPTION_EXIT_TIMEOUT,
    OPTION_TRACE,
    OPTION_WINDOWS,
    OPTION_AGENTS,
    OPTION_JOBS,
    OPTION_MAX_LOAD_RATE,
    OPTION_MEMORY,
    OPTION_SCHEMA,
    OPTION_CCD_SCHEMA,
    OPTION_SERVER,
    OPTION_FOR,
    OPTION_SET,
    OPTION_REPAIR,
    OPTION_MAX_KEYS,
    OPTION_MAX_ROWS,
    OPTION_ID,
    OPTION_STARTING,
    OPTION_THROUGH,
    OPTION_TIMEOUT,
    OPTION_WATCH,
    OPTION_MAX_LAG,
    OPTION_METRICS,
    OPTION_LOG_JSON,
    OPTION_LISTEN,
    OPTION_ALLOW_HOST,
    OPTION_READ_ONLY,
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
    struct session session;
    const struct command *commands; /* all of them, for the console */
    struct text_list arguments;
    struct text_list values[OPTION_COUNT];
    int64_t numbers[OPTION_COUNT]; /* of options that are numbers, sizes, times or choices */
    json_t **result;               /* if set, receives the report instead of standard output */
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

bool command_takes(const struct command *command, size_t option);
/* Parses what follows the command's name. */
MUST_CHECK bool options_parse(const struct command *command, int count, char **words, struct invocation *invocation,
                              struct error *err);
void options_print_help(const struct command *command, FILE *out);
/* Cuts off a word that may hold a password, so that a message can show it. */
const char *options_hide_secret(const char *word, struct arena *arena);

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

/* 1 if `on` was given, 0 if `off` was, and otherwise -1. */
static inline int option_switch(const struct invocation *invocation, enum option_id on, enum option_id off)
{
    return option_given(invocation, off) ? 0 : option_given(invocation, on) ? 1 : -1;
}

static inline struct text_list arguments_from(const struct invocation *invocation, size_t first)
{
    return (struct text_list){invocation->arguments.items + first, invocation->arguments.count - first};
}

/* The label of a database that the command line names. A label holds no password. */
const char *options_label(struct invocation *invocation, const char *database);
/* The first argument as the source of a command in a hint. */
struct hint_arguments arguments_source(struct invocation *invocation);

/* The set that the first two arguments name. */
static inline struct set_name arguments_set(const struct invocation *invocation)
{
    return (struct set_name){invocation->arguments.items[0], option_text(invocation, OPTION_QUALIFIER),
                             invocation->arguments.items[1]};
}

/* --conflict-exit implies --on-conflict exit. */
static inline struct policies option_policies(const struct invocation *invocation)
{
    return (struct policies){(int)option_number(invocation, OPTION_ON_CONFLICT,
                                                option_given(invocation, OPTION_CONFLICT_EXIT) ? CONFLICT_EXIT : -1),
                             (int)option_number(invocation, OPTION_ON_DDL, -1),
                             (int)option_number(invocation, OPTION_STRUCTURE, -1)};
}
