/* Ties a set's members to the tables as they are now. */
#ifndef SPILLWAY_APPLY_BINDING_H
#define SPILLWAY_APPLY_BINDING_H

#include "catalog/sets.h"

struct binding {
    size_t count;             /* of members */
    struct mapping *mappings; /* one for each member */
    size_t *tap_of;           /* for each member */
    struct tap *taps;         /* one for each source table */
    size_t tap_count;
    size_t *first_member; /* for each tap */
    size_t *next_member;  /* for each member, the next with the same tap; `count` ends the chain */
};

/* Fails unless the member's source table is still as it was defined. */
MUST_CHECK bool member_find_source(const struct db *source, const struct schema *tables, const struct member *member,
                                   struct arena *arena, const struct table **table, struct error *err);
MUST_CHECK bool member_find_target(const struct db *target, const struct schema *tables, const struct member *member,
                                   struct arena *arena, const struct table **table, struct error *err);
/* Fails if the target lacks a column, or would silently alter the values of one. */
MUST_CHECK bool mapping_build(const struct db *source_db, const struct db *target_db, const struct table *source,
                              const struct table *target, const struct member *member, struct arena *arena,
                              struct mapping *mapping, struct error *err);
/* Makes the taps for binding->mappings. With `one_stream`, all get the same encoding. */
void binding_make_taps(struct binding *binding, const struct db *source, bool one_stream, struct arena *arena);

#endif
