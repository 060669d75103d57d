/* SQL for ranges of a table's primary key, which the engine itself compares. */
#pragma once

#include "db/db.h"

/* A condition on the table, whose key has the columns of the range's. */
const char *key_range_condition(const struct db *db, const struct table *table, const struct key_range *range,
                                struct arena *arena);
/* A range reader's find_key, for a table on this connection. `relation`, unless NULL, replaces it as the FROM item. */
MUST_CHECK bool key_range_find_key(struct db *db, const char *relation, const struct key_range *range, int64_t skipped,
                                   struct arena *arena, const struct value **key, struct error *err);
/* Whether the two tables' keys are known to sort alike, so that a range selects the same keys in both. `table` is the
 * mapping's target, perhaps with another key. */
bool key_range_fits_target(const struct db *source, const struct db *target, const struct mapping *mapping,
                           const struct table *table);
