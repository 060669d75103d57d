/*
 * Applies a batch with conflict checking. The target's rows are read first, so each conflict is known before its change
 * is written. Only a key's first change can conflict, unless that change was skipped: later changes from a database are
 * consistent with the first.
 */
#pragma once

#include "apply/sink/sql/conflict/resolve.h"

/* Sets state->conflicts_after, for members that take the changes after their entries in `after`. */
void conflict_detect_start(struct conflict_state *state, const struct sequence *after);
MUST_CHECK bool conflict_detect_apply(struct conflict_state *state, struct batch_applier *applier,
                                      const struct batch *batch, struct error *err);
