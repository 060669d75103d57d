/*
 * A set that is its log's only reader pauses a long load in ranges now and then, and applies the changes so far to all
 * its tables, the half-loaded ones too. The source can then free that log, and the load goes on with a later start.
 */
#pragma once

#include "apply/sync/ranges/range_worker.h"

bool load_pause_is_due(const struct range_load *load);
/* Once the workers have ended: records the pause for each table that has some of its ranges. */
MUST_CHECK bool load_pause_begin(struct range_load *load, struct error *err);
/* Before the workers start: deals with the rows that changes have put into the ranges that are left. */
MUST_CHECK bool load_pause_clear_pending_ranges(const struct fill *fill, struct range_table *table, struct error *err);
