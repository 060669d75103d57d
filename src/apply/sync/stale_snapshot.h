/*
 * Refreshes the stale ranges of the tables that cannot take a change twice, such as history tables and copies without a
 * key. The set streams up to exactly a new snapshot's position, and then the snapshot's stale rows are written.
 */
#pragma once

#include "apply/sync/load_worker.h"

struct stale_snapshot {
    struct load load;
    struct snapshot *snapshot; /* NULL if no table is due */
    bool *taken;               /* for each member */
};

/* Whether the table's stale ranges are due, and are to be refreshed in this way. */
MUST_CHECK bool stale_snapshot_takes(const struct fill *fill, size_t member, bool *takes, struct error *err);
MUST_CHECK bool stale_snapshot_open(struct stale_snapshot *stale, const struct fill *fill, struct error *err);
/* Once the set has streamed as far towards the snapshot as it can. */
MUST_CHECK bool stale_snapshot_write(struct stale_snapshot *stale, struct error *err);
void stale_snapshot_close(struct stale_snapshot *stale);
