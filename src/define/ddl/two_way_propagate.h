/*
 * Redefines both directions of a two-way set after in-place changes to its tables. No table is altered, since each end
 * has its own application. The changes that wait at an end are converted with that end's registration.
 */
#pragma once

#include "define/set/sets.h"

struct two_way_progress {
    bool has_redefined;
    struct error wait; /* if `waits`: the first change that only one end has */
    bool waits;
};

/*
 * Leaves a member as it is if its change cannot be followed in place. Nothing may be writing the set. The site must be
 * connected; its members are read again.
 */
MUST_CHECK bool two_way_propagate_ddl(struct session *session, struct set_site *site, struct two_way_progress *progress,
                                      struct error *err);
