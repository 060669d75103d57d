/*
 * Inserts rows into many tables, in the open transaction. A table with many rows gets a bulk load of its own. Tables
 * with few wait for each other and travel together, since a bulk load costs round trips.
 */
#pragma once

#include "db/db.h"

/* Only `db` is to be set. The connection does nothing else while a table is begun. */
struct inserter {
    struct db *db;
    struct arena arena;
    struct insertion *waiting;
    size_t waiting_count;
    struct insertion current;
    size_t current_bytes;
    struct loader *loader; /* for the current table, once it has too much to wait */
};

/* The mapping outlives the inserter. */
void inserter_begin_table(struct inserter *inserter, const struct mapping *mapping);
MUST_CHECK bool inserter_add(struct inserter *inserter, const struct value *row, struct error *err);
/* These two clean up if not ok, and then return false. */
MUST_CHECK bool inserter_end_table(struct inserter *inserter, bool ok, struct error *err);
MUST_CHECK bool inserter_flush(struct inserter *inserter, bool ok, struct error *err);
