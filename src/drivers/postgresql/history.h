/*
 * A position's token names the history that it lies in: the cluster, its timeline, and a mark. Two standbys can be
 * promoted to timelines of one number, so the random mark is also written to the database, on that timeline.
 */
#ifndef SPILLWAY_DRIVERS_POSTGRESQL_HISTORY_H
#define SPILLWAY_DRIVERS_POSTGRESQL_HISTORY_H

#include "drivers/postgresql/connection.h"

/* Names the present history for a log that starts now. */
MUST_CHECK bool pg_history_start(struct db *db, struct db *replication, const char *log, char token[TOKEN_SIZE],
                                 struct error *err);
/* Fails with ERROR_GAP unless the server's log has reached the position in that same history. */
MUST_CHECK bool pg_history_check(struct db *db, struct db *replication, const struct position *position,
                                 struct error *err);
/* Follows a promoted standby, if it has the slot and had received the log up to the position. */
MUST_CHECK bool pg_history_relocate(struct db *db, struct position *position, struct error *err);

#endif
