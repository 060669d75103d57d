/*
 * Overwrites the replica's rows at the conflict keys with the master's current rows, which undoes rejected changes.
 * The replica's before images would not do: they may be out of date, and miss later changes to the row.
 */
#pragma once

#include "apply/bidirectional/direction.h"

/*
 * Works in the open transaction of the direction to the replica. `is_retry` says that the replica has just refused the
 * master's rows. Sets `reloads` for each member that needs a load instead.
 */
MUST_CHECK bool compensation_write(const struct direction *direction, bool is_retry, bool *reloads, struct error *err);
