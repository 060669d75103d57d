/* Gives described tables their ids and column numbers, from the schema history. */
#pragma once

#include "db/db.h"

/*
 * See identify_columns in db/role/source.h. Reads the log only if the description differs from the history, and
 * replaces a description that the log has overtaken.
 */
MUST_CHECK bool my_identify_columns(struct db *db, struct schema *tables, bool may_write, struct arena *arena,
                                    struct error *err);
