/* Comparing a table with its shadow, and updating the shadow: one row by its address, or all rows. */
#pragma once

#include "drivers/sqlite/source/shadow/shadow.h"

static inline bool sqlite_is_past(int64_t deadline)
{
    return deadline != FOREVER && clock_steady() > deadline;
}

/*
 * Rereads the row whose address is in the ring's current row, from first_column on. *key is the row's key in the
 * shadow, and is valid until the next call.
 */
MUST_CHECK bool sqlite_compare_ring_row(struct shadow *shadow, sqlite3_stmt *ring, int first_column, struct value *key,
                                        bool *exists, struct error *err);
/* The same for the row that has this key in the shadow. */
MUST_CHECK bool sqlite_compare_row(struct shadow *shadow, struct value key, struct error *err);
/* Continues the comparison until its state is COMPARISON_NONE, or the steady clock passes the deadline. */
MUST_CHECK bool sqlite_compare_table(struct shadow *shadow, int64_t deadline, struct error *err);
