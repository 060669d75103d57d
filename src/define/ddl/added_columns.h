/* Gives a target's rows the value that the source's old rows have in a new column, so that they need no reload. */
#pragma once

#include "define/ddl/alter_state.h"
#include "mapping/schema_diff.h"

/* The source of an added column, if the rows that the table has are to get its initial value; or NULL. */
const struct column *added_columns_find_source(const struct alter_state *state, const char *name);
/*
 * Only once the column exists can the driver tell how the value is spelled for it. If the first guess was wrong, the
 * column is added again. Leaves *is_added false if the target cannot give old rows that value.
 */
MUST_CHECK bool added_columns_add(struct alter_state *state, const struct schema_diff *schema_diff,
                                  const struct schema_difference *difference, const struct column *source,
                                  bool *is_added, struct error *err);
/* Requires a reload if a new column is at the target already, and holds other values than the source's old rows got. */
MUST_CHECK bool added_columns_check(struct alter_state *state, struct error *err);
