/* Pruning of the CD tables. */
#pragma once

#include "db/db.h"

/*
 * Removes the staged changes that every member has applied, and those that are past the retention limits. `all_tables`
 * visits every CD table, for rows that an interrupted pruning or a cold start left behind.
 */
MUST_CHECK bool capture_prune(struct db *capture, bool all_tables, struct error *err);
