/* Finds schema changes by comparing the catalog with table spillway_watch, since the log carries no DDL. */
#pragma once

#include "db/db.h"
#include "drivers/postgresql/source/catalog/column_history.h"

/* Whether the driver's own control tables exist. */
MUST_CHECK bool pg_has_own_tables(struct db *db, bool *found, struct error *err);
/* The source tables as an SQL array of OIDs. */
const char *pg_source_table_ids(const struct source_table *source_tables, size_t count, struct arena *arena);

enum inspection_column {
    INSPECTED_GAP,              /* the LSN of the table's latest gap, or NULL */
    INSPECTED_PARTITIONS,       /* " OID:XID OID:XID ", each with the transaction that attached it; also former ones */
    INSPECTED_PARTITION_CHANGE, /* the LSN of the latest message about its partitions, or NULL */
    INSPECTED_CHANGE,           /* the LSN up to which changes may have other columns than the present ones, or NULL */
    INSPECTED_DESCRIPTION,      /* for pg_catalog_require_described */
    INSPECTED_CAUSE,            /* of that gap; NULL if release 0.1.0 found it */
    INSPECTED_IS_NEW            /* whether the facts differ from the stored ones */
};

/*
 * Compares the catalog with its last stored state, and records a gap for each table whose rows may have changed without
 * being logged. The result has a row for each source table.
 */
MUST_CHECK bool pg_catalog_inspect(struct db *db, const char *log, const struct source_table *source_tables,
                                   size_t count, struct arena *arena, struct result *result, struct error *err);
MUST_CHECK bool pg_log_pending_changes(struct db *db, const char *log, const struct source_table *source_tables,
                                       size_t count, struct error *err);
/* Fails with ERROR_RESTART if the table has been dropped, or has another name or other columns by now. */
MUST_CHECK bool pg_catalog_require_described(const struct table *table, const char *description, struct error *err);
/* `until` is the inspection's INSPECTED_CHANGE. */
MUST_CHECK bool pg_catalog_read_history(struct db *db, const char *log, const struct source_table *source_table,
                                        uint64_t until, struct arena *arena, struct column_history *history,
                                        struct error *err);
MUST_CHECK bool pg_identify_columns(struct db *db, struct schema *tables, bool may_write, struct arena *arena,
                                    struct error *err);
bool pg_retype_rewrites(const char *former, const char *present);
/*
 * Fails with ERROR_RETRY while a dump is being restored. A restore adds keys, publications and event triggers last, and
 * fails if they have been put back meanwhile.
 */
MUST_CHECK bool pg_require_restored(struct db *db, struct arena *arena, struct error *err);
