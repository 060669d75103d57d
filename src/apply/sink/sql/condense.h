/*
 * Reduces changes to their net effect. Each key gets a slot that records whether its row existed before, and what the
 * row is now. An update of the key empties one slot and fills another. Keys are compared by their bytes, so two forms
 * of one key (such as 'a' and 'A') become a delete and an insert. The result is right because deletes are written
 * first. Rows without a key are counted.
 */
#pragma once

#include "mapping/table_map.h"

bool condense_is_key_update(const struct change *change, const struct table_map *table_map);
/* Whether the change is an update that omits values which the target tables store. */
bool condense_omits_values(const struct change *change, const struct table_map *table_map);
/* Whether the change updates the key and omits values. Such a change cannot be condensed. */
bool condense_is_partial_key_update(const struct change *change, const struct table_map *table_map);
/*
 * Returns the net changes of each member, in the arena. The input must have no gap and no partial key update. Its
 * absent values may be filled in from earlier changes.
 */
struct net *condense_changes(const struct change *changes, size_t count, const struct table_map *table_map,
                             const struct sequence *sync_positions, struct arena *arena);
