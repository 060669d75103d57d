/*
 * Gives a target table a new primary key, and keeps its rows. If they fit that key, it is added at once. Otherwise the
 * table awaits it until after its refresh, and meanwhile has a "match index" on the columns by which the refresh is to
 * match its rows with the source's.
 */
#pragma once

#include "define/ddl/alter_state.h"

/* Before the columns are altered, so that those of the old key are free to change. */
MUST_CHECK bool loose_key_drop(struct alter_state *state, struct error *err);
/* After that. Also rebuilds a table that needs it. */
MUST_CHECK bool loose_key_settle(struct alter_state *state, struct error *err);
/* Once the table has been refreshed. */
MUST_CHECK bool loose_key_add(struct alter_state *state, struct error *err);
/* Whether the target table has a match index. */
bool loose_key_can_match(const struct table *table);
/* Makes the columns of the match index the mapping's key. Returns false if the rows cannot be matched. */
bool loose_key_match_rows(struct mapping *mapping, struct arena *arena);
