/* Defines the to-master direction of a set whose members are replicas. */
#pragma once

#include "define/set/sets.h"

/*
 * Call after the replica's tables have been created, since this reads them. Can be repeated. With `replace`, also
 * redefines the members whose tables have changed.
 */
MUST_CHECK bool bidirectional_define_to_master(struct session *session, const struct set_site *site, bool replace,
                                               struct error *err);
