/* PostgreSQL retypes no column that a view uses. So the views are dropped and created again in the same transaction. */
#pragma once

#include "db/plan.h"

/* `columns` is a query for pairs of a table's OID and a column's number. */
MUST_CHECK bool pg_plan_drop_views(struct db *db, const char *columns, struct result *views, struct plan *plan,
                                   struct error *err);
/* The views get their options, owners, privileges, comments and triggers back. */
void pg_plan_restore_views(struct db *db, const struct result *views, struct plan *plan);
