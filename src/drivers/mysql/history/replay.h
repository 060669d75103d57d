/*
 * Applies logged DDL to a schema history.
 *
 * Whoever finds the catalog equal to the heads takes their ids and numbers without reading the log. So DDL that brings
 * a table back to the look of its confirmed version must also bring back that version's identities, and is a gap:
 * - A table that takes the name of another continues the other's history, as after an online schema change.
 * - A column that is dropped and added again, in the same place and with the same type, keeps its number.
 */
#pragma once

#include "drivers/mysql/binlog/statement/statement.h"
#include "drivers/mysql/history/schema_history.h"

/* The name of one of the statement's tables, or NULL if that table is in another database. */
const char *replay_local_name(const struct logged_statement *logged, size_t table, const char *database,
                              enum name_case name_case);
void replay_statement(struct schema_history *history, const struct logged_statement *logged, const char *database);
