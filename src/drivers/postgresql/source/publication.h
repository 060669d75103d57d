/* Plans to add tables to a log's publication, with the replica identity that they need, and to remove them again. */
#pragma once

#include "db/db.h"

void pg_plan_own_tables(struct db *db, struct plan *plan);
MUST_CHECK bool pg_plan_watch(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                              struct plan *plan, struct error *err);
MUST_CHECK bool pg_plan_unwatch(struct db *db, const char *log, const char *schema, const char *name, struct plan *plan,
                                struct error *err);
