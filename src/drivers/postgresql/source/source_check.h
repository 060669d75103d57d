/* Checks that a server, a role and its tables can serve as a source. */
#pragma once

#include "db/db.h"

MUST_CHECK bool pg_check_source(struct db *db, const struct source_table *source_tables, size_t count,
                                struct diagnostics *diagnostics, struct error *err);
