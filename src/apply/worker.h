/* The job that runs one set: waits for each cycle, loads the tables that need it, and streams the changes. */
#pragma once

#include "apply/background_load.h"
#include "apply/fanout/turn.h"

struct worker {
    struct job job;
    const struct apply_options *options;
    const char *name;
    struct embedded_capture *source_capture; /* either may be NULL */
    struct embedded_capture *replica_capture;
    int64_t started_at;
    struct carryover carryover;
    struct background_load background;
    struct fanout_turn turn;
    int64_t longest_idle;
    uint64_t told_digest; /* of the definition whose manual loads were logged */
    bool has_attempted;   /* since the worker started */
    bool was_continuous;
};

/* The caller has set the options, the names, the Captures, turn.fanout and job.is_pooled. */
void worker_start(struct worker *worker, int wakeup);
/* Waits for the worker's thread. Unless the worker is only idle, logs what it has done. */
MUST_CHECK bool worker_join(struct worker *worker, struct error *err);
