/*
 * Deferring rows that violate a unique constraint for the moment.
 *
 * SQLite checks unique constraints row by row, so two rows cannot swap values in place. A refused row waits in a
 * temporary table without constraints, where later changes reach it too, until all other rows have been written.
 */
#pragma once

#include "drivers/sqlite/target/row_store.h"

/* A zeroed struct is closed. */
struct deferred_rows {
    bool open;
    struct row_store store;
    struct arena arena;
    const char *columns; /* SQL: all columns that the target table stores, mapped or not */
    struct kept_statement copy;
};

MUST_CHECK bool sqlite_deferred_rows_open(struct deferred_rows *deferred, const struct row_store *table,
                                          struct error *err);
/* Moves the row at this address out of the table, and gives it these values. */
MUST_CHECK bool sqlite_deferred_rows_take(struct deferred_rows *deferred, struct row_store *table,
                                          const struct value *address, const struct value *row, struct error *err);
/* Moves all deferred rows into the target table, and drops the temporary table. */
MUST_CHECK bool sqlite_deferred_rows_flush(struct deferred_rows *deferred, const struct row_store *table,
                                           struct error *err);
/* Call after a flush, or after the transaction was rolled back. */
void sqlite_deferred_rows_close(struct deferred_rows *deferred);
