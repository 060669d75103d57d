/* A target table while it is being altered, and the ways to run one step on it. */
#pragma once

#include "define/ddl/alter_target.h"
#include "define/ddl/column_moves.h"
#include "mapping/schema_diff.h"

struct alter_state {
    struct target_alteration *alteration;
    struct db *db;
    struct arena *arena;
    const struct member *member;
    const struct table *table;
    struct column_moves moves;
    struct plan plan;           /* the next step */
    struct looseness looseness; /* as it is stored */
    bool needs_rebuild;
};

/* Reads the table's structure again. */
MUST_CHECK bool alter_state_describe(struct alter_state *state, struct error *err);
/* Must come before any step that invalidates the target's rows. */
MUST_CHECK bool alter_state_require_reload(struct alter_state *state, struct error *err);
/* Must come before any step that makes the table looser than that. */
MUST_CHECK bool alter_state_store_looseness(struct alter_state *state, struct looseness looseness, struct error *err);
/* Whether only the target has the column. */
bool alter_state_is_extra(const struct alter_state *state, const char *column);
/* Stores where the columns are, and the move that is about to be made, if any. See column_moves.h. */
MUST_CHECK bool alter_state_note_step(struct alter_state *state, const struct column_move *move, const char *new_name,
                                      struct error *err);

/* Plans and runs the step that removes a difference in a column, or notes that only a rebuild can. */
MUST_CHECK bool alter_state_fix(struct alter_state *state, const struct schema_diff *diff,
                                const struct schema_difference *difference, const char *initial,
                                enum value_conversion conversion, struct error *err);

/* These run the plan, and free it. */

MUST_CHECK bool alter_state_run(struct alter_state *state, struct error *err);
/* For a plan that alters the column, or drops it if `source` is NULL. See objects/obstacles.h. */
MUST_CHECK bool alter_state_run_on_column(struct alter_state *state, const char *name, const struct column *source,
                                          struct error *err);
/* For a plan that renames the column, or the table if `column` is NULL. The target's views get the new name too. */
MUST_CHECK bool alter_state_run_rename(struct alter_state *state, const char *column, const char *new_name,
                                       struct error *err);

/* Whether the target refused the step itself, so that another way may succeed. */
bool alter_was_rejected(const struct error *err);
/* Whether it did so because of the table's rows. */
bool alter_was_rejected_for_rows(const struct error *err);
