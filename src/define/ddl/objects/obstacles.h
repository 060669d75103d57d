/* Gets an ALTER of a column past what Spillway itself has put on the target table. */
#pragma once

#include "db/plan.h"
#include "define/set/sets.h"

struct obstructed_column {
    const struct set_site *site;
    const struct member *old;    /* the member before the change */
    const struct member *member; /* and after it */
    const struct table *table;
    const char *name;            /* at the target */
    const struct column *source; /* NULL if the column is being dropped */
};

/*
 * Runs a plan that drops or retypes the column. If the target refuses it, tries once more without our indexes on the
 * column, the expressions that use it, and its default or identity. What the source still has comes back later.
 */
MUST_CHECK bool obstacles_run_plan(const struct obstructed_column *column, const struct plan *plan, struct error *err);
