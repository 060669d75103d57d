/* The rows of ibmsnap_applytrail. Each function adds statements to a transaction at the control server. */
#pragma once

#include "apply/core/context.h"
#include "apply/core/tally.h"

/* Each row of a continuous set covers this much time. */
#define TRAIL_INTERVAL (10 * SECOND)

struct trail {
    struct tally tally; /* since the last row */
    int64_t since;      /* or 0 */
    int64_t synchtime;  /* the source's time at the set's position: its last commit, or the present if it is quiet */
    int64_t pruned_at;
    char last_failure[256]; /* a failure that repeats gets one row */
};

void trail_add_load(const struct trail *trail, const struct context *context, const struct tally *tally,
                    int64_t started, struct sql *sql);
/* Writes what has been gathered. A set with a schedule gets a row for each cycle, and any other only for changes. */
void trail_add_pending(struct trail *trail, const struct context *context, enum set_status status, struct sql *sql);
void trail_add_failure(struct trail *trail, const struct context *context, const char *message, struct sql *sql);
void trail_add_pruning(struct trail *trail, const char *which_set, struct sql *sql);
