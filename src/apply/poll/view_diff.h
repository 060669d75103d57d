/*
 * Finds a view's changes by comparing its rows with those of the last cycle, which spillway_view_row keeps at the
 * target. This works for any view, whatever happened to its base tables. Rows are compared in parts, by ranges of key
 * hashes, so that each part fits in memory.
 */
#pragma once

#include "apply/poll/poll.h"

MUST_CHECK bool view_diff_write(const struct poll *poll, const struct transaction *transaction, struct error *err);
