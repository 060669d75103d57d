/*
 * A layout is one version of a table's name, columns and key. The journal keeps every layout, and stores the layout's
 * serial with each row, so that a schema change rewrites neither the shadow nor the waiting changes.
 */
#pragma once

#include "drivers/sqlite/connection.h"

struct layout {
    int64_t serial;     /* even, and higher in later layouts; 0 until it is stored */
    struct table table; /* the id, the name, the key, and each column's name, type, number and initial value */
};

/* A hash of a table's columns and key. It is odd, and stands where a serial would in what format 1 wrote. */
int64_t sqlite_signature_of(const struct table *table);
/* The table as it was under that signature. It has no columns if it has changed other than by gaining some. */
struct table sqlite_table_under(const struct table *table, int64_t signature);
/* Whether the description is of this layout. Numbers count only if the description has them. */
bool sqlite_layout_describes(const struct layout *layout, const struct table *table);
/* Whether the same columns, by their numbers, are the key of both. */
bool sqlite_same_key(const struct table *a, const struct table *b);

/* Gives the layout its serial. */
MUST_CHECK bool sqlite_layout_store(struct sqlite_db *journal, struct layout *layout, struct error *err);
/* Fails with ERROR_GAP if there is no such layout. */
MUST_CHECK bool sqlite_layout_read(struct sqlite_db *journal, int64_t serial, struct arena *arena,
                                   struct layout *layout, struct error *err);
/* The table's earliest layout, under which all that format 1 wrote of it can be read. */
MUST_CHECK bool sqlite_layout_read_first(struct sqlite_db *journal, uint32_t table_id, struct arena *arena,
                                         struct layout *layout, struct error *err);
/* The latest layout that fits the description. Its serial is 0 if none does. */
MUST_CHECK bool sqlite_layout_find(struct sqlite_db *journal, const struct table *table, struct arena *arena,
                                   struct layout *layout, struct error *err);
