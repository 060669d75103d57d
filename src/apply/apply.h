/* The Apply program: keeps the targets of one qualifier's sets up to date. */
#ifndef SPILLWAY_APPLY_APPLY_H
#define SPILLWAY_APPLY_APPLY_H

#include "capture/companion.h"
#include "catalog/servers.h"

enum {
    MOST_JOBS = 64
};

struct apply_options {
    const char *url; /* of the control server */
    const char *qualifier;
    const struct servers *servers;
    bool once;
    size_t memory;
    size_t agents;
    size_t jobs;
    size_t ranges;     /* the most that one table is cut into */
    int64_t load_rate; /* bytes a second, or 0 */
    bool trace;
    const char *on_done; /* programs, or NULL */
    const char *loader;
    int64_t exit_limit;                    /* for either; 0 for their own */
    const struct capture_options *capture; /* to run Capture too, or NULL */
};

/* Takes the qualifier's lock on this connection, or says that another Apply has it. */
MUST_CHECK bool apply_lock(struct db *control, const char *qualifier, struct error *err);
/* Takes over `control`, which holds that lock. Fails when every active set has stopped; with `once`, when any has. */
MUST_CHECK bool apply_run(const struct apply_options *options, struct db *control, struct error *err);

#endif
