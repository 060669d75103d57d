/* The threads of a load in ranges. Each cuts a step of about a second off a table's ranges, and commits it. */
#pragma once

#include "apply/core/stale_ranges.h"
#include "apply/sync/load_worker.h"
#include "apply/sync/ranges/range_list.h"

/* Workers use this under the load's lock. */
struct range_table {
    struct table_load load;
    struct range_list ranges;
    struct stale_rows stale; /* the rows that are to be compared */
    size_t workers;          /* how many have claimed one of the table's ranges */
    bool has_begun;          /* its progress is stored */
    bool is_finishing;
    bool key_fits_target;
    int64_t step_rows; /* 0 before the first step */
    bool is_dense;     /* its key is an integer with few gaps, so a step's end needs no count of rows */
};

struct range_load {
    struct load load;
    struct range_table *tables;
    size_t count;
    size_t worker_count;
    int64_t waited;   /* for its start */
    bool is_in_doubt; /* a commit has failed, so the ranges may differ from the stored ones */
    bool is_pausing;  /* no further step begins */
    struct arena arena;
};

MUST_CHECK bool range_workers_run(struct range_load *load, struct error *err);
