/*
 * Reads and writes spillway_exclusion: source tables whose members were dropped, and which `sync` must not add again.
 */
#pragma once

#include "define/set/sets.h"

/* Both plan nothing unless `sync` created the set. */
void exclusion_plan_add(struct session *session, const struct set_site *site, const struct member *member);
void exclusion_plan_delete(struct session *session, const struct set_site *site, const struct table *table);
/* Gives a flag for each of the source's tables. A table that has a member is never excluded. */
MUST_CHECK bool exclusions_read(struct session *session, const struct set_site *site, bool **is_excluded,
                                struct error *err);
