/*
 * The journal is the side file that turns the ring into a log. It holds a shadow of each watched table, entries with
 * the differences found between shadows and tables, and each log's position among those entries.
 */
#pragma once

#include "drivers/sqlite/connection.h"

/* One transaction. Its number is its creation time, so that numbers keep rising when the journal is replaced. */
struct journal_entry {
    int64_t number;
    int64_t nonce;  /* distinguishes it from an entry with the same number in another history */
    int64_t weight; /* roughly the memory that its changes take in a batch */
    int64_t bytes;
    int64_t origin;
};

/* Unless `create` is set, a missing journal fails with ERROR_GAP. */
MUST_CHECK bool sqlite_journal_open(const struct db *db, bool create, struct sqlite_db **journal, struct error *err);
struct position sqlite_position_of(const struct journal_entry *entry, uint32_t epoch);

/* The functions below need an open transaction. */

/* Makes an empty entry with a higher number than all others. */
MUST_CHECK bool sqlite_journal_next_entry(struct sqlite_db *journal, struct journal_entry *entry, struct error *err);
MUST_CHECK bool sqlite_journal_append(struct sqlite_db *journal, const struct journal_entry *entry, struct error *err);
MUST_CHECK bool sqlite_journal_last_number(struct sqlite_db *journal, int64_t *number, struct error *err);

MUST_CHECK bool sqlite_journal_start_log(struct sqlite_db *journal, const char *log, int64_t number, struct error *err);
/* Fails with ERROR_GAP unless the log was started no later than this entry, and has not been cut off. */
MUST_CHECK bool sqlite_journal_require_log(struct sqlite_db *journal, const char *log, int64_t number,
                                           struct error *err);
/* Fails with ERROR_GAP unless the journal continues from this position. Retains the later entries for the log. */
MUST_CHECK bool sqlite_journal_resume_log(struct sqlite_db *journal, const char *log, const struct position *from,
                                          struct journal_entry *entry, struct error *err);
/* Also cuts off idle logs that are too far behind, and deletes what no log needs. */
MUST_CHECK bool sqlite_journal_acknowledge(struct sqlite_db *journal, const char *log, int64_t number,
                                           struct error *err);
MUST_CHECK bool sqlite_journal_retained_bytes(struct sqlite_db *journal, const char *log, int64_t *bytes,
                                              struct error *err);
