/* Works out the value that ADD COLUMN gives to the existing rows, if the statement alone determines it. */
#pragma once

#include "drivers/mysql/history/column_type.h"

/*
 * Both give a constant: NULL, or text that means the same in every wider type, with bytes in hexadecimal. It is absent
 * if the value is not constant, or if the server may have rounded or converted it.
 */
struct value initial_value_of_default(struct cursor expression, const struct column_type *type, const char *charset,
                                      struct arena *arena);
/* For a NOT NULL column without a default. */
struct value initial_value_implicit(const struct column_type *type, const char *charset, struct arena *arena);
/* The constant as a scan of the column would give it. */
struct value initial_value_in(const struct column *column, const struct value *constant, struct arena *arena);
