/* The source role's identify_columns and find_renamed, answered from the journal's layouts. */
#pragma once

#include "db/db.h"

/* Describes the tables again if the schema has changed since the last change scan. */
bool sqlite_identify_columns(struct db *db, struct schema *tables, bool may_write, struct arena *arena,
                             struct error *err);
bool sqlite_find_renamed(struct db *db, const struct table *former, struct sequence since, const struct schema *tables,
                         const struct table **found, struct error *err);
