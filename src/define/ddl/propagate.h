/* Redefines a set's members, and alters their target tables, after changes to the structure of their sources. */
#pragma once

#include "define/set/sets.h"

enum {
    MOST_POSTPONED_MEMBERS = 16
};

/* Members that are to stay as they are for now. */
struct postponed_members {
    int64_t generations[MOST_POSTPONED_MEMBERS];
    size_t count;
    int64_t failed; /* set_propagate_ddl gives the generation of the member at which it has failed, or 0 */
};

bool member_is_postponed(const struct postponed_members *postponed, const struct member *member);
/* Nothing may be writing the set. The site must be connected; its members and registrations are read again. */
MUST_CHECK bool set_propagate_ddl(struct session *session, struct set_site *site, struct postponed_members *postponed,
                                  struct error *err);
/* Whether the member's source table has changed, gone or come back since the member was defined. */
bool member_needs_propagation(const struct schema *tables, const struct member *member, struct arena *arena);
bool set_needs_propagation(const struct set_site *site, struct arena *arena);

/* The steps that a two-way set takes too. */

/* Keeps others from following DDL at the source until *holder is closed, and reads the source again. */
MUST_CHECK bool source_lock_for_propagation(struct session *session, struct source_site *source, struct db **holder,
                                            struct error *err);
/* If *is_missing under its name, *table is what it was renamed to, or NULL. */
MUST_CHECK bool member_find_present_source(struct session *session, const struct set_site *site,
                                           const struct member *member, const struct table **table, bool *is_missing,
                                           struct error *err);
/* Brings the registration up to date, and converts its staged changes, if that can be done. */
MUST_CHECK bool member_follow_registration(struct session *session, struct set_site *site, const struct member *member,
                                           struct error *err);
/* After that, for a renamed table: whether the member's waiting changes have come along to the new name. */
MUST_CHECK bool member_find_moved_reader(struct session *session, const struct set_site *site,
                                         const struct member *member, const struct table *table, bool *has_moved,
                                         struct error *err);
