/* Reads sets, their SQL statements and their events from a control server. */
#pragma once

#include "base/clock.h"
#include "catalog/record.h"
#include "catalog/routes.h"

/* How often a running set writes a heartbeat to an idle source's log, to measure how long it takes to arrive. */
#define SET_HEARTBEAT_INTERVAL (5 * SECOND)

enum activation {
    SET_INACTIVE = 0,
    SET_ACTIVE = 1,
    SET_ONCE = 2
};
enum set_status {
    STATUS_FAILED = -1,
    STATUS_DONE = 0,
    STATUS_RUNNING = 1,
    STATUS_MORE = 2
};

/* What to do about a change that does not fit the target's row. */
enum conflict_policy {
    CONFLICT_FORCE,
    CONFLICT_SKIP,
    CONFLICT_STOP,
    CONFLICT_EXIT, /* ask the user's program */
    CONFLICT_AUDIT /* like CONFLICT_FORCE, but checks every row first */
};

/* What to do when a source table's structure changes. */
enum ddl_policy {
    DDL_FOLLOW,
    DDL_STOP,
    DDL_IGNORE
};

/* How closely a target table must resemble its source. */
enum structure_rule {
    STRUCTURE_IDENTICAL,
    STRUCTURE_COMPATIBLE,
    STRUCTURE_ANY /* any structure that does not silently alter values */
};

/* Each ends with NULL. */
extern const char *const conflict_policy_names[];
extern const char *const ddl_policy_names[];
extern const char *const structure_rule_names[];

/* Durations and times are in microseconds. With no interval and no event a set is continuous. */
struct timing {
    int64_t interval;  /* or 0 */
    const char *event; /* or NULL */
    int64_t blocking;  /* max_synch_minutes, or 0 */
};

#define DEFAULT_QUALIFIER "default"

struct set {
    const char *qualifier;
    const char *name;
    const char *id;
    bool is_to_master; /* from a replica to its master; both directions share one id and name */
    const char *source_server;
    const char *target_server;
    const char *route;
    const char *capture_schema;
    const char *ccd_schema; /* the Capture schema at the target in which its CCD tables may be registered */
    enum activation activate;
    enum set_status status;
    bool fire_triggers;
    bool replace_unfit;
    enum conflict_policy on_conflict;
    enum ddl_policy on_ddl;
    enum structure_rule structure;
    struct timing timing;
    int64_t generation; /* rises with each request for a full refresh */
    bool has_synchpoint;
    struct sequence synchpoint;
    int64_t synchtime; /* this and the next three times are 0 for NULL */
    int64_t lastrun;
    int64_t lastsuccess;
    int64_t last_event;
    bool source_is_rewound;  /* stopped with ERROR_REWOUND, and has not run since */
    bool is_attended;        /* a continuous Apply runs the set, or did until it crashed */
    int64_t heartbeat;       /* all that the source had committed by then has been applied; or 0 */
    int64_t heartbeat_delay; /* how long the last heartbeat took to arrive */
    int64_t applied;         /* total count of changes */
    const char *error;
    const char *hint;
    const char *new_table_error; /* why a running `sync` could not add a new source table; or NULL */
    const char *new_table_hint;
    struct fault fault;
};

/* As in IBM's product, a user asks for a full refresh by setting these three columns to NULL. */
static inline bool set_asks_for_refresh(const struct set *set)
{
    return !set->has_synchpoint && set->synchtime == 0 && set->lastsuccess == 0;
}

/* The statement that records why the set has stopped. */
const char *set_failure_sql(const struct db *control, const struct set *set, const struct error *failure,
                            struct arena *arena);

/* The statement that records why a new table is not copied. NULLs clear the record. */
const char *set_new_table_error_sql(const struct db *control, const struct set *set, const char *message,
                                    const char *hint, struct arena *arena);

struct hint_arguments {
    char text[3 * sizeof(struct shell_word) + sizeof " --qualifier "];
};

/* The CONTROL and SET of a command in a hint, quoted for the shell, with --qualifier where the set has its own. */
struct hint_arguments set_arguments(const struct db *control, const struct set *set);

/* Arguments of commands, quoted for the shell. Each is NULL if it is not known. */
struct hint_names {
    const char *set;
    const char *source;
    const char *target;
};

/*
 * Code that does not know which set it serves writes CONTROL SET or SOURCE TARGET in a hint. This fills them in, and
 * adds the command that lists missing privileges. Every error passes here on its way out of Apply, Capture or a
 * command.
 */
void hint_fill_in(struct error *err, const struct hint_names *names);

enum statement_moment {
    STATEMENT_AT_SOURCE = 'S',
    STATEMENT_BEFORE = 'B',
    STATEMENT_AFTER = 'A'
};

struct set_statement {
    enum statement_moment moment;
    int64_t number;
    const char *sql;
    const char *accepted; /* SQLSTATEs, or NULL */
    struct fault fault;
};

struct set_statements {
    struct set_statement *items;
    size_t count;
};

struct event {
    const char *name;
    int64_t time;
    int64_t end_of_period; /* or 0 */
    struct fault fault;
};

/* A NULL qualifier or name matches all. A database with no control tables has no sets. */
MUST_CHECK bool sets_read(struct db *control, const char *qualifier, const char *name, struct arena *arena,
                          struct set **sets, size_t *count, struct error *err);
/* Like sets_read, but gives the to-master directions of two-way sets. */
MUST_CHECK bool sets_read_to_master(struct db *control, const char *qualifier, const char *name, struct arena *arena,
                                    struct set **sets, size_t *count, struct error *err);
MUST_CHECK bool set_statements_read(struct db *control, const struct set *set, struct arena *arena,
                                    struct set_statements *statements, struct error *err);
/* False unless the text is a list of SQLSTATEs. Sets *accepts if the list has `code`, or its class followed by 000. */
bool sqlstates_parse(const char *text, const char *code, bool *accepts);
/* The events later than `after`, earliest first. A NULL name matches all. */
MUST_CHECK bool events_read(struct db *control, const char *name, int64_t after, struct arena *arena,
                            struct event **events, size_t *count, struct error *err);

/* The condition that picks the set's rows in any of Apply's control tables. */
const char *set_condition(const struct db *db, const struct set *set, struct arena *arena);
/* Like set_condition, but picks both directions. */
const char *set_name_condition(const struct db *db, const struct set *set, struct arena *arena);
/* The name of the source's log from which the set's changes come. */
const char *set_log_name(const struct set *set, struct arena *arena);
/* The lock at the control server that allows only one Apply for each qualifier. */
const char *qualifier_lock_name(const char *qualifier, struct arena *arena);
/* Takes that lock on this connection, or says that another Apply has it. */
MUST_CHECK bool qualifier_lock(struct db *control, const char *qualifier, struct error *err);
/* The lock at the target that allows only one writer for each set. */
const char *set_lock_name(const char *set_id, struct arena *arena);

static inline const char *set_direction(const struct set *set)
{
    return set->is_to_master ? "F" : "S";
}

static inline bool set_is_staged(const struct set *set)
{
    return text_equal(set->route, ROUTE_STAGED);
}

/* Whether Capture reads the log for the set. The changes are then stored, and can be read again. */
static inline bool set_is_captured(const struct set *set)
{
    return !text_equal(set->route, ROUTE_DIRECT);
}

static inline bool set_is_continuous(const struct set *set)
{
    return set->timing.interval == 0 && set->timing.event == NULL;
}
