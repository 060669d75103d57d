/* The state that a script's tasks share. Each task compares what it asks for with what exists. */
#pragma once

#include "admin/asnclp/script.h"
#include "base/format/json.h"
#include "base/map.h"

/* A set as it will be once the deferred plans have run. */
struct planned_set {
    const char *control; /* the control server's fingerprint */
    const char *control_server;
    const char *source_url; /* these two only if the plans create it */
    const char *target_url;
    struct set set;
    struct member *members;
    size_t member_count;
    struct set_statements statements;
};

struct runner {
    struct session *session;
    const struct asnclp_script *script;
    const struct script_task *task;
    size_t span; /* how many tasks, starting with `task`, share one plan */
    bool has_noted_owners;
    struct string_map created; /* a key for each thing that statements have defined since the last DROP */
    struct arena arena;

    /* The rest is for deferred plans. */
    struct planned_set **sets;
    size_t set_count;
    struct planned_target {
        const char *url;
        const char *name;
        const char *internal_for; /* the source table of an internal CCD table; or NULL */
    } * targets;
    size_t target_count;
    const struct script_task *deferred_drop; /* a deferred DROP, after which no task can be planned */
};

typedef bool task_visitor(struct runner *runner, void *argument, struct error *err);
/* Makes each task of the span current in turn, so that an error names only the task that failed. */
MUST_CHECK bool runner_visit_span(struct runner *runner, task_visitor *visit, void *argument, struct error *err);
/* Fails if an earlier statement defines `what` too, since each run would then flip between the two definitions. */
MUST_CHECK bool runner_define_once(struct runner *runner, const struct db *db, const char *what, struct error *err);
/* Logs what was done, unless it was only planned. */
void runner_report(const struct runner *runner, const char *what, const char *name);
/* Always false. */
bool runner_refuse_to_defer(const char *reason, struct error *err);
/* Fails if the deferred plans create or fill the table; or, without a name, any table of the database. */
MUST_CHECK bool runner_require_unplanned(const struct runner *runner, const char *url, struct script_name table,
                                         struct error *err);
/* Explains a failure to open the task's source, if the deferred plans would create it. Always false. */
bool runner_explain_missing_source(const struct runner *runner, struct error *err);

/* Call before a DROP. Its plan depends on what the servers hold, so a deferred one must be the script's only change. */
MUST_CHECK bool runner_begin_drop(struct runner *runner, struct error *err);
