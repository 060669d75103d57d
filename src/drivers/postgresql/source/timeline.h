/*
 * Detects failovers and restores. A position's token names the cluster, its timeline, and a random mark. Two standbys
 * can be promoted to timelines of the same number, so the mark is also written to the database on that timeline. A
 * server that is restored from a file snapshot keeps all three, and its slots. So the token also names the last commit
 * that was read, and the start time of the server that sent it.
 */
#pragma once

#include "drivers/postgresql/query.h"

/* Makes the token for a log that starts now. */
MUST_CHECK bool pg_timeline_start(struct db *db, struct db *replication, const char *log, char token[TOKEN_SIZE],
                                  struct error *err);
/* Fails with ERROR_GAP on another timeline, and with ERROR_REWOUND if the server's WAL ends before the position. */
MUST_CHECK bool pg_timeline_check(struct db *db, struct db *replication, const struct position *position,
                                  struct error *err);

struct pg_commit {
    uint64_t end;
    int64_t time;
    int64_t server_start;
};

void pg_timeline_note_commit(char token[TOKEN_SIZE], struct pg_commit commit);
/*
 * If the server has restarted, and the idle slot has not confirmed the token's commit, decodes the WAL up to there
 * again. Fails with ERROR_REWOUND if the commit is missing.
 */
MUST_CHECK bool pg_timeline_check_commit(struct db *db, const char *slot, uint64_t confirmed, const char *token,
                                         int64_t server_start, struct error *err);
/* Moves the position to a promoted standby, if that has the slot and had received the WAL up to the position. */
MUST_CHECK bool pg_timeline_relocate(struct db *db, struct position *position, struct error *err);
