/*
 * While the set is paused, a repair makes its tables equal to a snapshot, whose position they commit as their sync
 * position. So Apply continues exactly there, even without a key.
 */
#pragma once

#include "compare/repair.h"
#include "verify/aligned_snapshots.h"

/* Takes a comparison for each table. Commits only if the tables that differed then equal their sources. */
MUST_CHECK bool repair_commit(struct repair *repair, struct aligned_snapshots *aligned,
                              const struct comparison *comparisons, struct error *err);
