#ifndef SPILLWAY_DRIVERS_POSTGRESQL_DESCRIBE_H
#define SPILLWAY_DRIVERS_POSTGRESQL_DESCRIBE_H

#include "db/db.h"

MUST_CHECK bool pg_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err);
/* "ONLY " unless the table is partitioned: tables that inherit from it are replicated in their own right. */
const char *pg_only(const struct table *table);

#endif
