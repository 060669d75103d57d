/* Runs both directions of a set of replicas in rounds, on one thread. See docs/internals/two-way-protocol.md. */
#pragma once

#include "apply/report/reporter.h"
#include "apply/sink/sql/sql_sink.h"

/* What the attempt of one direction has prepared. */
struct direction_parts {
    struct context *context;
    struct sql_sink *sink;
    struct reporter *reporter;
};

/*
 * Runs until the cycle ends, or for ever. If the replica needs a load, only sends the replica's changes to the master,
 * so that the load does not lose them. After a failure, *to_master_failed says which direction failed.
 */
MUST_CHECK bool replica_session_run(struct direction_parts to_replica_parts, struct direction_parts to_master_parts,
                                    bool *to_master_failed, struct error *err);
