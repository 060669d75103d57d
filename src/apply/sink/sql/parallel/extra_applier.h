/* An applier with a connection of its own, which works beside the leader: the applier on the set's connection. */
#pragma once

#include "apply/core/context.h"
#include "apply/sink/sql/batch_apply.h"

/* Returns why only the leader can write the set's changes, or NULL. */
const char *extra_applier_find_obstacle(const struct context *context, const struct target *target);
/* The result is not connected yet. */
struct batch_applier extra_applier_make(struct context *context, const struct batch_applier *leader);
/* Connects if need be, and begins a transaction. */
MUST_CHECK bool extra_applier_begin(struct batch_applier *applier, const struct context *context, struct error *err);
/* Rolls back. The applier may begin again. */
void extra_applier_disconnect(struct batch_applier *applier);
