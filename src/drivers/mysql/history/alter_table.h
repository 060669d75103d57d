/* Applies the clauses of a logged ALTER TABLE to a version of the table. The caller applies a new table name. */
#pragma once

#include "drivers/mysql/binlog/statement/statement.h"
#include "drivers/mysql/history/schema_history.h"

/*
 * Raises the version's effect if values may have changed. False if a clause was not understood; the others are still
 * applied.
 */
MUST_CHECK bool alter_table_apply(struct schema_version *version, const struct logged_statement *logged,
                                  struct arena *arena);
