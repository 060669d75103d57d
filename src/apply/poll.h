/*
 * Members whose rows come from a query and not from the log: refresh-only tables, views, aggregates, and readers of CCD
 * tables. The query's rows wait in a spool, and are written in the cycle's transaction.
 */
#ifndef SPILLWAY_APPLY_POLL_H
#define SPILLWAY_APPLY_POLL_H

#include "apply/ccd_bounds.h"
#include "apply/outlet.h"
#include "model/spool.h"

struct poll {
    struct run *run;
    size_t member;
    struct spool rows;
    bool borrows_rows;
    bool is_pending;  /* rows are to be written */
    bool starts_over; /* they are all that there are, and what the table has does not count */
    bool has_changes; /* each starts with a commit sequence, an operation, a commit time and the predicate's verdict */
    bool has_news;    /* of a change aggregate: its source has changed in this cycle */
    struct buffer token; /* what spillway_member.polled is to hold */
    struct buffer stored_token;
    struct arena arena;
    struct result registered; /* the bounds of a CCD table, from ibmsnap_register */
    uint64_t stamp;           /* of that table, when it was read */
    int64_t looked_at;
    int64_t former_bytes; /* of the rows that a view had */
};

enum {
    POLLED_COMMITSEQ,
    POLLED_OPERATION,
    POLLED_LOGMARKER,
    POLLED_VERDICT,
    POLLED_FIRST_COLUMN
};

/*
 * Sets poll->is_pending if there is something to write. A change aggregate looks at the changes up to `end`. The others
 * read in the open transaction of run->source.
 */
MUST_CHECK bool poll_look(struct poll *poll, struct sequence end, struct error *err);
/* Looks for all that do not follow the log, in one snapshot, so that they agree with each other. */
MUST_CHECK bool polls_look(struct poll *polls, size_t count, struct error *err);
MUST_CHECK bool poll_write(struct poll *poll, struct outlet *outlet, struct error *err);
void poll_free(struct poll *poll);

/* For the feeds. Adds the query's rows to the spool, and their hashes to *content. */
MUST_CHECK bool poll_scan(struct poll *poll, struct db *db, const char *query, uint64_t *content, struct error *err);
/*
 * The start of the token, which changes with the member's definition. Sets *rest to what follows it in the stored one,
 * or NULL.
 */
void poll_start_token(struct poll *poll, uint64_t seed, const char **rest);
/* Fails if the member may not start over. */
MUST_CHECK bool poll_start_over(struct poll *poll, struct error *err);

/* Empties the member's table, in such a way that those who read it as a CCD table notice. */
MUST_CHECK bool poll_clear(const struct poll *poll, struct outlet *outlet, const struct transaction *transaction,
                           struct error *err);

/* ccd_feed.c. The first comes before the snapshot, which must hold all that the registration promises. */
MUST_CHECK bool ccd_feed_prepare(struct poll *poll, struct error *err);
MUST_CHECK bool ccd_feed_locate(const struct poll *poll, struct ccd_address *address, struct error *err);
/* Notes in ibmsnap_pruncntl how far the set has read CCD tables. */
MUST_CHECK bool ccd_feed_report(struct run *run, struct error *err);
MUST_CHECK bool ccd_feed_look(struct poll *poll, struct arena *arena, struct error *err);
MUST_CHECK bool ccd_feed_write(const struct poll *poll, struct outlet *outlet, const struct value *row,
                               const struct transaction *otherwise, struct error *err);
/* view_rows.c */
MUST_CHECK bool view_rows_write(const struct poll *poll, struct outlet *outlet, const struct transaction *transaction,
                                struct error *err);

#endif
