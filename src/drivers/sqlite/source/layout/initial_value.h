/* The value that an added column has in older rows. */
#pragma once

#include "drivers/sqlite/schema/table_info.h"

/*
 * Absent for a generated column. Returns false if the value is only a guess, which a comparison must then correct row
 * by row.
 */
bool sqlite_initial_value(const struct table_info *info, size_t column, struct arena *arena, struct value *value);

/*
 * Older SQLite reads DEFAULT TRUE or FALSE as an integer in the old rows of a text column. No row can store that, and
 * newer SQLite reads text there, so we do too.
 */
static inline struct value sqlite_with_text_affinity(const struct column *column, struct value read)
{
    bool is_truth = read.tag == VALUE_INTEGER && column->type_id == AFFINITY_TEXT && (uint64_t)read.integer <= 1;
    return is_truth ? value_text(read.integer ? "1" : "0") : read;
}
