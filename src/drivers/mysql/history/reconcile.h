/*
 * Compares the heads of a schema history with the catalog, and makes them equal to it. The catalog has the last word:
 * where the replayed statements predict something else, they become gaps.
 */
#pragma once

#include "db/db.h"
#include "drivers/mysql/history/schema_history.h"

/* The catalog at a place in the log. */
struct catalog_reading {
    struct schema schema;
    struct result details;      /* what an ALTER TABLE depends on, but a description leaves out */
    struct cursor *definitions; /* for each table: its SHOW CREATE TABLE, if it has partitions */
    bool *is_watched;           /* for each table: it needs a history */
};

/* Fills in all but `is_watched`. */
MUST_CHECK bool catalog_reading_make(struct db *db, struct arena *arena, struct catalog_reading *catalog,
                                     struct error *err);
/* The history has been replayed up to the place, and no DDL lies between that and the reading. */
void reconcile_history(struct schema_history *history, const struct catalog_reading *catalog, uint64_t place);

/* Only these tables get an id. */
static inline bool table_can_have_history(const struct table *table)
{
    return table->kind != TABLE_VIEW && table->column_count > 0;
}

/* NULL unless the table exists and can have a history. */
const struct table *reconcile_find_table(const struct schema *schema, const char *name);
