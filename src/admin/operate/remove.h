/* Ends replication, and drops what was created for it at the source and the target. */
#pragma once

#include "define/session.h"

/*
 * Undoes replication from the source: to one target, or to all if that is NULL. The replicated rows stay. The steps are
 * ordered so that running it again finishes an interrupted removal.
 */
MUST_CHECK bool remove_replication(struct session *session, const char *source, const char *target, struct error *err);
/* Discards the changes that `load prepare` retains, and the registrations that nothing else uses. */
MUST_CHECK bool remove_prepared_load(struct session *session, const char *source, struct error *err);
