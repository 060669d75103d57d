/* Applies a batch to the target tables: as net changes where the result is the same, and otherwise in source order. */
#pragma once

#include "apply/core/tally.h"
#include "apply/sink/sql/condense.h"

struct batch_applier {
    struct db *db;
    struct target *target;
    const struct table_map *table_map;
    const struct sequence *sync_positions; /* for each member */
    bool ordered;                          /* whether the source's changes have an order within a transaction */
    bool replaces_unfit;
    struct tally tally;
    /*
     * NULL, or a position for each member. If set, a rejected row is a conflict, and so is a reworked change after the
     * member's position. See batch_apply_met_conflict.
     */
    const struct sequence *conflicts_after;
    struct sequence latest; /* of the changes given so far */
    bool *has_rows;         /* for each member: the last change left a row, so the table cannot be empty */
};

MUST_CHECK bool batch_apply(struct batch_applier *applier, const struct batch *batch, struct error *err);
/* Counts a change in `tally` and `has_rows` without writing it. */
void batch_apply_count(struct batch_applier *applier, const struct change *change);
/* Whether the error concerns one row, rather than the table or the connection. */
bool batch_apply_was_rejected(const struct error *err);
/* After such an error the transaction is lost, and the changes must be applied again with conflict checking. */
bool batch_apply_met_conflict(const struct error *err);
