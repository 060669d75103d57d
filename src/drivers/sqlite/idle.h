/*
 * Closes the handle of a connection that has been idle for a moment; the next use opens it again.
 *
 * A connection to a WAL file holds a shared lock while it is open. The application's last connection then cannot
 * checkpoint as it closes, and no connection can lock the file exclusively.
 */
#pragma once

#include "drivers/sqlite/connection.h"

/*
 * Lets the handle be closed, unless the connection is in a transaction or reading. All its statements must be cached or
 * kept ones, and the caller may touch neither them nor the handle before sqlite_idle_end.
 */
void sqlite_idle_begin(struct sqlite_db *connection);
/* The handle is NULL afterwards if it was closed. */
void sqlite_idle_end(struct sqlite_db *connection);
/* Finalizes the cached and the kept statements too. */
void sqlite_close_handle(struct sqlite_db *connection);

/*
 * Opening a handle parses the whole schema, which takes long with thousands of triggers. This spares that for a
 * question that was answered before: it returns a digest of the question and of the file's committed state, to be taken
 * before the read that answers it. Returns 0 if the handle is open, or if a later change might leave the digest the
 * same.
 */
uint64_t sqlite_idle_stamp(struct sqlite_db *connection, const void *question, size_t length);
