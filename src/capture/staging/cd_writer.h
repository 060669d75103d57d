/* Writes batches into the CD tables and the UOW table, and commits them with Capture's restart position. */
#pragma once

#include "capture/attempt.h"
#include "capture/staging/cd_table.h"

struct staged_table {
    const struct registration *registration;
    const struct cd_layout *layout;
    struct mapping mapping;
    bool touched;         /* in the open transaction */
    uint64_t sole_reader; /* the origin of the only set that reads the table, if that set also writes it; or 0 */
    int64_t unindexed_bytes;
    struct sequence gap;
    const char *gap_cause;        /* of the first gap since the last commit */
    struct sequence last_partial; /* of the changes since the last commit that lack a value or an image; or zero */
};

struct cd_writer {
    struct writer writer;
    struct capture_attempt *attempt;
    struct db *db;
    struct arena arena;
    const struct source_table *source_tables;
    struct staged_table *tables;
    size_t count;
    struct mapping units;
    size_t unindexed_units;
    struct result readers; /* the members that also write their sources */

    struct sequence committed;
    int64_t intent;
    struct sequence last_unit;
    int64_t last_commit_time;
    bool open;
    struct sql segments; /* sent with the commit */
};

/* The writer must be freed after a failure too. */
MUST_CHECK bool cd_writer_init(struct cd_writer *writer, struct capture_attempt *attempt, struct error *err);
void cd_writer_free(struct cd_writer *writer);
