/* The rows that partitions hold: by a range of one column's values, or as only the source can tell. */
#pragma once

#include "db/db.h"

/* The bounds are in the model encoding, and mean what those of a CHANGE_RANGE_DELETE do. */
struct partition_range {
    struct value from;
    struct value until;
};

/* Adds a condition, in parentheses, that selects the rows whose column lies in the range. */
void partition_range_add_condition(struct sql *sql, const struct column *column, const struct partition_range *range);

/* The rows of some of a table's partitions, past or present. A driver puts this first in a struct of its own. */
struct partition_subset {
    const struct table *table;
    const size_t *columns; /* that decide where a row belongs */
    size_t column_count;
    bool lost_rows; /* rows may have been removed, not only added */
    /* Asks the source, without reading the table. Each of `count` rows has `columns`, in the model encoding. */
    bool (*choose_rows)(const struct partition_subset *subset, struct db *db, const struct value *values, size_t count,
                        bool *is_chosen, struct error *err);
};
