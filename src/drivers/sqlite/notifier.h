/* Waiting for other connections' commits. */
#pragma once

#include "drivers/sqlite/connection.h"

struct notifier;

/* Monitors one or two files in one folder. `second` may be NULL. */
struct notifier *sqlite_notifier_open(struct sqlite_db *first, struct sqlite_db *second);
/* The contract is that of a driver's await_commit. The wakeup is not reset. */
MUST_CHECK bool sqlite_notifier_wait(struct notifier *notifier, int wakeup, int64_t timeout, struct error *err);
/* NULL is allowed. */
void sqlite_notifier_close(struct notifier *notifier);

bool sqlite_await_commit(struct db *db, int wakeup, int64_t timeout, struct error *err);
