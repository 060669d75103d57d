/*
 * Prevents the loss of a row when the source does not enforce the target's key. Each key must be resolved
 * (mapping/key_collision.h) at the end of a transaction. Otherwise the set stops for as long as the source has a
 * duplicate key, and then reloads the table.
 */
#pragma once

#include "apply/core/context.h"
#include "mapping/key_collision.h"

struct key_check {
    struct context *context;
    struct key_collisions *collisions; /* for each member */
    const struct sequence *sync_positions;
};

/* Before a batch is transformed: looks up at the target the keys that the batch inserts, or updates rows to. */
MUST_CHECK bool key_check_begin_batch(const struct key_check *keys, const struct batch *batch, struct error *err);
/* Before a change is transformed for a member whose keys may collide. */
MUST_CHECK bool key_check_change(const struct key_check *keys, size_t member, const struct change *change,
                                 struct error *err);
/* After the batch is written. `has_reworked` says that an insert became an update, or the reverse. */
MUST_CHECK bool key_check_end_batch(const struct key_check *keys, const struct batch *batch, bool has_reworked,
                                    struct error *err);
