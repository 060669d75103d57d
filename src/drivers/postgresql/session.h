/* Opens and closes sessions, rules out connection poolers, and pins the settings that our SQL assumes. */
#pragma once

#include "drivers/postgresql/query.h"

MUST_CHECK bool pg_open(struct db *db, enum db_access access, struct error *err);
/* A connection that speaks the replication protocol, and plain SQL too. */
MUST_CHECK bool pg_open_replication(const struct db *like, struct db **db, struct error *err);
void pg_close(struct db *db);
bool pg_is_reusable(struct db *db);
