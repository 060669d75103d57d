/*
 * Keeps a schema history in the source's control tables. Any number of processes may extend it: a write succeeds only
 * if the revision is still the one that was loaded.
 */
#pragma once

#include "db/db.h"
#include "drivers/mysql/history/schema_history.h"

#define VERSION_TABLE "spillway_table_version"
#define CHECKPOINT_TABLE "spillway_version_checkpoint"

struct plan;

/* Plans the tables, whether or not they exist. */
void history_store_plan_tables(struct db *db, struct plan *plan);
MUST_CHECK bool history_store_exists(struct db *db, bool *exists, struct error *err);
/* False, also on an error, at a replica and at a server that was made read-only. */
bool history_store_is_writable(struct db *db);
/* Replaces the history. A history of only heads must not be saved. */
MUST_CHECK bool history_store_load(struct db *db, bool only_heads, struct schema_history *history, struct error *err);
/* Leaves history->is_unsaved set if another process has saved first. */
MUST_CHECK bool history_store_save(struct db *db, struct schema_history *history, struct error *err);
/* Stores only the checkpoint. Clears *is_current instead if another process has saved versions since the load. */
MUST_CHECK bool history_store_advance(struct db *db, const struct schema_history *history, bool *is_current,
                                      struct error *err);
