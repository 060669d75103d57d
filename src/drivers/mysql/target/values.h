/* Checks that a column can hold a value, and writes the value as an SQL literal or a LOAD DATA field. */
#pragma once

#include "db/db.h"

const char *my_validate_value(const struct value *value, const struct mapped_column *column);
void my_add_value(struct sql *sql, const struct value *value, const struct column *column);
/* Adds the value as a field of LOAD DATA with the binary character set. */
void my_add_field(struct buffer *out, const struct value *value, const struct column *column);
