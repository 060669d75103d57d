/*
 * Turns what happens to partitions, which the log omits, into changes to ranges of their table.
 *
 * An inspection that finds a partition attached, gone or truncated stores that in spillway_watch, and writes a logical
 * message. The message gives the change a fixed place in the log, which is after the change itself.
 *
 * Where no range stands for a partition, the change has no bounds, and spillway_watch keeps what stale_partitions.h
 * needs.
 */
#pragma once

#include "db/db.h"
#include "drivers/postgresql/source/pgoutput.h"

/* Each function adds changes to the decoder's open transaction. */
struct partition_reporter {
    struct db *db; /* not the connection that reads the log */
    const char *log;
    struct pgoutput *decoder;
    struct batch *batch;
};

/* For the inspection's message at that LSN. */
MUST_CHECK bool pg_partitions_report(const struct partition_reporter *reporter, uint64_t message, struct error *err);
/*
 * Reports ahead the table's gaps whose messages come after that LSN, since the changes until then may concern rows
 * that the copy lacks.
 */
MUST_CHECK bool pg_partitions_report_ahead(const struct partition_reporter *reporter, uint32_t source_table,
                                           uint64_t after, struct error *err);
/* Reports a gap in that partition. */
MUST_CHECK bool pg_partitions_report_gap(const struct partition_reporter *reporter, uint32_t source_table,
                                         uint32_t partition, struct error *err);
