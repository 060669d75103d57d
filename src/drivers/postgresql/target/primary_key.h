/*
 * Changes a target table's primary key. A plain ADD PRIMARY KEY locks readers out while it builds the index and looks
 * for NULLs, so both are done beforehand under weaker locks, and the result is swapped in.
 */
#pragma once

#include "db/db.h"

/* Also drops what an unfinished swap has left. */
MUST_CHECK bool pg_plan_drop_key(struct db *db, const struct table *table, struct plan *plan, struct error *err);
MUST_CHECK bool pg_plan_key_swap(struct db *db, const struct table *table, const struct index *key, struct plan *plan,
                                 struct error *err);
