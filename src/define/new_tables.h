/* Adds to a continuous `sync` the source tables that appear meanwhile. Only `free` and `add` refuse NULL. */
#pragma once

#include "define/auto_define.h"

struct new_tables {
    const struct sync_request *sync; /* whose patterns they must match */
    struct buffer known;             /* hashes of the names of the tables that have been seen */
    struct buffer failed;            /* the same, of those that could not be added */
    struct backoff backoff;
    int64_t retry_at;        /* on the steady clock */
    struct buffer shown;     /* as in a session, but for the whole run */
    uint64_t control_server; /* a hash of the fingerprint of the one with which they were seen; or 0 */
};

/* What `session` has warned of is not repeated for each new table. */
struct new_tables new_tables_start(struct session *session, const struct sync_request *sync,
                                   const struct source_site *source);
void new_tables_free(struct new_tables *watch);
/* Comes before the rest, since the control server may have gone back in time. */
void new_tables_review(struct new_tables *watch, const struct db *control, const struct member *members, size_t count);
bool new_tables_any(const struct new_tables *watch, const struct db *source, const struct schema *tables);
bool new_tables_retry_is_due(const struct new_tables *watch, const struct set *set);
/* A table that later takes the name of a dropped one is new. */
void new_tables_forget_dropped(struct new_tables *watch, const struct schema *tables);
/*
 * Adds the new tables, and those that failed before. The caller holds the definition locks. A table that cannot be
 * copied makes the set unhealthy, and does not stop the others.
 */
MUST_CHECK bool new_tables_add(struct new_tables *watch, struct session *session, struct set_site *site,
                               struct error *err);
