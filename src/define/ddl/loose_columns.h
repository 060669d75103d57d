/*
 * Retypes a target column whose old values do not convert, and keeps the table's rows. Until the table has been
 * refreshed the column is "loose": it has a type that holds both old and new values, which is its old one or text.
 */
#pragma once

#include "define/ddl/alter_state.h"
#include "mapping/schema_diff.h"

/* Where no type holds both, as for bytes and text, the column gets its new type and is NULL until the refresh. */
MUST_CHECK bool loose_columns_add(struct alter_state *state, const struct schema_diff *diff,
                                  const struct schema_difference *difference, struct error *err);
/* Must come before any column is renamed. */
MUST_CHECK bool loose_columns_note_rename(struct alter_state *state, const char *name, const char *new_name,
                                          struct error *err);
/* Once the table has been refreshed: gives the loose columns their types. May ask for another refresh. */
MUST_CHECK bool loose_columns_tighten(struct alter_state *state, struct error *err);
