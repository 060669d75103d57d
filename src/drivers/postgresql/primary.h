/*
 * Finds the present primary among the hosts that a URL lists. libpq takes the first that accepts writes, which an old
 * primary still does after a standby was promoted. The promoted one has the later timeline.
 */
#pragma once

#include "drivers/postgresql/connection.h"

/* One host of a URL, as libpq's parameters of these names. Each may be NULL. */
struct pg_host {
    const char *host;
    const char *hostaddr;
    const char *port;
};

/* For a new connection. Sets *successor to the host that has replaced the connected server, or to NULL. */
MUST_CHECK bool pg_primary_find(struct db *db, const struct pg_host **successor, struct error *err);
/* Fails with ERROR_RETRY once the connected server is known not to be the only primary. Never waits for a host. */
MUST_CHECK bool pg_primary_check(struct db *db, struct error *err);
void pg_primary_forget(struct db *db);
