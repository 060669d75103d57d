/*
 * Detects a target table that has lost values although its structure is right: a column was dropped and added again, or
 * retyped and changed back, or another table has taken the name. spillway_member keeps a stamp of what the catalog last
 * showed. Most changes to the stamp only make the table suspect, and its rows then decide:
 *
 * - A copy is checksummed in ranges at the source, and again at both ends when the set has caught up. The copy has lost
 *   values if it differs in a range that the source did not change meanwhile.
 * - A table that need not equal its source has lost values if one of its columns is blank.
 *
 * A table that has lost values is reloaded. If it cannot be reloaded, the set stops.
 */
#pragma once

#include "apply/core/context.h"

struct drift;

/*
 * Call once the checkpoint is open. *opened stays NULL if there is nothing to watch; the other functions accept NULL.
 */
MUST_CHECK bool drift_open(struct context *context, struct drift **opened, struct error *err);
/* Checksums the sources of suspect tables. Call before the reader is opened. */
MUST_CHECK bool drift_begin_comparing(struct drift *drift, struct error *err);
/* Call when the set has caught up. Fails with ERROR_RESTART if a table must be reloaded. */
MUST_CHECK bool drift_finish_comparing(struct drift *drift, struct error *err);
/* Call between transactions. Fails with ERROR_RESTART if a table must be reloaded, or has become suspect. */
MUST_CHECK bool drift_watch(struct drift *drift, struct error *err);
/* Call when a run ends. Waits until the stamps are conclusive, if that may spare the next run a comparison. */
MUST_CHECK bool drift_settle(struct drift *drift, struct error *err);
