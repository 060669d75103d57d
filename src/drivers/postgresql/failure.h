/* Turns the server's and libpq's errors into Spillway's, with a kind, a cause and a hint. */
#pragma once

#include "drivers/postgresql/connection.h"

#define PG_PRIMARY_HINT                                                                                                \
    "give the primary server; a URL may list several hosts, and end in ?target_session_attrs=read-write"

/* Classifies the failure that the result, or else the connection, reports. Always false. */
bool pg_fail(struct db *db, const PGresult *result, struct error *err);
bool pg_is_index_limit(const struct error *err);
