/* Filters a target's rows down to those in a subset of the source's partitions, asking the source in chunks. */
#pragma once

#include "compare/compared_table.h"
#include "db/partition_range.h"

/* Whether the member's target has all the columns that decide where a row belongs. */
bool partition_filter_suits(const struct mapping *mapping, const struct partition_subset *subset);
/* Runs a query for all the target table's columns. */
MUST_CHECK bool partition_filter_scan(struct db *source, struct db *target, const struct mapping *mapping,
                                      const struct partition_subset *subset, const char *query, struct row_sink *output,
                                      struct error *err);
