/*
 * Applies a backlog on several connections, and keeps transactions whole (--windows). A batch is cut into windows
 * (window_plan.h), each with a connection. All write their independent changes at once. When the window before it has
 * committed, a window writes its dependent changes, and commits with its end as the tables' sync position. So readers
 * see only states that the source had, and after a kill the stream skips what has committed. The leader, which is the
 * set's connection, commits the set's position afterwards, and only then does the source hear of it.
 *
 * An earlier window may wait for a later one's lock, in a way that the server cannot see as a deadlock. So a window
 * rolls back if its turn is late, as it does after an error. The leader then applies all that has not committed, and
 * meets any error that is not due to the windows.
 */
#pragma once

#include "apply/core/context.h"
#include "apply/sink/sql/batch_apply.h"

struct windows;

/* Returns NULL if the set cannot use windows, which the other functions allow. Connects only for a backlog. */
struct windows *windows_open(struct context *context, struct batch_applier *leader);
/* The leader has begun a transaction. Windows commit first, so they are used only until the leader writes. */
void windows_begin(struct windows *windows);
/* Takes the place of batch_apply on the leader. */
MUST_CHECK bool windows_apply(struct windows *windows, struct batch_applier *leader, const struct batch *batch,
                              struct error *err);
/* Gives up the connections once the backlog is over. */
void windows_release_idle(struct windows *windows);
void windows_close(struct windows *windows);
