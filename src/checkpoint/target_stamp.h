/* What a target table looked like in the catalog when Apply last found it intact. apply/sink/sql/drift.h has its use.
 */
#pragma once

#include "catalog/members.h"

/* A lock at the target. Its holder alters tables without losing values, and afterwards calls target_stamps_forget. */
#define ALTERING_LOCK "altering"

struct target_stamp {
    struct table_version version;
    const struct table *table; /* NULL if there is no stamp of the member's generation */
    bool source_has_changed;   /* so Spillway has altered the table itself since */
    bool has_mismatched;       /* the table has been seen with a wrong structure since */
    bool is_stored;            /* of any generation */
};

/* Gives one for each member. */
MUST_CHECK bool target_stamps_read(struct db *target, const struct set *set, const struct member *members, size_t count,
                                   struct arena *arena, struct target_stamp *stamps, struct error *err);
/* Adds the statement that stores a new stamp, or none if `version` is NULL. */
void target_stamp_add_update(struct sql *updates, const struct set *set, const struct member *member,
                             const struct table *table, const struct table_version *version);
MUST_CHECK bool target_stamp_note_mismatch(struct db *target, const struct set *set, const struct member *member,
                                           struct error *err);
/* Comes before Spillway alters the table, which would hide that someone else has. */
MUST_CHECK bool target_stamp_check(struct db *target, const struct set *set, const struct member *member,
                                   const struct table *table, struct arena *arena, struct error *err);
/* Has the set's tables taken as they are now. */
MUST_CHECK bool target_stamps_forget(struct db *target, const struct set *set, struct error *err);
