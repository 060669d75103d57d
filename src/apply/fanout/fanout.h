/*
 * Lets one Apply serve hundreds of targets. A set whose members all read CCD tables, and which has no statements, runs
 * as a pooled job: it holds no thread and no connection between its cycles. This module finds those sets, and says when
 * their tables or definitions call for a turn.
 */
#pragma once

#include "apply/fanout/turn.h"

/* What the launcher knows of a set. Only the launcher's thread uses this. */
struct fanout_set {
    bool is_pooled;
    uint64_t member_digest;
    uint64_t digest;
    uint64_t digest_at_turn; /* when its last turn began */
};

void fanout_init(struct fanout *fanout, const struct apply_options *options, int wakeup);
/* Finds which sets are pooled, and what has changed in their definitions. `known` has an entry for each. */
MUST_CHECK bool fanout_survey(struct fanout *fanout, struct db *control, const struct set *sets,
                              struct fanout_set *const *known, size_t count, struct error *err);
/* An idle set still gets a turn now and then, to detect a restored target or an altered table. */
int64_t fanout_longest_idle(size_t set_count);
void fanout_free(struct fanout *fanout);
