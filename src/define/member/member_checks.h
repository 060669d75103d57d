/* Checks on a planned member that need no query. */
#pragma once

#include "define/member/member_spec.h"

/* Fails unless the target accepts the names of the table and its columns. */
MUST_CHECK bool member_check_names(const struct planned_member *planned, const struct db *target, struct error *err);
/* Warns where a cascade will cause a reload. `is_copied` says for each source table whether it is in the set. */
void member_check_cascades(const struct projection *projection, const struct set_site *site, const bool *is_copied,
                           struct diagnostics *diagnostics);
/* Adds diagnostics about the member's key, its feed, and its fit with the set's other members. */
void member_check_in_set(const struct planned_member *planned, const struct set_site *site,
                         struct diagnostics *diagnostics);
/* For a member that keeps its position: fails unless the changes already staged have what it needs. */
MUST_CHECK bool member_check_backlog(const struct planned_member *planned, struct error *err);
