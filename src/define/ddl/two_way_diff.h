/* Compares the changes that the two ends of a two-way set have made to one table's structure. */
#pragma once

#include "define/ddl/altered_member.h"
#include "define/set/sets.h"
#include "mapping/projection.h"

/* The table at one end, and the direction that reads it. */
struct table_end {
    const char *name; /* "master" or "replica" */
    struct set_site *site;
    const struct member *old;
    struct table_end *opposite;
    const struct table *table;
    struct column_diff diff;
    struct altered_member altered;
    struct projection projection; /* of the altered member */
};

/* Says why changes cannot flow between the ends as they now are; or NULL. */
const char *two_way_diff_describe(const struct table_end *master, struct arena *arena);
