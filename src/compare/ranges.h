/*
 * Compares a table by ranges of its keys' hashes, so that collations do not matter. The first pass sums the rows'
 * hashes in each range. Only if some sums differ does a second pass collect the rows of those ranges.
 */
#pragma once

#include "compare/row_diff.h"

struct table_sum {
    int64_t rows;
    uint64_t hash;
    int64_t replaced;
};

struct comparison {
    struct table_sum sums[SIDE_COUNT];
    bool differs;
};

/* Without a visitor, only tells whether the table differs, and not in which rows. */
MUST_CHECK bool ranges_compare(const struct snapshot_pair *snapshots, const struct compared_table *compared,
                               struct row_difference_visitor *visitor, struct comparison *comparison,
                               struct error *err);
MUST_CHECK bool ranges_sum(const struct snapshot_pair *snapshots, enum side side, const struct compared_table *compared,
                           struct table_sum *sum, struct error *err);
