/* Reads tables, columns and indexes from PostgreSQL's catalog. */
#pragma once

#include "db/db.h"

MUST_CHECK bool pg_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err);
/* Outside a transaction. */
MUST_CHECK bool pg_describe_results(struct db *db, const char *const *expressions, size_t count, const char *from,
                                    struct arena *arena, struct column *columns, struct error *err);
void pg_add_staged(struct sql *sql, const char *name, const struct column *source);
