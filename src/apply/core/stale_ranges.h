/*
 * A table's stale ranges are those in which a partition has gained or lost rows that the log does not show. The table
 * goes on streaming until it is past the change, and then only these ranges are refreshed.
 */
#pragma once

#include "apply/core/context.h"
#include "db/partition_range.h"

/* Whether a CHANGE_RANGE_GAP at that sequence has been recorded. */
bool stale_ranges_cover(struct context *context, size_t member, const struct mapped_column *column,
                        const struct partition_range *range, struct sequence at);
/* Records the range. A table with too many gets a gap instead. */
MUST_CHECK bool stale_ranges_add(struct context *context, size_t member, const struct mapped_column *column,
                                 const struct partition_range *range, struct error *err);
/* Whether the table has streamed far enough for its refresh to begin. */
bool stale_ranges_are_due(const struct context *context, size_t member);
bool stale_ranges_any_due(const struct context *context);

/* Conditions for the stale rows at the two ends. */
struct stale_rows {
    const char *at_source;
    const char *at_target;
};

/* Both are NULL if the table has no stale range, or no longer copies the partitioning column. */
struct stale_rows stale_ranges_select(struct context *context, size_t member);
