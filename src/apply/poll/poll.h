/*
 * Members whose rows come from a query and not from the log: refresh-only tables, views, aggregates, and readers of CCD
 * tables. The query's rows wait in a spool, and are written in the cycle's transaction.
 */
#pragma once

#include "apply/poll/ccd_bounds.h"
#include "apply/sink/sink.h"
#include "model/spool.h"

struct poll {
    struct context *context;
    struct sink *sink;
    size_t member;
    struct spool rows;
    bool borrows_rows;       /* from the CCD cache */
    bool is_pending;         /* there is something to write */
    bool is_reload;          /* the rows are the whole table, whatever the target already has */
    bool has_changes;        /* each row starts with the POLLED_ columns below */
    bool source_has_changed; /* of a change aggregate: the source changed in this cycle */
    bool awaits_load;        /* of the source CCD table */
    bool has_refreshed;      /* the open transaction copies the whole table */
    struct buffer token;     /* what spillway_member.polled is to hold */
    struct buffer stored_token;
    struct arena arena;
    struct result registered; /* the bounds of a CCD table, from ibmsnap_register */
    uint64_t bounds_digest;   /* of the CCD table, when last read */
    int64_t read_at;
    int64_t previous_bytes; /* the size of a view's rows in the last cycle */
};

enum {
    POLLED_COMMITSEQ,
    POLLED_OPERATION,
    POLLED_LOGMARKER,
    POLLED_PASSES_FILTER,
    POLLED_FIRST_COLUMN
};

/* The number of values in each spooled row. */
size_t poll_width(const struct poll *poll);
/* Discards the rows and the token that were read. */
void poll_reset(struct poll *poll);
void poll_free(struct poll *poll);

/* Adds the query's rows to the spool, and sets *digest to the sum of their hashes. */
MUST_CHECK bool poll_scan(struct poll *poll, struct db *db, const char *query, uint64_t *digest, struct error *err);
/*
 * Begins the token with a hash of the member's definition. Sets *rest to the remainder of the stored token, or to NULL
 * if the stored token begins differently.
 */
void poll_start_token(struct poll *poll, uint64_t seed, const char **rest);
/* Sets is_reload. Fails if the member may not be reloaded. */
MUST_CHECK bool poll_mark_reload(struct poll *poll, struct error *err);

/* Empties the member's table, and records the reload for sets that read the table as a CCD source. */
MUST_CHECK bool poll_clear(const struct poll *poll, const struct transaction *transaction, struct error *err);

/* Sets a hint with the command that defines the member again. `options` are added to the command. Always false. */
bool poll_hint_redefine(const struct poll *poll, const char *preface, const char *options, struct error *err);

static inline bool poll_add(const struct poll *poll, const struct change *change, struct error *err)
{
    return poll->sink->operations->add(poll->sink, poll->member, change->transaction, change, err);
}
