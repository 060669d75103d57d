/* Brings a set's tables to the state in which they take changes, by the strategies of fill.h. */
#pragma once

#include "apply/sync/fill.h"

/* Gives sync positions to the tables that have their rows already. Comes before the sink is opened. */
MUST_CHECK enum outcome table_sync_adopt(const struct fill *fill, struct error *err);
/* Adds the tables that must be loaded together with those that need a load. Fails if a load is not allowed. */
MUST_CHECK bool table_sync_plan_loads(const struct fill *fill, struct error *err);
/* Asks for a rebind when it is done, since a load adds keys and indexes. */
MUST_CHECK enum outcome table_sync_load(const struct fill *fill, struct error *err);
