/*
 * Draining: a member whose source table was dropped first takes the changes that still wait for it. Its stored schema
 * stands in for the table until the set has passed the point at which the drop was noticed.
 */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"

/* Adds the tables to drain to the context's catalog. Rebinds after giving up on any that cannot be read. */
enum outcome drain_start(struct context *context, struct error *err);
/* Once the checkpoint is open. Rebinds if a drain has ended, so that DDL propagation can mark its member as dropped. */
enum outcome drain_review(struct context *context, struct error *err);
bool drain_is_under_way(const struct context *context);
bool drain_is_complete(const struct context *context);
/* A query about a dropped table may have caused an ERROR_STOP. Gives up all drains, and restarts instead. */
void drain_abandon(struct context *context, struct error *err);
