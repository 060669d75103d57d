/* Rounds a number or a time to the digits that a column has, half away from zero. */
#pragma once

#include "model/table.h"

/* Both leave a value of another kind as it is. The result may still be out of the column's range. */
struct value round_number(const struct value *value, const struct column *column, struct arena *arena);
struct value round_time(const struct value *value, const struct column *column, struct arena *arena);
