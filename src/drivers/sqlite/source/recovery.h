/*
 * Restoring our tables after a migration tool has dropped them. Such a tool drops every table that its models lack, and
 * our triggers then fail every write.
 */
#pragma once

#include "drivers/sqlite/schema/objects.h"

/* In the journal's write transaction. Saves the watches and, given a log, the identity that it is read under. */
MUST_CHECK bool sqlite_recovery_back_up(struct sqlite_db *application, struct sqlite_db *journal,
                                        struct objects objects, const char *log, struct error *err);
/* Whether our triggers or the marker are in the file. */
bool sqlite_recovery_is_source(struct objects objects);
/* Gives the SQL that restores what was dropped, or "". */
MUST_CHECK bool sqlite_recovery_plan(struct sqlite_db *application, struct sqlite_db *journal, struct objects objects,
                                     struct arena *arena, const char **recovery_sql, struct error *err);
