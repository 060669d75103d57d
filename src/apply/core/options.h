/* How one Apply program was asked to run. */
#pragma once

#include "capture/embedded_capture.h"
#include "catalog/servers.h"

enum {
    MOST_JOBS = 64
};

struct new_tables;
struct sink_type;

struct apply_options {
    const char *url; /* of the control server */
    const char *qualifier;
    const struct servers *servers;
    const struct sink_type *sink_type;
    struct new_tables *new_tables; /* of a continuous `sync`; otherwise NULL */
    bool once;
    size_t memory;
    size_t agents;
    size_t windows;       /* 0 if not given */
    size_t usual_windows; /* for a target that gains from them */
    size_t jobs;
    size_t ranges;     /* the most parts of a table that are read at once from a snapshot, or under a rate limit */
    int64_t load_rate; /* bytes a second, or 0 */
    bool trace;
    const char *on_done; /* the user's programs, or NULL */
    const char *loader;
    const char *conflict_exit;
    int64_t exit_limit;                            /* for each run of such a program; 0 for its default */
    const struct capture_options *capture;         /* to run Capture too, or NULL */
    const struct capture_options *replica_capture; /* likewise, at the target */
};
