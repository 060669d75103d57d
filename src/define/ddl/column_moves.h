/*
 * Orders the renames and drops of a target table's columns, so that no name is used twice.
 *
 * On MySQL each step commits by itself, and the member may be defined in another database. So each step is first noted
 * in the member's stored schema, where it stays until the member is redefined. After a kill the notes and the table
 * tell where the table and each column are, even if two were trading names or the source has changed again.
 */
#pragma once

#include "define/ddl/altered_member.h"

/* The name of a column that was set aside starts with this. */
#define SET_ASIDE_NAME "spillway_dropped"

struct column_move {
    const char
        *original;      /* its name in the old member; NULL if an interrupted run added it, or it is not the member's */
    const char *name;   /* NULL once it is gone */
    const char *wanted; /* NULL to drop it */
    bool is_foreign;    /* it is not the member's */
};

struct column_moves {
    const struct member *old;
    const struct member *member;
    bool ignores_case;
    bool is_resumed;           /* an earlier run was interrupted */
    struct column_move *items; /* one for each column of the target table */
    size_t count;
    struct arena *arena;
};

struct column_moves column_moves_start(const struct member *old, const struct altered_member *altered,
                                       const struct table *target, bool ignores_case, struct arena *arena);
bool column_moves_own(const struct column_moves *moves, const char *name);
/* Whether the noted steps, new columns and widenings account for all that differs between the two tables' columns. */
bool column_moves_explain(const struct column_moves *moves, const struct altered_member *altered,
                          const struct table *former, const struct table *present);
/* Gives the column to drop or rename next, or NULL at the end. *new_name is NULL for a drop. */
MUST_CHECK bool column_moves_next(struct column_moves *moves, struct column_move **move, const char **new_name,
                                  struct error *err);
/* For a column that cannot be dropped yet: frees its name instead. */
void column_moves_set_aside(struct column_moves *moves, struct column_move *move);
/* The old member's stored schema, with a note of the step to come. Without a move, that is adding the new columns. */
const char *column_moves_note(const struct column_moves *moves, const struct column_move *move, const char *new_name);
/* The name that the interrupted run wanted for the target table; or the member's own. */
const char *column_moves_table_name(const struct member *old, struct arena *arena);
