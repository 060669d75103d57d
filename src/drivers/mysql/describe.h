#ifndef SPILLWAY_DRIVERS_MYSQL_DESCRIBE_H
#define SPILLWAY_DRIVERS_MYSQL_DESCRIBE_H

#include "db/db.h"

MUST_CHECK bool my_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err);

#endif
