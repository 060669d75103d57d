/* Applies the changes that report a source partition's rows as added or removed. */
#pragma once

#include "apply/core/stale_ranges.h"
#include "mapping/table_map.h"

/* The change's range, in the model encoding. */
struct stale_range partition_find_range(const struct db *target, const struct mapping *mapping,
                                        const struct table *source, const struct change *change, struct arena *arena);
/*
 * Sets *is_exact to whether the bounds of changes[index] select the same rows in the target table as they did at the
 * source. The target has yet to take the changes before it. May read the whole target table.
 */
MUST_CHECK bool partition_check_bounds(struct db *target, const struct mapping *mapping, const struct change *changes,
                                       size_t index, bool *is_exact, struct error *err);
/* In the open transaction. The change has passed partition_check_bounds. */
MUST_CHECK bool partition_delete_rows(struct db *target, const struct mapping *mapping, const struct change *change,
                                      struct error *err);
