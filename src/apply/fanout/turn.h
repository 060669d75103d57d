/* What a pooled set reads in one turn, and the state from which the launcher tells when the next turn is due. */
#pragma once

#include "apply/fanout/ccd_cache.h"
#include "apply/fanout/ccd_watcher.h"

/* What the pooled sets of one Apply share. */
struct fanout {
    struct apply_options options; /* with less memory for each */
    struct ccd_watchers *watchers;
    struct ccd_cache *cache;
    struct throttle surveys;
};

struct fanout_turn {
    struct fanout *fanout;
    int64_t due_since;              /* on the steady clock */
    struct ccd_cache_entry *read;   /* that the set's polls borrow from; or NULL */
    struct ccd_observation *tables; /* as a continuous set last saw them */
    size_t table_count;
};

bool fanout_can_pool(const struct context *context);
/* Fills the polls, one for each member. */
MUST_CHECK bool fanout_turn_read(struct fanout_turn *turn, struct poll *polls, struct error *err);
void fanout_turn_end(struct fanout_turn *turn);
/* These two are for a set that is idle. */
bool fanout_turn_is_stale(const struct fanout_turn *turn);
/* False unless the set is known to have nothing to apply. */
bool fanout_turn_find_heartbeat(const struct fanout_turn *turn, struct idle_heartbeat *heartbeat);
