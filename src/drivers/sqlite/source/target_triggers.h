/*
 * Makes our triggers fire in a file that is both target and source, although a target's connection has triggers
 * switched off.
 */
#pragma once

#include "drivers/sqlite/connection.h"

/*
 * Refreshes the temporary copies of our triggers; temporary triggers always fire. Call this in each write transaction.
 */
MUST_CHECK bool sqlite_target_triggers_refresh(struct sqlite_db *connection, struct error *err);
