/*
 * Repeats at the target the foreign key actions that the source's log leaves out. The log shows only which parent row
 * was deleted or updated, so the referring rows are looked up in the target tables, level by level.
 */
#pragma once

#include "apply/sink/sql/condense.h"
#include "db/db.h"

/*
 * Whether this CHANGE_CASCADE or CHANGE_INDIRECT_CASCADE can be repeated for the member. False if the target table
 * compares the referring columns differently from the source, or if an intermediate table has no usable copy.
 */
bool cascade_is_traceable(const struct table_map *table_map, const struct sequence *sync_positions, size_t member,
                          const struct change *change);
/* How many of the changes can be condensed before the cascades among them must be applied. A range ends a run. */
size_t cascade_run_length(const struct table_map *table_map, const struct change *changes, size_t count);
/* Applies the cascades among the changes, in the open transaction. Clears `has_rows` where rows may be deleted. */
MUST_CHECK bool cascade_apply(struct db *target, const struct table_map *table_map,
                              const struct sequence *sync_positions, const struct change *changes, size_t count,
                              bool *has_rows, struct error *err);
