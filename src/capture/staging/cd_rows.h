/* Turns the CD rows of a range of intent sequences back into changes, in source order. */
#pragma once

#include "capture/staging/filter_sql.h"

/* How one source table's CD rows are selected. */
struct cd_query {
    const struct source_table *source_table;
    uint32_t source_table_number;
    const struct table *cd_table;
    struct column *columns;
    size_t column_count;
    const char *after;  /* selects the rows; a range condition is appended */
    const char *before; /* likewise for the updates' before images; NULL if those are not needed */
    bool filters;
    bool moves_rows;
};

/* The changes of one range. Intent sequences are dense, so they index the slots. */
struct cd_rows {
    struct arena *keeper; /* of the rows */
    struct arena *scratch;
    struct slot *slots;
    int64_t first;
    int64_t last;
    struct cd_scan *scans;
    size_t scan_count;
};

/* Unless `timed`, transactions come without their commit times. */
struct cd_query cd_query_make(const struct db *capture, const struct cd_layout *layout,
                              const struct source_table *source_table, uint32_t source_table_number, bool timed,
                              struct arena *arena);

struct cd_rows cd_rows_start(int64_t first, int64_t last, struct batch *batch, struct arena *scratch);
/* Adds a CD table to those that are to be read. */
void cd_rows_expect(struct cd_rows *cd_rows, const struct cd_query *query, int64_t rows);
/* Fails with ERROR_GAP unless each CD table has exactly the expected rows in the range. See script_scan for is_last. */
MUST_CHECK bool cd_rows_read(struct cd_rows *cd_rows, struct db *capture, bool is_last, struct error *err);

/* Drops the changes in this range of intent sequences. */
void cd_rows_skip(struct cd_rows *cd_rows, int64_t first, int64_t last);

/* The transactions after `from` and up to `to`. */
struct sequence_range {
    struct sequence from;
    struct sequence to;
    int64_t time; /* for transactions that were read without their commit time */
};

MUST_CHECK bool cd_rows_finish(struct cd_rows *cd_rows, const struct source_table *source_tables,
                               const struct sequence_range *wanted, struct batch *batch, struct error *err);
