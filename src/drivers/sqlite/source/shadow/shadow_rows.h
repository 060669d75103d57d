/* Reading a shadow's rows for a load. */
#pragma once

#include "drivers/sqlite/connection.h"

/* The number in the name of the table's shadow; 0 if there is none, or if the description is outdated. */
MUST_CHECK bool sqlite_shadow_find(struct sqlite_db *journal, const struct table *table, int64_t *id,
                                   struct error *err);
/* Reads the rows that the WHERE clause picks, which may be empty. Call in the transaction that found the shadow. */
MUST_CHECK bool sqlite_shadow_read_rows(struct sqlite_db *journal, int64_t id, const struct table *table,
                                        const char *where, struct row_sink *sink, struct error *err);
