/*
 * Reads tables for a load, in a snapshot that a temporary slot exports. Only such a snapshot lines up with the stream
 * exactly: it sees the transactions whose commit records lie before the slot's consistent point, and no others.
 */
#pragma once

#include "db/db.h"

MUST_CHECK bool pg_open_snapshot(struct db *db, const struct snapshot_request *request, struct snapshot **snapshot,
                                 struct error *err);
const char *pg_bytes_sql(const struct db *db, const struct table *table, int64_t enough, struct arena *arena);
MUST_CHECK bool pg_measure_table(struct db *db, const struct table *table, int64_t enough, struct table_extent *extent,
                                 struct error *err);
MUST_CHECK bool pg_open_range_reader(struct db *db, struct range_reader **reader, struct error *err);
