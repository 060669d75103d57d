/* What the catalog showed of a target table when Apply last found it intact. See apply/sink/sql/drift.h. */
#pragma once

#include "catalog/members.h"

/* A lock at the target. Its holder alters tables without losing values, and afterwards calls target_stamps_forget. */
#define ALTERING_LOCK "altering"

struct target_stamp {
    struct table_version version;
    const struct table *table; /* NULL if there is no stamp of the member's generation */
    bool source_has_changed;   /* so Spillway itself has altered the table since the stamp */
    bool has_mismatched;       /* the table has had a wrong structure since the stamp */
    bool is_stored;            /* of any generation */
};

/* Gives a stamp for each member. */
MUST_CHECK bool target_stamps_read(struct db *target, const struct set *set, const struct member *members, size_t count,
                                   struct arena *arena, struct target_stamp *stamps, struct error *err);
/* Adds the statement that stores a new stamp, or none if `version` is NULL. */
void target_stamp_add_update(struct sql *updates, const struct set *set, const struct member *member,
                             const struct table *table, const struct table_version *version);
MUST_CHECK bool target_stamp_note_mismatch(struct db *target, const struct set *set, const struct member *member,
                                           struct error *err);
/* Gives the table as it was stamped, or NULL, and how its version has changed since. */
MUST_CHECK bool target_stamp_compare(struct db *target, const struct set *set, const struct member *member,
                                     const struct table *table, struct arena *arena, const struct table **stamped,
                                     enum version_change *change, struct error *err);
/* Clears the set's stamps, so that its tables are accepted as they are now. */
MUST_CHECK bool target_stamps_forget(struct db *target, const struct set *set, struct error *err);
