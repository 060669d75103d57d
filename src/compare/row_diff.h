/* Matches the rows of the ranges that differ. Rows that do not fit in memory are partitioned by hash until they do. */
#pragma once

#include "compare/row_hash.h"
#include "model/spool.h"

/* A key whose rows differ; or, unless is_keyed, a row of which one side has more than the other. */
struct row_difference {
    const struct value *rows[SIDE_COUNT]; /* a row from each side, or NULL */
    int64_t counts[SIDE_COUNT];           /* without a key, only the surplus */
    bool is_keyed;
};

struct row_difference_visitor {
    bool (*visit)(struct row_difference_visitor *visitor, const struct row_difference *difference, struct error *err);
};

/* The rows of one side that may differ. */
struct candidates {
    struct spool spool;
    struct buffer encoded;
};

enum {
    HASH_RANGE_COUNT = 1 << 15
};

static inline size_t row_diff_range_of(uint64_t key_hash)
{
    return key_hash % HASH_RANGE_COUNT;
}

MUST_CHECK bool row_diff_add(struct candidates *candidates, enum side side, const struct row_hash *hash,
                             const struct value *row, size_t width, struct error *err);
/* `differs` has an entry for each range of hashes. The rows of the other ranges are passed over. */
MUST_CHECK bool row_diff_match(const struct spool spools[SIDE_COUNT], const bool *differs, size_t width, size_t memory,
                               struct row_difference_visitor *visitor, struct error *err);
