/*
 * Loads large tables in ranges of their keys. Each range is read as it is at the time, and commits with the list of the
 * ranges that are left. So the source holds no snapshot for long, and a load that is killed goes on where it was.
 *
 * The table's sync position is that of a snapshot from before the first range. The stream then takes the table through
 * all changes since, some of which its rows show already. Each key ends as its last change left it.
 */
#pragma once

#include "apply/sync/fill.h"

/* Forgets the progress of each load that can no longer go on. Comes before the set subscribes to its changes. */
MUST_CHECK bool range_load_review(const struct fill *fill, struct error *err);
/* Chooses the tables that range_load_strategy takes, and logs why any other large table needs a snapshot. */
MUST_CHECK bool range_load_choose(const struct fill *fill, struct error *err);
/* Takes the tables whose stale ranges are due out of the stream. */
MUST_CHECK bool range_load_take_stale(const struct fill *fill, struct error *err);
