/* Notices that a source table is no longer as its member was defined, and has the change propagated. */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"

/* Describes the source. Asks for a rebind if it has had members redefined. */
MUST_CHECK enum outcome schema_watch_start(struct context *context, struct error *err);
/* Fails with ERROR_RESTART if the source has changed since schema_watch_start. */
MUST_CHECK bool schema_watch_check(struct context *context, struct error *err);
/* Like schema_watch_check, but throttled to spare the source. Asks for a rebind once a drain is complete. */
MUST_CHECK enum outcome schema_watch_poll(struct context *context, struct error *err);
/*
 * Once the checkpoint is open: reviews the drains. In a set that does not propagate DDL, records a gap for a table
 * whose columns kept their names but were replaced. Rebinds if a member has changed.
 */
enum outcome schema_watch_review(struct context *context, struct error *err);
/* Marks the members as dropped that the cycle has drained. */
MUST_CHECK bool schema_watch_end_cycle(struct context *context, struct error *err);
