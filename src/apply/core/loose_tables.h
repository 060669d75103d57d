/* Gives target tables the keys and types that had to wait until they were refreshed. */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"

/* Once the checkpoint is open. Rebinds if it has altered a table. One that a reader holds stays loose for now. */
MUST_CHECK enum outcome loose_tables_tighten(struct context *context, struct error *err);
/* Whether it is time for a rebind, to try again. */
bool loose_tables_are_due(const struct context *context);
