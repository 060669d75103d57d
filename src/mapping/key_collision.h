/*
 * Tracks target keys that the source does not enforce. Two source rows can hold such a key for a moment, as when they
 * swap keys. The second row overwrites the first at the target, and must survive when the first leaves the key. So we
 * count the source rows under each key, by hash. A key is resolved while that count equals the target's, which is one
 * or none.
 */
#pragma once

#include "base/map.h"
#include "model/position.h"

/* Zero-initialize. Holds the keys that rows take in the current batch, and the unresolved keys. */
struct key_collisions {
    struct map keys;
    size_t unresolved;
    struct sequence transaction; /* of the last change */
};

bool key_collisions_knows(const struct key_collisions *collisions, uint64_t key);
/* Records what the target has under a key, before the batch's first change. */
void key_collisions_seed(struct key_collisions *collisions, uint64_t key, bool is_live, bool is_stored);
/* Records that a row takes the key. Returns whether the row overwrites a stored one. */
bool key_collisions_insert(struct key_collisions *collisions, uint64_t key, uint64_t row);
/* Both return false if the target has a different row under the key, which must then be left alone. */
bool key_collisions_update(struct key_collisions *collisions, uint64_t key, uint64_t old_row, uint64_t new_row);
bool key_collisions_delete(struct key_collisions *collisions, uint64_t key, uint64_t row, bool stays_stored);
/* Records a truncate. */
void key_collisions_clear(struct key_collisions *collisions);
/* Resolves every key, by taking the target's count as the source's. */
void key_collisions_resolve_all(struct key_collisions *collisions);
/* Forgets the resolved keys once the batch is written. False if too many unresolved keys remain. */
bool key_collisions_prune(struct key_collisions *collisions);
void key_collisions_free(struct key_collisions *collisions);
