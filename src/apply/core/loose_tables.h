/* Gives target tables the keys and types that had to wait until they were refreshed. */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"

/* Once the checkpoint is open. Rebinds after altering a table. A table that a reader has locked is retried later. */
MUST_CHECK enum outcome loose_tables_tighten(struct context *context, struct error *err);
/* Whether it is time to rebind, and retry the postponed DDL. */
bool loose_tables_are_due(const struct context *context);
