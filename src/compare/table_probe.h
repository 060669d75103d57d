/* Reads one member's rows at either end, outside any transaction, to tell whether its target table has lost values. */
#pragma once

#include "compare/compared_table.h"

struct probed_table {
    struct compare_context context;
    const struct projection *projection;
    const struct mapping *mapping;
    const struct registration *registration;
};

/* Whether the source can give the member's rows again. */
bool table_probe_can_compare(const struct probed_table *table);
/* Adds the hash of each row of one side to one of the sums, chosen by its key. */
MUST_CHECK bool table_probe_sum_rows(const struct probed_table *table, bool of_target, uint64_t *sums, size_t count,
                                     struct error *err);
/*
 * Looks among the chosen columns of the target table for one that has a single value, unlike the source's. Unless
 * `any_value`, that value is NULL or may be the column's default. Leaves *found alone if there is no such column.
 */
MUST_CHECK bool table_probe_find_blank_column(const struct probed_table *table, const bool *chosen, bool any_value,
                                              const struct column **found, struct error *err);
