/* Turns incoming changes into the changes that a member's target type needs, on any route. */
#pragma once

#include "mapping/key_collision.h"
#include "mapping/table_map.h"

/* The values of a change's ibmsnap_ columns. */
struct change_metadata {
    const struct transaction *transaction;
    int64_t intent;
    enum operation operation;
};

/* Builds the member's target row in the arena. `before` may be NULL. The values are borrowed. */
struct value *transform_row(const struct db *target, const struct table_map *table_map, size_t member,
                            const struct value *after, const struct value *before,
                            const struct change_metadata *metadata, struct arena *arena);

struct transform {
    const struct db *target;
    const struct table_map *table_map;
    int64_t *intent;                   /* the last ibmsnap_intentseq assigned */
    struct key_collisions *collisions; /* for each member */
    struct batch output;
    size_t *barriers; /* indexes into `output` that no net may span; in its arena */
    size_t barrier_count;
    bool *was_delete; /* for each member: whether its last row was a delete */
};

/* Appends to transform->output. False if the member cannot be kept correct across this change. */
bool transform_add(struct transform *transform, size_t member, const struct change *change);
/* Adds a change that only empties the member's table. */
void transform_add_truncate(struct transform *transform, size_t member, const struct transaction *transaction);
void transform_free(struct transform *transform);
