/* A parsed ASNCLP script: a list of tasks, each with the servers that earlier SET statements chose. */
#pragma once

#include "define/member/members.h"

enum {
    LARGEST_SCRIPT = 4 << 20,
    MOST_ALIASES = 1000,
    MOST_TASKS = 20000,
    LONGEST_LIST = 5000,
    MOST_STATEMENTS = 200, /* for one set */
    CAPTURE_PARAMETER_COUNT = 6
};

/* The columns of ibmsnap_capparms that a script can set. Ends with NULL. */
extern const char *const capture_parameter_names[];

/* An unquoted name matches in any letter case. The text is NULL if no name was given. */
struct script_name {
    const char *text;
    bool is_quoted;
};

/* A script's name for a database or a queue. */
struct alias {
    const char *name;
    const char *url; /* until aliases_resolve, only a URL that the script gives; or NULL */
    int line;
    bool is_queue;
    bool is_needed;
};

/* One table; or, if the name is missing, all that match the patterns of LIKE. */
struct table_name {
    struct script_name owner;
    struct script_name name;
    const char *owner_pattern;
    const char *name_pattern;
};

struct table_names {
    struct table_name *items;
    size_t count;
};

struct control_task {
    enum control_role {
        FOR_CAPTURE,
        FOR_APPLY_CONTROL,
        FOR_APPLY /* a target that is its own control server */
    } role;
    int64_t parameters[CAPTURE_PARAMETER_COUNT]; /* negative where none is given */
};

struct registration_task {
    struct source_options options;
    bool is_unstaged;
    bool allow_keyless_partitions;
};

struct set_task {
    struct set_request request; /* without the servers */
    struct alias *queue;        /* its URL, if it has one, is the route */
    bool is_map;
};

struct member_task {
    struct table_name target;
    struct script_name subscription;
    struct member_spec spec;
    struct text_list excluded;
    struct member_options options;
};

struct statement_task {
    struct set_statement statement; /* its number is negative if none is given */
    int64_t *numbers;               /* to drop */
    size_t number_count;
};

enum task_kind {
    TASK_CREATE_CONTROL_TABLES,
    TASK_CREATE_REGISTRATION,
    TASK_CREATE_SET,
    TASK_ALTER_SET,
    TASK_CREATE_MEMBER,
    TASK_CREATE_STATEMENT,
    TASK_DROP_CONTROL_TABLES, /* this and all that follow drop something */
    TASK_DROP_REGISTRATION,
    TASK_DROP_SET,
    TASK_DROP_MEMBER,
    TASK_DROP_STATEMENT
};

/* What the SET statements have chosen for a task. A server that the task does not need may be NULL. */
struct task_context {
    struct alias *capture;
    struct alias *control;
    struct alias *target;
    const char *capture_schema;
    const char *ccd_schema;
    bool continues_on_error;
};

struct script_task {
    enum task_kind kind;
    int line;
    int column;
    struct task_context context;
    struct script_name set;
    struct script_name qualifier;
    struct table_names tables; /* at the source */
    union {
        struct control_task control;
        struct registration_task registration;
        struct set_task definition;
        struct member_task member;
        struct statement_task statement;
    };
};

/* A zeroed one is empty. */
struct asnclp_script {
    struct arena arena;
    const char *path;
    struct script_task *tasks;
    size_t task_count;
    struct alias **aliases;
    size_t alias_count;
    struct script_notice {
        int line;
        const char *text;
    } * notices;
    size_t notice_count;
    bool runs_later;
    const char *output; /* the first file that SET OUTPUT names */
};

/* Whether a name from the script means the stored one. */
bool script_name_matches(struct script_name name, const char *stored);
/* The name in lower case, unless it is quoted. */
const char *script_name_folded(struct script_name name, struct arena *arena);
bool script_tasks_share_set(const struct script_task *a, const struct script_task *b);
/* Appends the text in double quotes, as a script writes it. */
void script_add_quoted(struct buffer *out, const char *text);
