/* The control tables as data, in the order of their creation. */
#ifndef SPILLWAY_CATALOG_DECLARATIONS_H
#define SPILLWAY_CATALOG_DECLARATIONS_H

#include "catalog/tables.h"

struct control_column {
    const char *name;
    enum column_kind kind;
    const char *constraint;
};

struct control_table {
    enum control_group group;
    const char *name;
    size_t key_count; /* the first columns */
    const struct control_column *columns;
    const char *first_row; /* what follows INSERT INTO and the name, up to FROM */
};

#define LARGE "NULL" /* as a constraint, marks bytes that are no sequence */

extern const struct control_table control_tables[];
extern const size_t control_table_count;

#endif
