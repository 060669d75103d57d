/*
 * Keeps a set going while a session at the target, such as a long report, is in the way of its DDL.
 *
 * An index or a constraint is simply tried again later. A table whose columns must change is left out of the set's
 * attempts, and falls behind as it would in a background load. Once its lock is free, it is altered and rejoins.
 */
#pragma once

#include "apply/core/context.h"

/* For DDL that no change depends on. Returns whether it failed on a lock, and can be retried later. */
bool lock_waits_postpone(struct context *context, const struct error *err);
/* How long such DDL is to keep trying. */
int64_t lock_waits_timeout(const struct context *context);
/* Whether postponed DDL may be retried now. */
bool lock_waits_allow_retry(const struct context *context);

/* After a failure to alter the member's table. Returns whether later attempts will go without that table. */
bool lock_waits_leave_out(struct context *context, const struct member *member, const struct error *err);
/* Once the definition has been read, and before the members are chosen. */
void lock_waits_review(struct context *context);
/* Between transactions. Returns whether a table that was left out can be altered now, which takes a rebind. */
bool lock_waits_poll(struct context *context);
/* Says what the set is waiting for; or NULL. */
const char *lock_waits_describe(const struct context *context);
