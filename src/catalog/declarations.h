/* The control tables as data, in the order of their creation. */
#pragma once

#include "catalog/tables.h"

struct control_column {
    const char *name;
    enum column_kind kind;
    const char *constraint;
};

struct control_table {
    enum control_group group;
    const char *name;
    size_t key_count; /* how many leading columns form the primary key */
    const struct control_column *columns;
    const char *first_row;    /* what follows INSERT INTO and the name, up to FROM */
    const char *range_column; /* of a table without a key: the column by whose ranges rows are read; or NULL */
};

/* A column that format 1 lacked; or a whole table, if the column is NULL. */
struct control_addition {
    const char *table;
    const char *column;
};

#define LARGE "NULL" /* as a constraint, marks a blob column that holds more than a commit sequence */

extern const struct control_table control_tables[];
extern const size_t control_table_count;
extern const struct control_addition added_in_format_2[]; /* ends with a NULL table */
