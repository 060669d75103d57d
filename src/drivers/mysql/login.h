/* Connects and sets the session up. The library's waits are handed to the task, so that each can be cancelled. */
#pragma once

#include "db/db.h"

MUST_CHECK bool my_open(struct db *db, enum db_access access, struct error *err);
void my_close(struct db *db);
