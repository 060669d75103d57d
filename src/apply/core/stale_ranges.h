/*
 * A table's stale ranges are those in which a partition has gained or lost rows that the log does not show. The table
 * goes on streaming until it is past the change, and then only these ranges are refreshed.
 */
#pragma once

#include "apply/core/context.h"
#include "db/partition_range.h"

struct stale_range {
    const struct column *column; /* of the source table; NULL if the range has no bounds */
    struct partition_range bounds;
};

/* Whether a CHANGE_RANGE_GAP at that sequence has been recorded. */
bool stale_ranges_cover(struct context *context, size_t member, struct stale_range range, struct sequence at);
/* Records the range. A table with too many gets a gap instead. */
MUST_CHECK bool stale_ranges_add(struct context *context, size_t member, struct stale_range range, struct sequence at,
                                 struct error *err);
/* Records that the table's changes up to the sequence may concern rows that the target lacks. */
MUST_CHECK bool stale_ranges_extend(struct context *context, size_t member, struct sequence until, struct error *err);
/* Whether the table has streamed far enough for its refresh to begin. */
bool stale_ranges_are_due(const struct context *context, size_t member);
bool stale_ranges_any_due(const struct context *context);

struct stale_rows {
    struct key_range at_source;
    struct key_range at_target; /* for a copy */
    struct stale_range *ranges; /* those with bounds */
    size_t range_count;
};

static inline bool stale_rows_are_all(const struct stale_rows *rows)
{
    return rows->at_source.condition == NULL && rows->at_source.partitions == NULL;
}

/* Selects all rows if the table has no stale range, or if the member cannot tell the stale rows from the others. */
MUST_CHECK bool stale_ranges_select(struct context *context, size_t member, struct stale_rows *rows, struct error *err);
