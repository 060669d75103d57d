/*
 * Reads tables from a consistent snapshot. Only InnoDB has snapshots, so other tables are locked against writers while
 * the snapshot is opened and their rows are copied to a spool.
 */
#pragma once

#include "db/db.h"

MUST_CHECK bool my_open_snapshot(struct db *db, const struct snapshot_request *request, struct snapshot **snapshot,
                                 struct error *err);
const char *my_bytes_sql(const struct db *db, const struct table *table, int64_t enough, struct arena *arena);
MUST_CHECK bool my_measure_table(struct db *db, const struct table *table, int64_t enough, struct table_extent *extent,
                                 struct error *err);
MUST_CHECK bool my_open_range_reader(struct db *db, struct range_reader **reader, struct error *err);
