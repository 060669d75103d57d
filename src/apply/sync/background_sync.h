/*
 * Which tables are loaded in the background, while a set's other tables go on streaming. A job of their own loads them,
 * and then applies the changes that have waited in the CD tables or the queue, advancing only their sync positions.
 * Once it is close, the set goes back for the rest and joins them. That job lives within one attempt of the set's, and
 * so under its lock.
 */
#pragma once

#include "apply/sync/fill.h"

struct background_tables {
    struct buffer generations;
    uint64_t digest;   /* of the definition when the tables were chosen */
    bool are_new;      /* the tables were chosen in this attempt, for the next */
    int interruptions; /* consecutive interruptions of the background job */
};

bool background_tables_include(const struct background_tables *tables, const struct member *member);
/* Asks for a rebind if it moves tables to a background load. The next attempt then streams without them. */
MUST_CHECK enum outcome background_tables_choose(struct background_tables *tables, const struct fill *fill,
                                                 struct error *err);
