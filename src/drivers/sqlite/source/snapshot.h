/* The source driver's `open_snapshot`, and its reading in key ranges. */
#pragma once

#include "db/driver.h"

bool sqlite_snapshot_open(struct db *db, const struct snapshot_request *request, struct snapshot **snapshot,
                          struct error *err);
MUST_CHECK bool sqlite_measure_table(struct db *db, const struct table *table, int64_t enough,
                                     struct table_extent *extent, struct error *err);
MUST_CHECK bool sqlite_open_range_reader(struct db *db, struct range_reader **reader, struct error *err);
