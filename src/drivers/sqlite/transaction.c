#include "drivers/sqlite/transaction.h"

#include "drivers/sqlite/idle.h"
#include "drivers/sqlite/statement.h"

static bool command(struct sqlite_db *connection, const char *text, struct error *err)
{
    return sqlite_query_numbers(connection, text, NO_NUMBERS, NO_NUMBERS, err);
}

bool sqlite_transaction_begin_write(struct sqlite_db *connection, int64_t timeout, struct error *err)
{
    if (!sqlite_use_or_open(connection, err) || !sqlite_require_in_place(connection, err) ||
        !sqlite_prepare_to_write(connection, err)) {
        return false;
    }
    connection->timeout = timeout;
    if (!command(connection, "BEGIN IMMEDIATE", err)) {
        connection->timeout = WRITE_TIMEOUT;
        return false;
    }
    return true;
}

bool sqlite_transaction_begin_read(struct sqlite_db *connection, struct error *err)
{
    if (!sqlite_use_or_open(connection, err) || !sqlite_require_in_place(connection, err) ||
        !command(connection, "BEGIN", err)) {
        return false;
    }
    /* The first read fixes the snapshot, and this one also reloads a stale schema. */
    if (!command(connection, "SELECT 1 FROM main.sqlite_schema LIMIT 1", err)) {
        sqlite_transaction_rollback(connection);
        return false;
    }
    return true;
}

bool sqlite_transaction_commit(struct sqlite_db *connection, struct error *err)
{
    if (!command(connection, "COMMIT", err)) {
        return false;
    }
    connection->timeout = WRITE_TIMEOUT;
    return true;
}

void sqlite_transaction_rollback(struct sqlite_db *connection)
{
    sqlite_idle_end(connection);
    sqlite3 *handle = connection->handle;
    /* A statement that is left on a row would keep the file locked. */
    for (sqlite3_stmt *statement = NULL;
         handle != NULL && (statement = sqlite3_next_stmt(handle, statement)) != NULL;) {
        if (sqlite3_stmt_busy(statement)) {
            sqlite3_reset(statement);
        }
    }
    if (sqlite_in_transaction(connection)) {
        sqlite3_exec(handle, "ROLLBACK", NULL, NULL, NULL);
    }
    connection->timeout = WRITE_TIMEOUT;
    connection->copies.current = false;
    connection->deferring_target = NULL;

    sqlite_idle_begin(connection);
}
