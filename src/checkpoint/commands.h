/* What commands do to a set's checkpoint while no Apply writes the tables in question. Most go into a plan. */
#pragma once

#include "catalog/members.h"
#include "checkpoint/checkpoint.h"

void checkpoint_plan_set(struct plan *plan, struct db *target, const char *set_id, const char *source_id);
void checkpoint_plan_set_removal(struct plan *plan, struct db *target, const char *set_id);
/* The set's next member starts afresh. */
void checkpoint_plan_reset(struct plan *plan, struct db *target, const char *set_id);
/* Gives a direct set the start of the log that a command has begun for it. */
MUST_CHECK bool checkpoint_start_set(struct db *target, const char *set_id, const char *source_id,
                                     const char *source_label, const struct position *position, int64_t generation,
                                     struct error *err);

/* A member's row. */
struct member_row {
    struct db *target;
    const struct set *set;
    const struct member *member;
    const char *sender; /* tells apart the replicas that write to one master's table; NULL matches any */
};

/* `generation` is SQL, which may give NULL to make a saved plan fail. */
void checkpoint_plan_table(struct plan *plan, struct member_row row, const char *generation, const char *after_load);
/* For a member that takes over the row of that generation. The table keeps the indexes that it has yet to get. */
void checkpoint_plan_takeover(struct plan *plan, struct member_row row, int64_t generation, const char *after_load);
void checkpoint_plan_table_removal(struct plan *plan, struct member_row row);
void checkpoint_plan_rename(struct plan *plan, struct member_row row, const char *name);
void checkpoint_plan_after_load(struct plan *plan, struct member_row row, const char *after_load);
/* See define/ddl/objects/object_record.h. */
void checkpoint_plan_objects(struct plan *plan, struct member_row row, const char *objects);
/* The member was redefined to match its source, so Apply must not treat that as an edit. `cause` may be NULL. */
void checkpoint_plan_redefinition(struct plan *plan, struct member_row row, bool reloads, const char *cause);
/* The table takes no more changes, and the sets that read it as a CCD table wait. */
void checkpoint_plan_manual_load(struct plan *plan, struct member_row row);
/* The table has the changes up to the set's position, and can get no later ones. */
void checkpoint_plan_gap(struct plan *plan, struct member_row row, const char *cause);
/* Whether the table is to get its source's NOT NULL constraints, once it has the changes that came before them. */
void checkpoint_plan_not_null(struct plan *plan, struct member_row row, bool is_awaited);
MUST_CHECK bool checkpoint_read_looseness(struct member_row row, struct arena *arena, struct looseness *looseness,
                                          struct error *err);
MUST_CHECK bool checkpoint_store_looseness(struct member_row row, struct looseness looseness, struct arena *arena,
                                           struct error *err);
MUST_CHECK bool checkpoint_awaits_not_null(struct member_row row, struct arena *arena, bool *awaits, struct error *err);

enum first_load {
    FIRST_LOAD_DONE,    /* or the table's rows came from elsewhere */
    FIRST_LOAD_AWAITED, /* the table has no rows yet */
    FIRST_LOAD_BEGUN    /* some ranges have committed */
};

MUST_CHECK bool checkpoint_read_first_load(struct member_row row, struct arena *arena, enum first_load *first_load,
                                           struct error *err);
/* Gives the name under which the checkpoint has the member's table, which a rename changes first. */
MUST_CHECK bool checkpoint_find_table(struct member_row row, struct arena *arena, const char **name, struct error *err);
/* These two run at once. The first clears the table's sync position, ahead of a change to its structure. */
MUST_CHECK bool checkpoint_require_load(struct member_row row, struct arena *arena, struct error *err);
/* Builds the keys and indexes that the set's tables would get only after their loads. */
MUST_CHECK bool checkpoint_build_indexes(struct db *target, const char *set_id, struct arena *arena, struct error *err);

/* A table belongs to one set, but a master table also takes changes from any number of replicas. */
static inline const char *checkpoint_sender_of(const struct set *set)
{
    return set->is_to_master ? set->id : "";
}
