/*
 * Tracks a table's partitions through ALTER TABLE, to tell which rows went when one was dropped or truncated. The log
 * has only its name, and by then the catalog may have lost its bounds.
 */
#pragma once

#include "drivers/mysql/history/schema_history.h"

/* Gives the version the partitioning in the table's SHOW CREATE TABLE. The version must have its columns. */
void partitioning_read(struct schema_version *version, struct cursor definition, struct arena *arena);
/* Whether the catalog shows what the replayed statements predict, as far as they gave the bounds. */
bool partitioning_is_predicted(const struct partitioning *predicted, const struct partitioning *found);
/* Whether the clause manages partitions, as DROP PARTITION does. Such a clause runs to the end of its statement. */
bool partitioning_is_command(struct cursor clause);
/* Adds to the version's removed ranges. False if rows may have gone that those do not cover. */
MUST_CHECK bool partitioning_apply(struct schema_version *version, struct cursor clause, struct arena *arena);
/*
 * Turns a removed range into constants for the column; see initial_value.h. NULL is no bound. False if the column's
 * values cannot express the range.
 */
MUST_CHECK bool partitioning_bounds(const struct partitioning *partitioning, struct value_range range,
                                    const struct column *column, struct arena *arena, const char **from,
                                    const char **until);
