/*
 * Applies a batch in parallel (--agents). Each agent has a connection and commits its own share. The leader, which is
 * the set's connection, then commits the position. A table's changes are assigned in one of three ways:
 *
 * - By key range, if the table's rows are independent of each other. After a kill, the changes up to
 *   spillway_position.ahead are applied again in one transaction, which leaves each key in the same final state.
 * - By table, to one agent. The agent commits the table's sync position with the rows, so nothing is applied twice.
 * - To the leader, if the table has enforced foreign keys or its rows are transformed.
 */
#pragma once

#include "apply/core/context.h"
#include "apply/sink/sql/batch_apply.h"

struct agents;

/* *agents stays NULL if the set cannot use agents. The reason is logged once, as *has_logged records. */
MUST_CHECK bool agents_open(struct context *context, struct batch_applier *leader, bool *has_logged,
                            struct agents **agents, struct error *err);
/*
 * Starts the agents on their shares of a batch, unless the batch is too small or cannot be split. Returns the leader's
 * share. The leader must have written nothing since its last commit.
 */
const struct batch *agents_distribute(struct agents *agents, const struct batch *batch);
/* Waits for the agents, and commits their shares. If not ok, cancels the agents and keeps the error. */
MUST_CHECK bool agents_await(struct agents *agents, bool ok, struct error *err);
/* NULL is allowed. */
void agents_close(struct agents *agents);
