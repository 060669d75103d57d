/* Serializes commands that set up the same databases, with each other and with whoever follows DDL at their sources. */
#pragma once

#include "define/session.h"

typedef bool definition_work(struct session *session, const void *request, struct error *err);
/*
 * Runs work that creates whatever is missing, which another process may be creating too. The first try takes no locks,
 * so a rejected command leaves no lock file behind. If there is something to change, the work starts over with a lock
 * on each of its databases.
 */
MUST_CHECK bool definition_lock_run(struct session *session, definition_work *work, const void *request,
                                    struct error *err);
/* Takes the locks of the databases that the session has opened, resets the session, and runs the work. */
MUST_CHECK bool definition_lock_rerun(struct session *session, definition_work *work, const void *request,
                                      struct error *err);
/* Whether the running work holds the database's lock. For a connection to DB_CAPTURE, that is follow_ddl_lock. */
bool definition_lock_is_held(const struct session *session, const struct db *db);
