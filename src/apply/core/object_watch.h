/* Follows a source's types, indexes, defaults and expressions during an attempt. See
 * define/ddl/objects/object_record.h. */
#pragma once

#include "apply/core/context.h"

/* Once the source is described, and before changes to columns are propagated. */
MUST_CHECK bool object_watch_start(struct context *context, struct error *err);
/* Once the members have their projections, and before the target tables are bound. */
MUST_CHECK bool object_watch_bind(struct context *context, struct error *err);
/* Whether the attempt must end because of how a source table has changed. Either table may be NULL. */
bool object_watch_differs(const struct context *context, const struct table *now, const struct table *then);
/* Between transactions: adds new indexes and constraints once the set has caught up. *has_altered asks to rebind. */
MUST_CHECK bool object_watch_poll(struct context *context, bool *has_altered, struct error *err);
/* After the target has refused a row: fails with ERROR_RETRY if an index that awaits dropping may be the cause. */
MUST_CHECK bool object_watch_require_loosened(const struct context *context, struct error *err);
/*
 * After a refusal too: if the row is too long for indexes that Spillway made, rolls back, drops them, and fails with
 * ERROR_RESTART. They are tried again once the set has caught up.
 */
MUST_CHECK bool object_watch_admit_long_row(struct context *context, size_t member, const struct value *row,
                                            const struct error *rejection, struct error *err);
/* Whether the change may have been logged before the last change to its table's types. */
bool object_watch_predates_types(const struct context *context, size_t member, const struct change *change);
/* Returns the batch with its values converted to the present types, or with gaps. The copy lives in the arena. */
const struct batch *object_watch_respell(const struct context *context, const struct batch *batch, struct arena *arena);
