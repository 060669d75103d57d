/*
 * The merge: stages rows in a temporary table, and writes them whatever the target holds. Each staged row has an
 * operation: R removes one equal row, D deletes by key, and U and I both mean "the row with this key ends up like
 * this".
 */
#pragma once

#include "drivers/postgresql/target/target_state.h"

MUST_CHECK bool pg_merge_stage(struct pg_target *target, struct pg_table *table, const struct net *net,
                               struct error *err);
/* Writes all that is staged. */
MUST_CHECK bool pg_merge(struct pg_target *target, int64_t *reworked, struct error *err);
