/*
 * Sends the writes to several tables in one packet. Each statement is taken to have the outcome that its caller
 * expects. If one has another, all are undone, and the caller repeats them singly, which explains the failure.
 */
#pragma once

#include "drivers/mysql/connection.h"

#define ANY_COUNT (-1)
#define ANY_OUTCOME ((struct my_outcome){.affected = ANY_COUNT, .duplicates = ANY_COUNT})

/* In a transaction. Until the batch ends, the connection takes only my_write. */
void write_batch_begin(struct db *db);
bool write_batch_is_full(struct db *db);
/* Runs one statement as my_run does, or adds it to the open batch. */
MUST_CHECK bool my_write(struct db *db, const struct mapping *mapping, struct sql *sql, struct my_outcome expected,
                         struct error *err);
/* Sends the batch if *is_written, and clears that unless all went as expected. Fails if repeating cannot help. */
MUST_CHECK bool write_batch_end(struct db *db, bool *is_written, struct error *err);
