/* SQL fragments for both the fast path and the merge. `t` is the target table, and `s` has the columns c0, c1... */
#pragma once

#include "db/db.h"

/* For each mapped column '1' if the row leaves it absent, and '0' otherwise; NULL if it leaves none absent. */
struct value pg_absence_mask(const struct mapping *mapping, const struct value *row, struct buffer *scratch);
/* Adds the condition that t and s have the same key. */
void pg_add_key_match(struct sql *sql, const struct mapping *mapping);
/* Adds the assignments of an UPDATE of t from s, and returns how many. Identity columns cannot be among them. */
size_t pg_add_assignments(struct sql *sql, const struct mapping *mapping, bool with_key, bool partial);
/* Adds " AND t.x = s.cN" for each column that is GENERATED ALWAYS AS IDENTITY. */
void pg_add_identity_match(struct sql *sql, const struct mapping *mapping);
/* Adds an INSERT, up to its FROM, of the deleted row t with the values of s. Absent values are taken from t. */
void pg_add_reinsertion(struct sql *sql, const struct mapping *mapping);
