/*
 * Keeps the application's updates working on published tables. PostgreSQL refuses an update if the table's replica
 * identity is missing, or covers columns that are not published, and the application's DDL can cause either. The guard
 * changes the identity, or else takes the table out of our publications. If a superuser has installed the event
 * trigger, this happens within the DDL's own transaction.
 */
#pragma once

#include "drivers/postgresql/query.h"

MUST_CHECK bool pg_guard_writes(struct db *db, struct error *err);
/* Plans nothing if the event trigger exists, or the role may not create it. */
MUST_CHECK bool pg_plan_guard_trigger(struct db *db, const struct result *found, struct plan *plan, struct error *err);
/* The catalog query that gives `found`. */
const char *pg_guard_trigger_sql(const struct db *db, struct arena *arena);
MUST_CHECK bool pg_plan_guard_removal(struct db *db, struct plan *plan, struct error *err);
