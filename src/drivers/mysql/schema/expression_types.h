/* Finds the result types of SQL expressions, and casts staged values back to their source's type for use in them. */
#pragma once

#include "db/db.h"

MUST_CHECK bool my_describe_results(struct db *db, const char *const *expressions, size_t count, const char *from,
                                    struct arena *arena, struct column *columns, struct error *err);
void my_add_staged(struct sql *sql, const char *name, const struct column *source);
