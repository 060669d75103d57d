/* Writes ranges of a batch under a savepoint, and bisects a rejected range to find the change at fault. */
#pragma once

#include "apply/sink/sql/conflict/resolve.h"

struct bisect {
    struct conflict_resolver resolver;
    struct batch_applier *applier;
    const struct batch *batch;
    bool *has_deferred_rows; /* until the source transaction ends; savepoints cannot be used meanwhile */
    size_t written;          /* the index of the next change */
};

/* Writes the remaining changes before index `end`. */
MUST_CHECK bool bisect_write_up_to(struct bisect *bisect, size_t end, struct error *err);
/* Writes the next change, except to the members that `skipping` marks. */
MUST_CHECK bool bisect_write_one(struct bisect *bisect, const bool *skipping, struct error *err);
