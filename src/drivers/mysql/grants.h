/* Checks the user's privileges on the whole database. With less, information_schema hides some objects. */
#pragma once

#include "db/db.h"

/* The user as GRANT names it. */
MUST_CHECK bool grants_user(struct db *db, struct arena *arena, const char **user, struct error *err);
/* Adds a problem if a privilege is missing. `needed` is a list as in GRANT. */
MUST_CHECK bool grants_check(struct db *db, const char *needed, struct diagnostics *diagnostics, struct error *err);
/* If the error is a denial, and the user lacks this privilege, makes the GRANT its hint. Always false. */
bool grants_advise(struct db *db, const char *privilege, struct error *err);
