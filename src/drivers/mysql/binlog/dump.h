/*
 * Lists a server's binary log files, and receives their events. The library's reads block, so they run in a task of
 * their own.
 */
#pragma once

#include "db/db.h"

struct dump;

/* Where the log ends, and how its files are named. */
struct binlog_files {
    const char *stem; /* a file's name up to its number */
    uint64_t first;   /* the oldest file's number */
    uint64_t end;     /* a place */
    int64_t *sizes;   /* of each file from the first on */
};

MUST_CHECK bool dump_list_files(struct db *db, struct arena *arena, struct binlog_files *files, struct error *err);
/* Fills in only `stem` and `end`, which is cheaper. `row` may be NULL, and otherwise gets the server's status row. */
MUST_CHECK bool dump_find_end(struct db *db, struct arena *arena, struct binlog_files *files, struct result *row,
                              struct error *err);
bool binlog_files_contain(const struct binlog_files *files, uint64_t place);

/* Opens a new connection. A place that the server does not have fails with ERROR_GAP, here or in dump_next. */
MUST_CHECK bool dump_open(struct db *like, const char *stem, uint64_t place, struct dump **dump, struct error *err);
/* The event is valid until the next call. If none has come, event->at is NULL. */
MUST_CHECK bool dump_next(struct dump *dump, struct cursor *event, struct error *err);
MUST_CHECK bool dump_wait(struct dump *dump, int wakeup, int64_t timeout, struct error *err);
/* NULL is allowed. */
void dump_close(struct dump *dump);
