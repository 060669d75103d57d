/* What a server, a user and its tables need before they can be a source. */
#pragma once

#include "db/db.h"

/* Fails if the log would not hold whole rows. */
MUST_CHECK bool my_require_settings(struct db *db, struct error *err);
MUST_CHECK bool my_check_source(struct db *db, const struct source_table *source_tables, size_t count,
                                struct diagnostics *diagnostics, struct error *err);
/*
 * Fails with ERROR_RESTART unless the table has the description's column names, in the same order. Call it after a scan
 * and while that scan's metadata lock is held: a snapshot's rows are read by the names that the columns have now.
 */
MUST_CHECK bool my_require_columns(struct db *db, const struct source_table *source_tables, size_t count,
                                   struct error *err);
