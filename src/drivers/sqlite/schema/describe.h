/* The driver's `describe`. */
#pragma once

#include "db/db.h"

bool sqlite_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err);
