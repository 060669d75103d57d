/* Drops and creates a target table, for a change that no ALTER can make. */
#pragma once

#include "define/ddl/alter_state.h"

/* Whether the target can change a table's key and types only in this way. */
static inline bool table_needs_rebuilds(const struct alter_state *state)
{
    return state->db->driver->target->plan_drop_key == NULL;
}

/*
 * The table keeps its rows, and its attachments, in one transaction. If `is_loose`, it gets neither the
 * source's key nor its NOT NULL, so that any rows fit.
 */
MUST_CHECK bool table_rebuild(struct alter_state *state, bool is_loose, struct error *err);
/* On any target, for a table that has never been loaded. */
MUST_CHECK bool table_rebuild_unused(struct alter_state *state, struct error *err);
/* For a table that was altered before the end of its first load: its key and indexes are still to come. */
MUST_CHECK bool table_replan_after_load(struct alter_state *state, struct error *err);
