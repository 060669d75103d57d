/* What takes the place of a load where the source has only its history. */
#ifndef SPILLWAY_APPLY_HISTORY_H
#define SPILLWAY_APPLY_HISTORY_H

#include "apply/run.h"

/* Applies all changes so far to the members that are not loaded, over whatever rows their tables hold. */
MUST_CHECK bool history_replay(struct run *run, struct target *target, struct error *err);
/* Answers a gap in the member's changes. Always false. */
bool history_fail_at_gap(const struct run *run, size_t member, struct error *err);

#endif
