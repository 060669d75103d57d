/* The threads of a load, and what they have in common whether they read a snapshot or ranges of keys. */
#pragma once

#include <pthread.h>

#include "apply/sync/fill.h"
#include "apply/sync/load_progress.h"

struct member_progress {
    atomic_int_fast64_t rows;
    atomic_bool is_refresh;
    atomic_bool is_done;
    atomic_bool is_bundled;
    int64_t reported_rows;
    bool is_reported_done;
};

/* A strategy puts this first in a struct of its own. */
struct load {
    const struct fill *fill;
    int64_t started;
    struct load_progress progress;
    struct member_progress *members;
    struct snapshot_request request;
    struct load_snapshot snapshot;
    struct tally tally;
    pthread_mutex_t lock; /* for the context's connections, and for what else the strategy's workers share */
    int64_t reported_at;  /* or 0 */
};

struct load_worker {
    struct row_sink rows;
    struct row_source source; /* for refreshes */
    struct load *load;
    bool (*work)(struct load_worker *worker, struct error *err);
    struct snapshot *snapshot;
    struct task *task;
    struct sink_load *output;
    struct table_load *table;    /* that is being read */
    struct row_sink *comparison; /* takes the table's rows in place of the output; or NULL */
    size_t width;
    int64_t rows_read; /* by the last load_worker_read */
    int64_t bytes_read;
    int64_t uncounted_rows;
    int64_t uncounted_bytes;
    bool reads_again; /* the rows were counted before */
    struct tally tally;
};

/* `taken` is as in fill.h: the members to load. */
void load_begin(struct load *load, const struct fill *fill, const bool *taken);
/* Runs workers that have their load, their work and their snapshot. */
MUST_CHECK bool load_run_workers(struct load *load, struct load_worker *const *workers, size_t count,
                                 struct error *err);

static inline bool load_is_complete(const struct load *load)
{
    return load->progress.tables_done == load->progress.table_count;
}

/* Reports the load, if ok. */
MUST_CHECK bool load_end(struct load *load, bool ok, struct error *err);

/* Gives a part of worker->table, or a range, to worker->comparison or the output. A range is read without a pause. */
MUST_CHECK bool load_worker_read(struct load_worker *worker, size_t part, const struct key_range *range,
                                 struct error *err);
/* The table's rows and its sync position are committed. */
void load_worker_note_loaded(struct load_worker *worker, const struct table_load *table);

static inline struct load_worker *load_worker_of(struct row_source *source)
{
    return (struct load_worker *)((char *)source - offsetof(struct load_worker, source));
}
/* Tells the snapshot, where that helps, that load_worker_read is about to read each of these small tables. */
void load_worker_expect(struct load_worker *worker, const struct table_load *tables, size_t count, struct arena *arena);
