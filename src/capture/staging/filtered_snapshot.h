/* Reads a snapshot's rows through a member's predicate and expressions. */
#pragma once

#include "capture/staging/filter_sql.h"

/* The snapshot was opened with `stored`. `source` only identifies the database; no SQL is run on it. */
MUST_CHECK bool filtered_snapshot_read(const struct db *source, struct snapshot *snapshot,
                                       const struct source_table *stored, const struct source_table *source_table,
                                       size_t memory, struct row_sink *sink, struct error *err);
