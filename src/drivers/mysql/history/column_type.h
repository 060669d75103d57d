/* Parses a column's type, as a statement or the catalog spells it, and tells which changes of type keep every value. */
#pragma once

#include "db/sql/lexer.h"
#include "drivers/mysql/schema/types.h"

struct column_type {
    enum my_type family; /* MY_UNKNOWN for a type that is compared only by its spelling */
    int64_t size;        /* bits, digits, characters, or the bytes of a TEXT or BLOB */
    int scale;
    bool is_unsigned;
    bool is_bytes;
    bool is_filled; /* with zeros in front, when it is read as a string */
    struct token name;
    struct cursor arguments; /* from the opening parenthesis to the closing one; or empty */
};

/* The result points into the text. */
struct column_type column_type_take(struct cursor *in);
struct column_type column_type_parse(const char *text);
bool column_type_has_charset(const struct column_type *type);
/* Whether two labels of an ENUM or a SET differ at most in case. */
bool column_type_may_repeat_labels(const struct column_type *type);
bool column_type_equal(const struct column_type *a, const struct column_type *b);
/* Whether a column keeps all its values from the former type to the later, in the same character set. */
bool column_type_widens(const struct column_type *former, const struct column_type *later);
