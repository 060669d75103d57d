/*
 * Plans the DDL for target tables. Between two MySQL or two MariaDB servers, definitions are copied from SHOW CREATE
 * TABLE.
 */
#pragma once

#include "db/db.h"

enum {
    MY_KEY_BYTES = 3072,
    MY_MOST_INDEX_PARTS = 16
};

const char *my_target_type(struct db *db, const struct db *source_db, const struct column *source, struct arena *arena);
MUST_CHECK bool my_plan_tables(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                               struct plan *plan, struct error *err);
bool my_is_own_type(const struct column *target, const struct column *source, bool same_engine, bool is_key);
MUST_CHECK bool my_plan_column(struct db *db, struct db *source_db, const struct column_request *request,
                               struct plan *plan, struct error *err);
/* The column as the source's CREATE TABLE has it. *definition is NULL unless the target can take that. */
MUST_CHECK bool my_read_column_definition(struct db *db, struct db *source_db, const struct table *source,
                                          size_t column, struct arena *arena, const char **definition,
                                          struct error *err);
MUST_CHECK bool my_plan_drop_key(struct db *db, const struct table *table, struct plan *plan, struct error *err);
/*
 * The column list of a unique index. MySQL indexes only a prefix of a TEXT or a BLOB, so such columns get the longest
 * prefix that fits, and the index gets a comment that tells constraints_of_indexes.sql that whole columns were meant.
 */
const char *my_unique_index_parts(const struct db *db, const struct table *table, const char *const *names,
                                  size_t count, struct arena *arena);
