/* Sets REPLICA IDENTITY FULL where old rows are needed, unless that would make the application's updates fail. */
#pragma once

#include "drivers/postgresql/query.h"

/* A source table with its partitions, as the catalog has them now. */
struct pg_partition_tree {
    const struct source_table *source_table;
    bool is_published;
    bool is_filtered;      /* by a column list or a row filter */
    bool can_be_published; /* the application's updates would go on working */
    const char *obstacle;  /* what rules out the identity that is needed; or NULL */
    const struct result *rows;
    size_t first_row;
    size_t row_count;
};

/* Gives a tree for each source table. `publication` may be NULL. */
MUST_CHECK bool pg_identity_read_trees(struct db *db, const char *publication, const struct source_table *source_tables,
                                       size_t count, struct arena *arena, struct pg_partition_tree **trees,
                                       struct error *err);
/* Fails if the obstacle keeps the table from being captured. */
MUST_CHECK bool pg_identity_check(const struct pg_partition_tree *tree, struct error *err);
void pg_identity_plan_full(struct db *db, const struct pg_partition_tree *trees, size_t count, struct plan *plan);
/*
 * Plans to restore the identities that we changed. `leaving` lists the publications that the plan drops. `table` is an
 * expression for one table's OID, or NULL for all tables.
 */
MUST_CHECK bool pg_identity_plan_restore(struct db *db, const char *leaving, const char *table, struct plan *plan,
                                         struct error *err);
MUST_CHECK bool pg_review_old_rows(struct db *db, const struct source_table *source_tables, size_t count,
                                   struct error *err);

/* An SQL array of the names of this control schema's logs. */
const char *pg_own_logs_sql(const struct db *db, struct arena *arena);
/* A lateral subquery on the pg_class row `c`. Without the driver's tables, no publication or identity is ours. */
const char *pg_identity_facts_sql(const struct db *db, bool has_own_tables, struct arena *arena);
/* Runs the statements in their own transaction. *done stays false if a table is busy, or we may not alter it. */
MUST_CHECK bool pg_try_altering(struct db *db, const char *statements, bool *done, struct error *err);
