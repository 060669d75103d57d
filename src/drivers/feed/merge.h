/*
 * Puts the units of all logs into one order: each log's own, and between logs that of their commit times. Whoever reads
 * the feed merges, in rounds that each hold the journal's write lock.
 */
#pragma once

#include "db/diagnostics.h"
#include "drivers/feed/description.h"
#include "drivers/feed/journal.h"

/* Set the first three fields, and zero the rest. */
struct feed_merger {
    struct db *store;
    const char *folder;
    const struct feed_description *description;
    struct feed_unit last;          /* in the journal, as of the latest round */
    bool has_more;                  /* another round would get further */
    bool is_waiting;                /* with committed units, for another log to get as far */
    bool is_blocked;                /* by an error that a person must fix; all before it is merged */
    struct error blocking_error;    /* set if is_blocked */
    struct diagnostics diagnostics; /* what else keeps records from being merged, or applied */
    int64_t idle_digest;            /* a digest of the files after the last round that finished */
    int64_t next_warning;
};

/* Does nothing if no file has changed. Being blocked is not a failure. */
MUST_CHECK bool feed_merge_round(struct feed_merger *merger, struct error *err);
MUST_CHECK bool feed_merge_all(struct feed_merger *merger, struct error *err);
/* Finds the problems that feed_merge_all would, but stores nothing. */
MUST_CHECK bool feed_merge_dry_run(struct feed_merger *merger, struct error *err);
