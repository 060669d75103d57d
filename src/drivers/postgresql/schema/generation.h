/* What a generated column's values depend on besides its expression, such as the locale. */
#pragma once

#include "db/db.h"

/* An SQL expression for column->environment, over the pg_attribute row `a` and the pg_class row `c`. */
const char *pg_generation_environment_sql(const struct db *db, struct arena *arena);
/* Whether the generated column's expression is sure to give the source's values in the target. */
MUST_CHECK bool pg_generation_matches(struct db *target, const struct column *column, bool *alike, struct error *err);
/* Whether evaluating the expression again at the source is sure to give the stored value. */
bool pg_generation_is_repeatable(const struct column *column);
