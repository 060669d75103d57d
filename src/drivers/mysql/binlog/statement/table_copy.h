/*
 * A statement that copies a table converts dates and times by its session's settings. That can change values in
 * columns that the statement does not name, and the log has no rows for it.
 */
#pragma once

#include "drivers/mysql/binlog/statement/statement.h"

/* Sets *cause if the statement may have changed the table's values so. `db` is asked about time zones, or NULL. */
MUST_CHECK bool table_copy_find_changes(struct db *db, const struct logged_statement *logged, const struct table *table,
                                        const char **cause, struct error *err);
