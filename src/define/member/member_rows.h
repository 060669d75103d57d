/* Plans a member's rows in the control tables, so that a saved plan can be run twice. */
#pragma once

#include "define/set/sets.h"

/* `old` is the member that this one replaces, or NULL. */
void member_rows_plan_insert(struct session *session, const struct set_site *site, const struct member *member,
                             const struct member *old);
/* Inserts the columns that `old` lacks, and updates the expressions that differ. */
void member_rows_plan_columns(struct session *session, const struct set_site *site, const struct member *member,
                              const struct member *old);
/* Deletes the member's rows at the control server and the target. */
void member_rows_plan_delete(struct session *session, const struct set_site *site, const struct member *member);
/* Updates the member's row in ibmsnap_subs_membr, unless its generation has changed since it was read. */
void member_rows_plan_update(struct session *session, const struct set_site *site, const struct member *member,
                             const char *assignments);
/* Deletes the stored rows of views that are no longer members. */
void member_rows_plan_delete_view_rows(struct session *session, struct db *target);
/* For a member that keeps its generation, but may have other names and columns. */
void member_rows_plan_replace(struct session *session, const struct set_site *site, const struct member *member,
                              const struct member *old);
