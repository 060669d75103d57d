/* The job that loads a set's tables in the background, and lets them catch up. See sync/background_sync.h. */
#pragma once

#include "apply/attempt.h"
#include "apply/schedule/scheduler.h"
#include "apply/sync/background_sync.h"

struct background_load {
    struct job job;
    struct background_tables tables;
    const struct context *parent;
    struct apply_options options;
    struct carryover carryover;
    int64_t round_started_at;
    int rounds;
};

/* Does nothing unless some tables were chosen for a background load. */
MUST_CHECK bool background_load_start(struct background_load *load, struct context *parent, struct error *err);
/* Call at the end of each of the set's attempts. Returns `outcome`, unless the background job has failed. */
MUST_CHECK enum outcome background_load_end(struct background_load *load, struct context *parent, enum outcome outcome,
                                            struct error *err);
