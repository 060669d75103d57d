/* Applies master changes to the replica, and records a conflict key where a row differs from the before image. */
#pragma once

#include "apply/bidirectional/to_master.h"

struct to_replica {
    struct direction direction;
    struct to_master *to_master;
    int failures;         /* consecutive tries in which the replica refused the master's rows */
    bool *has_conflicts;  /* for each member: the open transaction has found rows that the master did not have */
    bool *reloads;        /* for each member: compensation found that the table needs a load */
    bool has_compensated; /* in the open transaction */
};

MUST_CHECK bool to_replica_init(struct to_replica *to_replica, struct error *err);
/* Applies the master's staged changes up to `bound`, and compensates the pending conflict keys. */
MUST_CHECK bool to_replica_drain(struct to_replica *to_replica, struct sequence bound, struct error *err);
