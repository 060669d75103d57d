/* What the set runner does with a set whose members are replicas. docs/architecture.md has the protocol. */
#ifndef SPILLWAY_APPLY_REPLICA_REPLICA_H
#define SPILLWAY_APPLY_REPLICA_REPLICA_H

#include "apply/run.h"

/*
 * Runs both directions until the cycle ends, or for ever. If the set needs loads, it only sends what the replica has
 * for the master, and the caller loads. It makes an attempt at the way back, which calls the next function.
 */
MUST_CHECK bool replica_run(struct run *out, struct target *target, struct error *err);
MUST_CHECK bool replica_join(struct run *back, struct target *target, struct error *err);

#endif
