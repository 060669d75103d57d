/*
 * Parses a table map event, and matches its columns with those that the table has now: by the numbers that their names
 * had in the version of that time, or by name if there is no history.
 */
#pragma once

#include "drivers/mysql/binlog/field.h"
#include "drivers/mysql/history/schema_history.h"

/* A zeroed map is empty. */
struct binlog_table_map {
    struct arena arena;
    struct cursor event;    /* a copy of the bytes that were parsed */
    uint64_t version_place; /* of the version that they were matched by; or 0 */
    struct field *fields;
    int *columns; /* for each field, the table's column; -1 if there is none, or its type does not fit */
    size_t count;
    const struct field *row_end; /* NULL unless the table is system-versioned */
    bool readable;               /* rows can be decoded with this map */
    bool matches;                /* the map has the table's key, and other columns only if they were dropped since */
    bool lacks_columns;          /* the map matches, but lacks some of the table's columns */
    bool is_explained;           /* those are newer than the version, or the caller has checked that they exist */
    const char **lost_columns;   /* the names of dropped columns that cannot be delivered, until they are reported */
    size_t lost_count;
    bool *is_logged; /* for each of the table's columns */
};

/* `event` is a table map from its column count on. `version` may be NULL. False if the event is damaged. */
MUST_CHECK bool binlog_table_map_read(struct binlog_table_map *map, struct cursor event, const struct table *table,
                                      const struct schema_version *version);
