/* Gives target tables the keys and types that had to wait until they were refreshed. */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"

/* Once the checkpoint is open. Rebinds if it has altered a table. One that a reader holds stays loose for now. */
MUST_CHECK enum outcome loose_tables_tighten(struct context *context, struct error *err);
/* Between transactions. Fails with ERROR_RESTART if it is time to try again. */
MUST_CHECK bool loose_tables_poll(const struct context *context, struct error *err);
