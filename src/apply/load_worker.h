/* One connection of a load. It takes the next piece, and copies and commits it, until none is left. */
#ifndef SPILLWAY_APPLY_LOAD_WORKER_H
#define SPILLWAY_APPLY_LOAD_WORKER_H

#include "apply/load_progress.h"
#include "apply/run.h"

struct table_load {
    size_t member;
    int64_t bytes;
    bool keeps_rows;
    bool follows_history; /* it has some, and so is told that all its rows come again */
    size_t part_count;
    atomic_size_t parts_left;
    atomic_int_fast64_t rows;
};

struct piece {
    struct table_load *table; /* NULL for all the linked tables together */
    size_t part;
};

struct load {
    struct run *run;
    struct table_load *tables; /* the linked ones come last */
    size_t count;
    size_t linked_count;
    struct piece *pieces;
    size_t piece_count;
    atomic_size_t next_piece;
    struct load_progress progress;
    struct snapshot_request request;
    struct transaction snapshot; /* its cut and its time */
    int64_t reported_at;         /* or 0 */
    atomic_int_fast64_t intent;
    int64_t replaced;
};

struct load_worker {
    struct row_sink sink;
    struct load *load;
    struct snapshot *snapshot;
    struct task *task;
    struct db *db;
    struct target *target;
    struct net *nets;
    /* The table that is being read. Its rows go to the loader, or else into its net. */
    struct table_load *table;
    struct loader *loader;
    struct arena rows;
    int64_t turn_ends;
    int64_t uncounted_rows;
    int64_t uncounted_bytes;
    int64_t replaced;
};

/* A task function. Its argument is a worker that has its load, its snapshot and its nets. */
MUST_CHECK bool load_worker_run(void *argument, struct error *err);

#endif
