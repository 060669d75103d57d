/* The Capture program: reads a source's log into its CD tables and its queues. */
#pragma once

#include "catalog/routes.h"
#include "catalog/servers.h"
#include "db/db.h"

struct capture_options {
    const char *url;
    const char *schema;
    const char *route; /* the only route to serve; NULL for all */
    const struct servers *servers;
    bool once;
    bool cold;
    size_t memory;           /* 0 takes memory_limit from ibmsnap_capparms */
    bool quiet;              /* Apply reports the progress */
    struct sequence present; /* with `once`: see capture_mark_present; or zero */
    bool leave_unpruned;     /* with `once`: the caller prunes, when Apply has run */
    /* Set if another Capture serves the route. The run still fails. */
    bool found_another;
    int64_t lock_timeout;
};

/*
 * Sets options->present to the source's current position, unless Capture has never run. An embedded Capture then starts
 * at once, in parallel with Apply.
 */
MUST_CHECK bool capture_mark_present(struct capture_options *options, struct db *data, struct db *capture,
                                     struct error *err);
MUST_CHECK bool capture_run(struct capture_options *options, struct error *err);

/* Whether a Capture serves the route, and is not suspended. */
MUST_CHECK bool capture_is_running(struct db *capture, const char *route, bool *running, struct error *err);
/* Prunes, unless a Capture is running and so prunes by itself. */
MUST_CHECK bool capture_prune_if_idle(const struct capture_options *options, struct error *err);
