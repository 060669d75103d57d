/* What the two directions have in common. Each is the writer of a pump that reads the CD tables of one end. */
#pragma once

#include "apply/bidirectional/conflict_keys.h"
#include "apply/bidirectional/foreign_keys.h"
#include "apply/report/reporter.h"
#include "apply/sink/sql/sql_sink.h"

struct direction {
    struct writer writer;

    /* Set before direction_init. */
    enum end from;
    struct direction *opposite;
    const struct table_pairs *pairs;
    struct conflict_keys *conflict_keys;
    struct context *context;
    struct sql_sink *sink;
    struct reporter *reporter;

    struct writer *outer_writer;      /* `writer`, or a wrapper around it */
    struct batch_applier *applier;    /* of the sink */
    struct foreign_keys foreign_keys; /* of the end that is written */
    struct reader *reader;
    struct position reached; /* there was nothing to apply between the stored position and this one */
    bool is_open;            /* a transaction is open at the end that is written */
    bool has_applied;        /* since the --on-done program last ran */
    bool looks_up_new_keys;  /* a key assumed to be free was taken, so the rest of the round assumes nothing */
    int64_t commit_time;     /* of the last change in the open transaction, or 0 */
    int64_t stored_at;
};

MUST_CHECK bool direction_init(struct direction *direction, struct error *err);
/* Tags the transaction that the caller has begun with the set's origin, so that its changes do not loop back. */
MUST_CHECK bool direction_set_origin(struct direction *direction, struct error *err);
/* Copies the batch without the changes that loads have covered. Fails at a gap. The caller frees filtered->changes. */
MUST_CHECK bool direction_filter(struct direction *direction, const struct batch *batch, struct batch *filtered,
                                 struct error *err);
/* If nothing was written, the position is stored only at intervals. */
MUST_CHECK bool direction_commit(struct direction *direction, const struct position *position, struct error *err);
/* Applies the staged changes up to `bound`; in one transaction if `is_atomic`. Rolls back on failure. */
MUST_CHECK bool direction_drain(struct direction *direction, struct sequence bound, bool is_atomic, struct error *err);
/* Call after a rollback to a savepoint, with the tally as it was at the savepoint. */
void direction_forget_writes(struct direction *direction, struct tally tally);
void direction_roll_back(struct direction *direction);
void direction_free(struct direction *direction);
