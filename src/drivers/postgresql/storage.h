/*
 * Indexes and prunes CD tables. Their BRIN index costs a fraction of a B-tree to write and to read by ranges. In return
 * we maintain its summaries ourselves: every scan reads the pages that have none, and a summary never narrows.
 */
#pragma once

#include "db/db.h"

const char *pg_storage_index_sql(const struct db *db, const struct table *table, const char *column,
                                 struct arena *arena);
MUST_CHECK bool pg_storage_summarize(struct db *db, const struct table *table, struct error *err);
MUST_CHECK bool pg_storage_prune(struct db *db, const char *table, const char *condition, struct error *err);
const char *pg_storage_quick_prune_sql(const struct db *db, const char *table, const char *condition,
                                       struct arena *arena);
