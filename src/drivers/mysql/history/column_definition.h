/* Parses what follows a column's name in ADD COLUMN, MODIFY and CHANGE. */
#pragma once

#include "drivers/mysql/history/column_type.h"

struct column_definition {
    const char *type_text;
    struct column_type type;
    const char *charset; /* NULL if none is given */
    struct cursor default_expression;
    bool has_default;
    bool not_null;
    bool says_null;
    bool generated;
    bool auto_increment;
    bool self_updating;
    bool is_first;
    const char *after; /* the column that it is to follow, or NULL */
    bool is_understood;
};

/* The text is normalized, and ends with the definition. */
struct column_definition column_definition_parse(struct cursor text, bool is_mariadb, struct arena *arena);
