/* Gives history tables the unapplied values of dropped source columns. See catalog/dropped_columns.h. */
#pragma once

#include "apply/core/context.h"

/* Once the members are up to date: adds the columns to the context's catalog, and to its members. */
MUST_CHECK bool column_drain_start(struct context *context, struct error *err);
/* Once the checkpoint is open: takes the members' marks. Sets *has_ended if some columns are no longer to be read. */
MUST_CHECK bool column_drain_review(struct context *context, bool *has_ended, struct error *err);
