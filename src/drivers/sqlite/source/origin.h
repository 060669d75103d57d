/*
 * Tags Apply's writes with their origin, to tell them from the application's, although a change scan sees only net
 * effects.
 *
 * Once Apply has the write lock, it scans all earlier changes. Just before committing, it stores its own rows in the
 * journal's table `claimed`, under a nonce that commits with those rows. The first scan to see that nonce makes the
 * rows an entry of their own, so a kill between the two commits does no harm.
 */
#pragma once

#include "drivers/sqlite/connection.h"

/* Does most of the scanning while the application can still write. */
MUST_CHECK bool sqlite_origin_before_begin(struct sqlite_db *connection, struct error *err);
MUST_CHECK bool sqlite_origin_set(struct db *db, int64_t *tag, struct error *err);
/* The last journal entry before the tagged transaction; 0 if none is open. */
int64_t sqlite_origin_start_entry(const struct sqlite_db *connection);
void sqlite_origin_note_table(struct sqlite_db *connection, const char *name);
/* These three do nothing unless a tagged transaction is open. */
MUST_CHECK bool sqlite_origin_before_commit(struct sqlite_db *connection, struct error *err);
void sqlite_origin_after_commit(struct sqlite_db *connection);
void sqlite_origin_after_rollback(struct sqlite_db *connection);
void sqlite_origin_free(struct sqlite_db *connection);
