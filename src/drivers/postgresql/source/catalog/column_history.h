/*
 * Tells which of a table's present columns a logged row has. A Relation message lists names and types in the order of
 * the columns' numbers, but not the numbers. They follow from the catalog as it was before the change, and as it is
 * now.
 */
#pragma once

#include "model/table.h"

#define DROPPED_COLUMN SIZE_MAX

/* A column that the table had at some time since the earlier look at the catalog. */
struct past_column {
    size_t column;           /* its index in the table's description, or DROPPED_COLUMN if that has no place for it */
    const char *former_name; /* NULL if it was added after the earlier look */
    uint32_t former_type;
    uint32_t type;
    uint32_t altered_by; /* the last transaction that altered or dropped it */
    bool is_unaltered;   /* since the earlier look */
};

struct column_history {
    uint64_t until;              /* changes after this LSN have the present columns; 0 if all do */
    struct past_column *columns; /* by number */
    size_t count;
    struct value *initial; /* for each present column, in the reader's encoding */
};

struct logged_column {
    const char *name;
    uint32_t type;
    bool identifies;
    size_t column; /* the result: an index in the table's description, or DROPPED_COLUMN */
    int32_t modifier;
};

/* For a change that committed at that LSN. False if the columns fit the table in no way, or in several. */
bool column_history_match(const struct column_history *history, const struct table *table, uint64_t lsn, uint32_t xid,
                          struct logged_column *logged, size_t count);
/* In bytes; 0 for other types. */
size_t integer_type_width(uint32_t type);
