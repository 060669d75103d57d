/*
 * Gives a target table a new primary key, and keeps its rows. If they fit that key, it is added at once. Otherwise the
 * table awaits it until after its refresh, and meanwhile has a "match index" on the columns by which the refresh is to
 * match its rows with the source's, and a "range index" on the new key.
 *
 * A refresh in ranges of the new key first **fills** that key into the rows that it can match, and deletes nothing. It
 * then compares each range by both keys, and lastly deletes the rows that are left without the new key.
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
/* Makes the columns of the match index the mapping's key, or adds them to it. False if the rows cannot be matched. */
bool loose_key_match_rows(struct mapping *mapping, bool keeps_key, struct arena *arena);
/* The target table as if it had its new key; or NULL if it cannot be refreshed in ranges of that. */
const struct table *loose_key_as_keyed(const struct mapping *mapping, struct arena *arena);
bool loose_key_needs_filling(const struct mapping *mapping, struct arena *arena);
