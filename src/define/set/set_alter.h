/* Pauses, alters and drops existing sets. */
#pragma once

#include "define/set/sets.h"

/* Deletes the set's rows at its control server and its target. Either may be NULL. */
void set_plan_delete_rows(struct session *session, const struct set *set, struct db *control, struct db *target);
/*
 * Drops the logs that only this set needed, and plans to delete its rows at the source: all of them or, with
 * `only_logged`, those of the members that read the log.
 */
MUST_CHECK bool set_plan_detach_source(struct session *session, const struct source_site *source, const char *set_id,
                                       bool only_logged, struct error *err);

/* Deactivates the set, and waits until Apply has released its lock. */
MUST_CHECK bool set_pause(struct session *session, const struct set_site *site, struct error *err);
/* Restores the set's previous activation. */
void set_plan_resume(struct session *session, const struct set_site *site);

MUST_CHECK bool set_alter(struct session *session, const struct set_request *request, struct error *err);
MUST_CHECK bool set_drop(struct session *session, const struct set_request *request, struct error *err);
