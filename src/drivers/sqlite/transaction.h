/* Plain SQLite transactions. The driver's own begin, commit and rollback add a target's work to these. */
#pragma once

#include "drivers/sqlite/connection.h"

MUST_CHECK bool sqlite_transaction_begin_read(struct sqlite_db *connection, struct error *err);
/* Waits this long for each lock, until the transaction ends. */
MUST_CHECK bool sqlite_transaction_begin_write(struct sqlite_db *connection, int64_t timeout, struct error *err);
MUST_CHECK bool sqlite_transaction_commit(struct sqlite_db *connection, struct error *err);
void sqlite_transaction_rollback(struct sqlite_db *connection);
