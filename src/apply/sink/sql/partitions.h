/* Applies the changes by which a source tells that a partition's rows came or went. */
#pragma once

#include "db/partition_range.h"
#include "mapping/table_map.h"

/* Gives the change's bounds and their column. NULL if the member does not copy that column. */
const struct mapped_column *partition_bounds(const struct db *target, const struct mapping *mapping,
                                             const struct change *change, struct arena *arena,
                                             struct partition_range *range);
/*
 * Sets *is_exact to whether the bounds of changes[index] select the same rows in the target table as they did at the
 * source. The target has yet to take the changes before it. May read the whole target table.
 */
MUST_CHECK bool partition_check_bounds(struct db *target, const struct mapping *mapping, const struct change *changes,
                                       size_t index, bool *is_exact, struct error *err);
/* In the open transaction. The change has passed partition_check_bounds. */
MUST_CHECK bool partition_delete_rows(struct db *target, const struct mapping *mapping, const struct change *change,
                                      struct error *err);
