/*
 * Stores the order in which the merge has put the units (a feed's transactions), so that every reader sees that order.
 * The records stay in the logs: the journal stores only their extents. An open unit's extents are held apart until the
 * unit commits, and then get its number.
 */
#pragma once

#include "db/plan.h"

/* How far a log has been merged. */
struct feed_progress {
    int64_t id;
    const char *name;
    int64_t bytes;
    int64_t line;       /* the number of the next line */
    int64_t latest;     /* the latest time in any of its records */
    int64_t merged;     /* the latest time of its commits */
    int64_t abend_line; /* of an abend that no backout has followed; or 0 */
    int64_t checksum;   /* a digest of the first and last bytes that were merged */
    int64_t stamp;      /* of the file, when `checksum` was computed */
};

/* Consecutive lines of one log, all of them changes of one unit. */
struct feed_extent {
    int64_t start;
    int64_t length;
    int64_t line;
    int64_t digest;
};

/* A unit that a commit or an abend has closed. Numbers start at 1; a zeroed unit is the start of the feed. */
struct feed_unit {
    int64_t number;
    int64_t chain; /* a digest of its closing record, and of all earlier ones */
    int64_t time;
};

/* A row of the journal: an extent of a unit or, if the extent is empty, the unit's end. */
struct feed_entry {
    struct feed_unit unit; /* `chain` is valid only at the unit's end */
    const char *log;
    struct feed_extent extent;
};

/* These add statements, for the caller to run in one transaction. */
void feed_journal_create(struct sql *sql);
void feed_journal_store_progress(struct sql *sql, const struct feed_progress *progress);
void feed_journal_hold(struct sql *sql, int64_t log, const char *unit, const struct feed_extent *extent);
/* NULL stands for all of the log's open units. */
void feed_journal_drop(struct sql *sql, int64_t log, const char *unit);
void feed_journal_commit(struct sql *sql, int64_t log, const char *name, const struct feed_unit *unit,
                         const struct feed_extent *record);
void feed_journal_abend(struct sql *sql, int64_t log, const struct feed_unit *unit, const struct feed_extent *record);
void feed_journal_back_out(struct sql *sql, int64_t log);
void feed_journal_store_applied(struct sql *sql, const char *reader, int64_t number);
/* Deletes the log's units that all named readers have applied. Other units keep their numbers. */
void feed_journal_trim(struct sql *sql, const char *log);

MUST_CHECK bool feed_journal_require_format(struct db *store, struct error *err);
MUST_CHECK bool feed_journal_exists(struct db *store, bool *exists, struct error *err);
MUST_CHECK bool feed_journal_read_progress(struct db *store, struct arena *arena, struct feed_progress **stored,
                                           size_t *count, struct error *err);
/* The last unit with this number or a lower one. */
MUST_CHECK bool feed_journal_unit(struct db *store, int64_t number, struct feed_unit *unit, struct error *err);
/* The next entries, up to a limit, after the one at offset `start` of unit `number`. */
MUST_CHECK bool feed_journal_entries(struct db *store, int64_t number, int64_t start, struct arena *arena,
                                     struct feed_entry **entries, size_t *count, struct error *err);
/* The first abend after unit `number` that no backout has followed. Its number is 0 if there is none. */
MUST_CHECK bool feed_journal_next_abend(struct db *store, int64_t number, struct arena *arena, struct feed_entry *abend,
                                        struct error *err);
MUST_CHECK bool feed_journal_count_open(struct db *store, int64_t *units, struct error *err);

/* The named logs of the driver interface. Each keeps the units after its position from being trimmed. */
MUST_CHECK bool feed_journal_readers(struct db *store, struct arena *arena, struct result *names, struct error *err);
void feed_journal_plan_reader(struct db *db, const char *name, bool is_wanted, struct plan *plan);
