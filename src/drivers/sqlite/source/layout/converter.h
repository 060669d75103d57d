/* Decoding rows that were stored under any layout of a table, as rows of one layout. */
#pragma once

#include "drivers/sqlite/source/layout/layout.h"

struct conversion {
    int64_t serial;
    const struct column *columns; /* of the layout that it converts to */
    size_t column_count;
    bool is_possible;     /* the rows are of the same table, with the same key */
    size_t width;         /* of the stored rows */
    int *sources;         /* for each column: its place in a stored row, or -1. NULL if the layouts are the same */
    struct value *stored; /* room for a stored row */
};

/* The owner sets the first three fields, and zeroes the rest. */
struct converter {
    struct sqlite_db *journal;
    struct arena *arena;
    struct layout to;
    struct conversion *known;
    size_t known_count;
};

/* Before any conversion: has the rows also take the dropped columns of this description of the layout. */
void sqlite_converter_add_dropped(struct converter *converter, const struct table *table);
/* Takes a serial, or a signature of format 1. The result is valid until the next call. */
MUST_CHECK bool sqlite_converter_find(struct converter *converter, int64_t serial, const struct conversion **conversion,
                                      struct error *err);
/* As row_decode. The values may also point into the converter's layout. */
void sqlite_conversion_decode(const struct conversion *conversion, struct cursor *in, struct value *row);
/* Decodes a shadow's row. Fails if it is damaged. */
MUST_CHECK bool sqlite_converter_decode(struct converter *converter, int64_t serial, struct value bytes,
                                        struct value *row, struct error *err);
