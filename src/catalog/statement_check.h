/* Checks the SQL that a set is to run before or after each cycle. */
#pragma once

#include "catalog/sets.h"

/* Without a closing semicolon. */
const char *statement_text(const char *sql, struct arena *arena);
/* Fails unless the statement can run there without ending the cycle's transaction. */
MUST_CHECK bool statement_check(const struct db *db, const struct set_statement *statement, struct arena *arena,
                                struct error *err);
