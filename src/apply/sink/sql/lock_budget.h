/*
 * Where all sessions of a target share one lock table, a transaction must not touch more tables than there are locks
 * for. A batch that would is split between two source transactions, and committed in parts.
 */
#pragma once

#include "apply/sink/sql/pipeline.h"
#include "model/pump.h"

/* Wraps the pump's writer. Returns that writer unchanged if all the set's tables fit in one transaction. */
struct writer *lock_budget_wrap(struct pipeline *pipeline, int *halvings, const struct pump *pump);
/* For a set that never splits batches: if its many tables exhausted the locks, makes the error an ERROR_STOP. */
void lock_budget_explain_unsplit(const struct context *context, const struct target *target, struct error *err);
