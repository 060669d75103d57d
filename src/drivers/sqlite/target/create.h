/* The target driver's functions that plan tables and columns. */
#pragma once

#include "db/driver.h"

const char *sqlite_target_type(struct db *db, const struct db *source_db, const struct column *source,
                               struct arena *arena);
bool sqlite_plan_tables(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                        struct plan *plan, struct error *err);
bool sqlite_is_own_type(const struct column *target, const struct column *source, bool same_engine, bool is_key);
bool sqlite_plan_column(struct db *db, struct db *source_db, const struct column_request *request, struct plan *plan,
                        struct error *err);
bool sqlite_plan_index(struct db *db, const struct table *table, struct index *index, struct plan *plan,
                       struct error *err);
bool sqlite_read_column_definition(struct db *db, const struct table *table, const char *column, bool is_strict,
                                   struct arena *arena, const char **definition, struct error *err);
bool sqlite_list_attachments(struct db *db, const struct table *table, struct arena *arena, struct result *statements,
                             struct error *err);
