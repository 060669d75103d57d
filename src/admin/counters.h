/* Finds out whether a master and its replica would number new rows alike. */
#ifndef SPILLWAY_ADMIN_COUNTERS_H
#define SPILLWAY_ADMIN_COUNTERS_H

#include "db/findings.h"
#include "db/rules.h"

/* Each array has the master's first. The replica's table is NULL if it is still to be created. */
MUST_CHECK bool counters_warn_of_collisions(struct db *const *ends, const struct rules *rules,
                                            const struct table *const *tables, struct findings *findings,
                                            struct error *err);

#endif
