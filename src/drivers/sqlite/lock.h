/*
 * Named locks. Each is one byte of the lock file, locked through an open file description so that threads exclude each
 * other.
 */
#pragma once

#include "drivers/sqlite/connection.h"

bool sqlite_try_lock(struct db *db, const char *name, bool *taken, struct error *err);
bool sqlite_is_locked(struct db *db, const char *name, bool *locked, struct error *err);

/* Shows that a log is being read, until the connection closes. */
MUST_CHECK bool sqlite_mark_log_active(struct sqlite_db *connection, const char *log, struct error *err);
/* Whether another connection has marked the log as active. */
MUST_CHECK bool sqlite_log_is_active(struct sqlite_db *connection, const char *log, bool *active, struct error *err);
