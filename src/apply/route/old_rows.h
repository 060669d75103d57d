/* Old rows can multiply the size of a source's log, so a table logs them only while some member needs them. */
#pragma once

#include "apply/core/context.h"

/* Marks in the table map's source tables what their members need of old rows. */
void old_rows_request(struct context *context);
/* Records at the source which of the set's members need old rows, and has the driver review their tables. */
MUST_CHECK bool old_rows_review(struct context *context, struct error *err);
