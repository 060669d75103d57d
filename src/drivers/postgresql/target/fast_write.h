/*
 * The fast path: prepared statements that take an array for each column, sent in a pipeline, and COPY for large
 * inserts.
 */
#pragma once

#include "drivers/postgresql/target/target_state.h"

/* The fast path cannot update such rows. */
bool pg_has_huge_value(const struct mapping *mapping, const struct row_list *rows);
/* Writes the nets of the chosen tables. Sets *exact unless an update missed its row. */
MUST_CHECK bool pg_fast_write(struct pg_target *target, const struct net *nets, const bool *chosen, bool *exact,
                              struct error *err);
MUST_CHECK bool pg_fast_update_row(struct pg_target *target, struct pg_table *table, enum fast_statement kind,
                                   const struct value *before, const struct value *after, bool *found,
                                   struct error *err);
