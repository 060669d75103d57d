/* Counts of what was applied, before any changes were condensed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tally {
    int64_t inserted;
    int64_t updated;
    int64_t deleted;
    int64_t reworked; /* inserts that became updates, and the reverse */
    int64_t replaced; /* values that the target cannot hold */
    int64_t rejected; /* transactions from a replica */
    bool refreshed;   /* a whole table was copied */
};

static inline int64_t tally_changes(const struct tally *tally)
{
    return tally->inserted + tally->updated + tally->deleted;
}

static inline void tally_add(struct tally *sum, const struct tally *tally)
{
    sum->inserted += tally->inserted;
    sum->updated += tally->updated;
    sum->deleted += tally->deleted;
    sum->reworked += tally->reworked;
    sum->replaced += tally->replaced;
    sum->rejected += tally->rejected;
    sum->refreshed |= tally->refreshed;
}
