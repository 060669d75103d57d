/* A source table's structure as a member or a registration last followed it: the JSON in their source_shape. */
#pragma once

#include "db/db.h"

/* Leaves out dropped columns. NULL if a name is not UTF-8. */
const char *stored_schema_encode(const struct table *table, struct arena *arena);
/* NULL if the text is malformed. Restores the id, the key, and what the catalog says of each column's type. */
struct table *stored_schema_decode(const char *text, const char *schema, const char *name, struct arena *arena);
bool stored_schema_is_format_1(const char *text);
/* Whether no table has that name, and the stored table has not been renamed either. */
bool stored_schema_is_dropped(const struct schema *tables, const char *text, const char *schema, const char *name);
/* Whether what is stored of the column is enough to read its values. Its currency is not stored. */
bool stored_schema_can_read(const struct column *column);
/*
 * Appends the dropped table, so that its last changes can be read. False if the text does not tell enough for that.
 * The tables move, so no pointer to one may be held.
 */
bool stored_schema_add_dropped(const struct db *source, struct schema *tables, const char *text, const char *schema,
                               const char *name, struct arena *arena);
/* Fails with ERROR_RESTART if any of the tables has changed since it was described. */
MUST_CHECK bool stored_schema_require_same(struct db *source, const struct source_table *source_tables, size_t count,
                                           struct error *err);
