/*
 * What the merge has decided, so that all readers agree on it for ever. The records stay in the logs: the journal holds
 * only where they are, as extents. Those of an open unit are held until it commits, and then get its number.
 */
#ifndef SPILLWAY_DRIVERS_FEED_JOURNAL_H
#define SPILLWAY_DRIVERS_FEED_JOURNAL_H

#include "db/plan.h"

/* How far a log has been merged. */
struct feed_place {
    int64_t id;
    const char *name;
    int64_t bytes;
    int64_t line;       /* the number of the next */
    int64_t latest;     /* of the times that it has shown */
    int64_t merged;     /* the latest time of its commits */
    int64_t abend_line; /* if no backout has followed; or 0 */
    int64_t seal;       /* a digest of the ends of what was merged */
    int64_t stamp;      /* of the file when that was taken */
};

/* Consecutive lines of one log, all of them changes of one unit. */
struct feed_extent {
    int64_t start;
    int64_t length;
    int64_t line;
    int64_t digest;
};

/* A commit or an abend. They are numbered from 1, and a zeroed one stands for the start of the feed. */
struct feed_unit {
    int64_t number;
    int64_t chain; /* a digest of its closing record, and of all before it */
    int64_t time;
};

/* An extent of a unit or, if that is empty, the unit's end. */
struct feed_step {
    struct feed_unit unit; /* it has its chain only at the end */
    const char *log;
    struct feed_extent extent;
};

/* These add statements, for the caller to run in one transaction. */
void feed_journal_create(struct sql *sql);
void feed_journal_store_place(struct sql *sql, const struct feed_place *place);
void feed_journal_hold(struct sql *sql, int64_t log, const char *unit, const struct feed_extent *extent);
/* NULL stands for all of the log's open units. */
void feed_journal_drop(struct sql *sql, int64_t log, const char *unit);
void feed_journal_commit(struct sql *sql, int64_t log, const char *name, const struct feed_unit *unit,
                         const struct feed_extent *record);
void feed_journal_abend(struct sql *sql, int64_t log, const struct feed_unit *unit, const struct feed_extent *record);
void feed_journal_back_out(struct sql *sql, int64_t log);

MUST_CHECK bool feed_journal_require_format(struct db *store, struct error *err);
MUST_CHECK bool feed_journal_exists(struct db *store, bool *exists, struct error *err);
MUST_CHECK bool feed_journal_places(struct db *store, struct arena *arena, struct feed_place **places, size_t *count,
                                    struct error *err);
/* The last unit with this number or a lower one. */
MUST_CHECK bool feed_journal_unit(struct db *store, int64_t number, struct feed_unit *unit, struct error *err);
/* Some of the steps that follow the one at this offset of this unit. */
MUST_CHECK bool feed_journal_steps(struct db *store, int64_t number, int64_t start, struct arena *arena,
                                   struct feed_step **steps, size_t *count, struct error *err);
/* The first abend after that unit which no backout has followed. Its number is 0 if there is none. */
MUST_CHECK bool feed_journal_next_abend(struct db *store, int64_t number, struct arena *arena, struct feed_step *abend,
                                        struct error *err);
MUST_CHECK bool feed_journal_count_open(struct db *store, int64_t *units, struct error *err);

/* The named logs of the driver interface. They hold nothing back, and are listed only for `status` and `remove`. */
MUST_CHECK bool feed_journal_readers(struct db *store, struct arena *arena, struct result *names, struct error *err);
void feed_journal_plan_reader(struct db *db, const char *name, bool is_wanted, struct plan *plan);

#endif
