/* The types of expressions, and how staged values take part in them. */
#pragma once

#include "db/db.h"

MUST_CHECK bool sqlite_describe_results(struct db *db, const char *const *expressions, size_t count, const char *from,
                                        struct arena *arena, struct column *columns, struct error *err);
void sqlite_add_staged(struct sql *sql, const char *name, const struct column *source);
