/* Warns if a master and its replica could generate the same keys. */
#pragma once

#include "db/constraints.h"
#include "db/diagnostics.h"

/* Each array has the master's entry first. The replica's table is NULL if it does not exist yet. */
MUST_CHECK bool sequence_check_collisions(struct db *const *ends, const struct constraints *constraints,
                                          const struct table *const *tables, struct diagnostics *diagnostics,
                                          struct error *err);
