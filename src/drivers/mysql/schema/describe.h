/* Reads the database's tables, columns, indexes and foreign keys from information_schema. */
#pragma once

#include "db/db.h"

MUST_CHECK bool my_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err);
/* The statement that would create the table. A NUL follows it. */
MUST_CHECK bool my_show_table(struct db *db, const char *name, struct arena *arena, struct cursor *definition,
                              struct error *err);
