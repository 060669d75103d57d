/*
 * Keeps a log reader's schema history ahead of the reader, and the stored checkpoint close behind it. The checkpoint is
 * where the next search for DDL starts, so no search covers much more than what the foremost reader has yet to read.
 */
#pragma once

#include "db/db.h"
#include "drivers/mysql/binlog/binlog_filter.h"

/* A zeroed follower can be freed. A started one must not be moved. */
struct history_follower {
    struct statement_observer observer;
    struct db *db;
    struct binlog_filter *filter;
    struct schema_history history;
};

/*
 * The reader starts at the place. These fail with ERROR_RESTART, as does the decoder, once the history has a later
 * version of a table than the filter's.
 */
MUST_CHECK bool history_follower_start(struct history_follower *follower, struct db *db, struct binlog_filter *filter,
                                       uint64_t place, struct error *err);
/* The reader has decoded all up to the position, and nothing after it. */
MUST_CHECK bool history_follower_pass(struct history_follower *follower, const struct binlog_position *reached,
                                      struct error *err);
void history_follower_free(struct history_follower *follower);
