/* Checks changes for gaps, transforms them, and applies them in the target's open transaction. */
#pragma once

#include "apply/sink/sql/conflict/resolve.h"
#include "apply/sink/sql/parallel/windows.h"
#include "mapping/transform.h"

struct pipeline {
    struct context *context;
    struct conflict_state *conflicts;
    struct transform transform;
    struct batch_applier applier;
    struct windows *windows; /* or NULL */
    bool lacks_rows;         /* true of some mapping */
    bool transforms;         /* some member that reads the log needs a transform */
};

/* Each member takes the changes after its entry in `after`. */
void pipeline_init(struct pipeline *pipeline, struct conflict_state *conflicts, struct target *target,
                   const struct sequence *after);
/* At a gap, these two roll the transaction back, have the table reloaded, and fail with ERROR_RESTART. */
MUST_CHECK bool pipeline_check_for_gaps(struct pipeline *pipeline, const struct batch *batch, struct error *err);
MUST_CHECK bool pipeline_write(struct pipeline *pipeline, const struct batch *batch, struct error *err);
/* These two implement `add` and `flush` of struct sink_operations. */
MUST_CHECK bool pipeline_add(struct pipeline *pipeline, size_t member, const struct transaction *transaction,
                             const struct change *change, struct error *err);
MUST_CHECK bool pipeline_flush(struct pipeline *pipeline, struct error *err);
/* Between transactions: notes which tables have yet to take the changes that were made while their ranges were read. */
void pipeline_review_overlaps(struct pipeline *pipeline);
