/* Prints the SQL that creates the control tables, for use before anything is defined. */
#pragma once

#include "define/session.h"

enum role {
    ROLE_SOURCE = 1,
    ROLE_CONTROL = 2,
    ROLE_TARGET = 4,
};

/* `roles` is a bit mask of enum role. The SQL holds no identity, so it can be run on any number of databases. */
MUST_CHECK bool control_sql_print(struct session *session, const char *database, unsigned roles, FILE *out,
                                  struct error *err);
