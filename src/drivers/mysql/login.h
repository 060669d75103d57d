/* Connects and sets the session up. The library's waits are handed to the task, so that each can be cancelled. */
#ifndef SPILLWAY_DRIVERS_MYSQL_LOGIN_H
#define SPILLWAY_DRIVERS_MYSQL_LOGIN_H

#include "db/db.h"

MUST_CHECK bool my_open(struct db *db, enum db_access access, struct error *err);
void my_close(struct db *db);

#endif
