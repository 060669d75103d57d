/* Turns a connection's failures into errors. */
#pragma once

#include "drivers/sqlite/connection.h"

#define NEWER_SQLITE_REMEDY "run Spillway with a SQLite library as new as the application's"

/* Whether this errno means a full disk, a quota or a limit on file size. */
bool sqlite_is_out_of_space(int cause);
/* Fills in the error from the connection's latest failure. */
void sqlite_record_failure(struct sqlite_db *connection, struct error *err);
#define sqlite_fail(connection, err) (sqlite_record_failure((connection), (err)), error_result())
