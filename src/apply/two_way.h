/* Runs a set whose members are replicas. The direction to the master is a second attempt, on the same thread. */
#pragma once

#include "apply/attempt.h"

/*
 * Runs both directions until the cycle ends, or for ever. If a load is needed, sends the replica's changes, then loads.
 */
MUST_CHECK enum outcome two_way_run(struct attempt *to_replica, struct embedded_capture *replica_capture,
                                    struct error *err);
