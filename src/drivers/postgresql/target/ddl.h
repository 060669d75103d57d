/* Plans target tables. From another PostgreSQL database it copies their definitions and dependencies too. */
#pragma once

#include "db/db.h"

const char *pg_target_type(struct db *db, const struct db *source_db, const struct column *source, struct arena *arena);
MUST_CHECK bool pg_plan_tables(struct db *db, struct db *source_db, struct table_request *requests, size_t count,
                               struct plan *plan, struct error *err);
bool pg_is_own_type(const struct column *target, const struct column *source, bool same_engine, bool is_key);
MUST_CHECK bool pg_plan_column(struct db *db, struct db *source_db, const struct column_request *request,
                               struct plan *plan, struct error *err);
MUST_CHECK bool pg_plan_index(struct db *db, const struct table *table, struct index *index, struct plan *plan,
                              struct error *err);
/* Plans the types, sequences, collations and extensions that the source table needs and the target lacks. */
MUST_CHECK bool pg_plan_dependencies(struct db *db, struct db *source_db, const struct table *source, struct plan *plan,
                                     struct error *err);
/* Does the same, and gives what follows the column's type in CREATE TABLE. */
MUST_CHECK bool pg_read_column_clause(struct db *db, struct db *source_db, const struct table *source, size_t column,
                                      struct plan *plan, const char **clause, struct error *err);
/* Replaces *name by a similar name if it is too long, or a relation of the schema has it. */
MUST_CHECK bool pg_choose_name(struct db *db, const char *schema, const char **name, struct arena *arena,
                               struct error *err);
