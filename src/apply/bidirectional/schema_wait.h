/* Pauses a two-way set while only one end has a schema change, and redefines the set once both do. */
#pragma once

#include "apply/core/outcome.h"
#include "apply/report/reporter.h"

/* Before the tables are bound. Rebinds after a change or a wait. A run with --once fails instead of waiting. */
MUST_CHECK enum outcome schema_wait_start(struct context *context, struct reporter *reporter, struct error *err);
/* After a failure of either direction: whether a table has meanwhile had a change that the next attempt can handle. */
bool schema_wait_finds_change(const struct context *context);
