/* Runs the SQL that a set has for before and after each cycle. */
#pragma once

#include "apply/core/context.h"

/* Statements at the target run in the target's open transaction. */
MUST_CHECK bool statements_run(struct context *context, enum statement_moment moment, struct error *err);
/* Each does nothing if the cycle has run those statements already. */
MUST_CHECK bool statements_run_at_source(struct context *context, struct error *err);
MUST_CHECK bool statements_run_before_load(struct context *context, struct error *err);
