/* The values of its partitioning column that a partition holds. */
#pragma once

#include "db/db.h"

/* The bounds are in the model encoding, and mean what those of a CHANGE_RANGE_DELETE do. */
struct partition_range {
    struct value from;
    struct value until;
};

/* Adds a condition, in parentheses, that selects the rows whose column lies in the range. */
void partition_range_add_condition(struct sql *sql, const struct column *column, const struct partition_range *range);
