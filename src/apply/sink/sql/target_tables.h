/* Binds, checks and opens a set's target tables, and prepares and completes them for a load. */
#pragma once

#include "apply/core/context.h"
#include "mapping/schema_diff.h"

MUST_CHECK bool target_tables_bind(struct context *context, struct error *err);
MUST_CHECK bool target_tables_check(struct context *context, struct error *err);
/* Prepares a comparison of the member's target table with its source. */
struct schema_diff target_tables_diff(const struct context *context, size_t member);
/* Opens the tables for writing, on any connection to the target. */
MUST_CHECK bool target_tables_open(const struct context *context, struct db *db, struct target **target,
                                   struct error *err);

/* These implement struct sink_table_operations. Each runs in a transaction of its own. */
MUST_CHECK bool target_tables_empty(struct context *context, struct target *target, size_t member, struct error *err);
MUST_CHECK bool target_tables_empty_range(struct context *context, size_t member, const struct key_range *range,
                                          struct error *err);
MUST_CHECK bool target_tables_check_order(struct context *context, size_t member, struct sequence point,
                                          struct error *err);
MUST_CHECK bool target_tables_build_key(struct context *context, size_t member, struct error *err);
MUST_CHECK bool target_tables_build_indexes(struct context *context, size_t member, struct error *err);
