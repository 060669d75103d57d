/* Helpers for the drivers and the users of the constraints role (db/role/constraints.h). */
#pragma once

#include "db/db.h"

/*
 * Adds the constraints in a result that has a row for each of their columns. A row holds the column's ordinal from 1
 * on; the constraint's kind as a word, schema, table, name, column, definition and modifier; and for a foreign key the
 * parent's schema, name and column, and the ON DELETE and ON UPDATE actions.
 */
void constraints_from_result(struct constraints *constraints, const struct result *rows, struct arena *arena);

bool constraint_is_on(const struct db *db, const struct constraint *constraint, const char *schema, const char *table);

/* The quoted names, in parentheses. */
const char *constraint_column_list(const struct db *db, const char *const *columns, size_t count, struct arena *arena);
/* The clause from FOREIGN KEY up to the parent's columns. */
const char *constraint_foreign_key_sql(const struct db *db, const struct constraint *constraint, struct arena *arena);
/* The non-unique index that replication created instead of the constraint, or NULL. */
const struct index *constraint_substitute_index(const struct constraint_request *request);
/* For engines that add a check or a foreign key without validating the rows: fails if any row violates it. */
MUST_CHECK bool constraint_check_rows(struct db *db, const struct constraint *constraint, struct arena *arena,
                                      struct error *err);
