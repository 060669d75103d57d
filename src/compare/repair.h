/* Collects the rows in which target tables differ from their sources, and writes them. */
#pragma once

#include "compare/ranges.h"

/* Writes one side's rows. */
struct side_writer {
    struct table_map table_map;
    struct target *target;
    struct net *nets;
};

struct repair {
    const struct compare_context *context;
    const struct compared_table *const *compared_tables;
    size_t count;
    struct spool spools[SIDE_COUNT]; /* the source's rows are to be written, and the target's deleted */
    struct transaction transaction;  /* what the rows' ibmsnap_ columns show; the caller sets it */
    int64_t intent;                  /* the last intent sequence that was given out; likewise */
    const struct key_range *range;   /* the target's rows that were compared; NULL for all */
    struct db *db;
    struct side_writer writers[SIDE_COUNT];
    struct arena rows; /* of the nets */
    struct arena arena;
};

struct repair repair_start(const struct compare_context *context, const struct compared_table *const *compared_tables,
                           size_t count);
/* Fails with CAUSE_DUPLICATE_KEY if several of the source's rows have the key. */
MUST_CHECK bool repair_add(struct repair *repair, size_t table, const struct row_difference *difference,
                           struct error *err);

static inline bool repair_is_empty(const struct repair *repair)
{
    return spool_length(&repair->spools[SIDE_SOURCE]) + spool_length(&repair->spools[SIDE_TARGET]) == 0;
}

/* Prepares to write on that connection to the target, outside a transaction. Does nothing the second time. */
MUST_CHECK bool repair_open(struct repair *repair, struct db *db, struct error *err);
/* Writes in the open transaction what has been added, and forgets it. */
MUST_CHECK bool repair_write(struct repair *repair, struct error *err);
/* In the same transaction: whether the table now has the rows that `wanted` sums up. */
MUST_CHECK bool repair_confirm(const struct repair *repair, size_t table, struct table_sum wanted, bool *is_equal,
                               struct error *err);
void repair_free(struct repair *repair);
