/* Finds the set that a task names, in the control tables or among those that deferred plans create. */
#pragma once

#include "admin/asnclp/run/runner.h"

struct task_set {
    bool exists;
    struct set_site site; /* the control server is open even if the set does not exist */
    struct set_statements statements;
    struct planned_set *planned; /* or NULL */
    const char *other_qualifier; /* of a set with the same name and another qualifier; or NULL */
};

MUST_CHECK bool task_set_find(struct runner *runner, struct task_set *found, struct error *err);
/* Also fails if the set does not exist. */
MUST_CHECK bool task_set_require(struct runner *runner, struct task_set *found, struct error *err);
/* Also opens the set's source and target. */
MUST_CHECK bool task_set_open(struct runner *runner, struct task_set *found, struct error *err);
/* If the plan is deferred, keeps the set and its added members for later tasks. */
void task_set_remember(struct runner *runner, const struct task_set *found);
struct set_name task_set_name(const struct runner *runner, const struct task_set *found);
