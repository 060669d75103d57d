/* A feed as a source. A commit sequence is a unit's number in the journal, in any epoch. */
#pragma once

#include "drivers/feed/connection.h"
#include "drivers/feed/journal.h"

extern const struct source_driver feed_source;

MUST_CHECK bool feed_open_log(struct db *db, const struct log_request *request, struct reader **reader,
                              struct error *err);
struct position feed_position_of(const struct feed_unit *unit, uint32_t epoch);
/* Fails, and so is always false. For any call that would read a segment's rows. */
bool feed_fail_without_rows(struct error *err);
/* The name of the lock that a named log's reader holds. */
const char *feed_reader_lock(const char *log, struct arena *arena);
