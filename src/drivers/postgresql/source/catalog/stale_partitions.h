/* Finds the rows that a CHANGE_RANGE_GAP without bounds concerns, from the notes that partitions.h has left. */
#pragma once

#include "db/partition_range.h"

MUST_CHECK bool pg_find_stale_partitions(struct db *db, const char *log, const struct table *table,
                                         struct sequence since, const char *ranges, struct arena *arena,
                                         const struct partition_subset **subset, struct error *err);
/* A FROM item that has the range's rows. The open transaction holds the table's locks, so no partition changes its
 * name. */
MUST_CHECK bool pg_range_relation(struct db *db, const struct key_range *range, struct arena *arena,
                                  const char **relation, struct error *err);
