/* Recovers the labels of an ENUM or a SET, in which the catalog shows each character beyond U+FFFF as a "?". */
#pragma once

#include "db/db.h"

bool enum_labels_may_be_hidden(const struct column *column);
/*
 * Puts the true labels into a column's definition from SHOW CREATE TABLE. Finding them takes a temporary table; if the
 * user may not have one, the column becomes a VARCHAR.
 */
MUST_CHECK bool enum_labels_restore(struct db *db, const struct table *table, size_t column, struct arena *arena,
                                    const char **definition, struct error *err);
