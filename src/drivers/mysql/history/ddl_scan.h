/* Reads the binary log for its DDL alone, and lists the tables of our database that the statements name. */
#pragma once

#include "drivers/mysql/history/schema_history.h"
#include "drivers/mysql/source/stream.h"

struct named_table {
    const char *name;
    bool may_be_redefined; /* otherwise it was at most rebuilt */
    bool had_history;      /* under that name, before the statement */
};

struct ddl_scan {
    struct statement_observer observer;
    struct db *db;
    struct schema_history *history;
    bool replays; /* the statements are applied to the history */
    struct stream stream;
    struct arena arena;
    struct named_table *named; /* since the last ddl_scan_forget */
    size_t named_count;
};

/* The scan must not be moved, and must be closed. */
void ddl_scan_init(struct ddl_scan *scan, struct db *db, struct schema_history *history, bool replays);
/*
 * Reads from the history's checkpoint up to the place. Sets *is_lost, instead of failing, if that part of the log is
 * purged or damaged, or if this is another log.
 */
MUST_CHECK bool ddl_scan_resume(struct ddl_scan *scan, uint64_t place, bool *is_lost, struct error *err);
/* Starts at the end of the log. Only a scan that has read a transaction has a position, so this may write a mark. */
MUST_CHECK bool ddl_scan_start_at_end(struct ddl_scan *scan, bool may_write, struct error *err);
MUST_CHECK bool ddl_scan_to_end(struct ddl_scan *scan, struct error *err);
void ddl_scan_forget(struct ddl_scan *scan);
void ddl_scan_close(struct ddl_scan *scan);
