/*
 * Alters a target table to match a change to its source. Each step is chosen from the table's current structure, so an
 * interrupted run can be repeated.
 */
#pragma once

#include "checkpoint/commands.h"
#include "define/ddl/altered_member.h"
#include "define/member/member_spec.h"

struct target_alteration {
    struct session *session;
    const struct set_site *site;
    const struct member *old;
    const struct column_diff *diff;
    const struct altered_member *altered;
    const struct projection *projection; /* of the altered member */
    bool reloads;                        /* the table will be reloaded; alter_target_run may set this too */
    enum first_load first_load;          /* out: how far it was before the change */
};

/* Gives the name of the member's target table, which an interrupted run may have changed; or NULL if it is gone. */
MUST_CHECK bool alter_target_find_name(const struct set_site *site, const struct member *member,
                                       const struct schema *tables, struct arena *arena, const char **name,
                                       struct error *err);
MUST_CHECK bool alter_target_run(struct target_alteration *alteration, struct error *err);
/* Gives a table that has been refreshed the key and types that its old rows did not fit. */
MUST_CHECK bool alter_target_tighten(struct session *session, const struct set_site *site,
                                     const struct projection *projection, struct error *err);
/* For a member whose source table was dropped while an interrupted run was following its rename. */
MUST_CHECK bool alter_target_undo_rename(struct session *session, const struct set_site *site,
                                         const struct member *member, struct error *err);
