/*
 * Writes a batch with care. The target's rows are read first, so that each conflict is known before its change is
 * written. Only a key's first change can meet one, unless that was skipped: a database's later ones agree with it.
 */
#ifndef SPILLWAY_APPLY_CONFLICTS_H
#define SPILLWAY_APPLY_CONFLICTS_H

#include "apply/run.h"

/* For each member, the point after which its changes can meet a conflict. In the run's arena. */
const struct sequence *conflicts_watch(struct run *run);
/* See struct trial for is_unsettled, which lasts from one batch to the next. */
MUST_CHECK bool conflicts_write(struct run *run, struct window *window, const struct batch *batch, bool *is_unsettled,
                                struct error *err);

#endif
