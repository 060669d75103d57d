/*
 * Where a set's rows and changes go. The rest of Apply writes only through this interface, and sql/ implements it for
 * tables in a database. An implementation puts `struct sink` first in a struct of its own.
 *
 * An attempt calls its type's `connect` and `create`, and then `bind` and `open`. It then either loads tables, or calls
 * `start` and streams transactions: `begin`, any number of writes, and `commit` or `abort`. It always ends with
 * `close`.
 */
#pragma once

#include <stdatomic.h>

#include "apply/core/context.h"
#include "apply/core/outcome.h"
#include "apply/core/tally.h"
#include "compare/row_hash.h"
#include "model/pump.h"

/* One table of a load. Its parts may be written by several threads. */
struct table_load {
    size_t member;
    int64_t bytes;
    bool keeps_rows; /* the load adds to what the table has */
    size_t part_count;
    atomic_size_t parts_left;
    atomic_int_fast64_t rows;
    const struct compared_table *compared; /* if only the rows that differ are written; otherwise NULL */
    atomic_int_fast64_t written;           /* how many differing rows were written */
    bool is_in_ranges;                     /* the fields below are for a load in ranges; see table_event */
    bool is_one_comparison;                /* the key may sort otherwise at the target, so all ranges commit together */
    bool fills_key;                        /* the refresh only gives rows their new key; see define/ddl/loose_key.h */
    bool upserts;                          /* the table may have some of the keys that are to come */
    struct sequence start;
    struct sequence overlap_until;
    bool is_behind;
};

/* What a load's threads share. */
struct load_snapshot {
    struct transaction transaction; /* its position and its time */
    atomic_int_fast64_t intent;     /* the last intent sequence that was given out */
};

static inline struct table_event table_load_event(const struct table_load *table, const struct load_snapshot *snapshot)
{
    if (table->is_in_ranges) {
        return (struct table_event){EVENT_LOADED_IN_RANGES, table->start, table->overlap_until, table->rows > 0,
                                    .in_background = table->is_behind};
    }
    return (struct table_event){EVENT_LOADED, snapshot->transaction.sequence, .has_rows = table->rows > 0};
}

/* One thread's way of loading. From `begin` to `end` it writes one part of a table, all the linked tables, or a bundle
 * of small new ones. */
struct sink_load {
    bool (*begin)(struct sink_load *load, struct table_load *tables, size_t count, struct error *err);
    /* The operation is CHANGE_INSERT, or CHANGE_TRUNCATE to tell a history table that all rows follow. */
    bool (*add)(struct sink_load *load, size_t member, enum operation operation, const struct value *row,
                struct error *err);
    /* Optional. Called now and then; may commit to let other writers in. Then `resume` precedes the next row. */
    bool (*yield)(struct sink_load *load, bool *has_yielded, struct error *err);
    bool (*resume)(struct sink_load *load, struct error *err);
    /* Commits if ok. Sets *is_complete once the tables have all their parts, and their EVENT_LOADED is stored. */
    bool (*end)(struct sink_load *load, bool ok, bool *is_complete, struct error *err);

    /* Only a sink with tables needs the next five. */

    /* A refresh calls these two in place of `begin` and `add`. The range is NULL for all rows. */
    bool (*compare)(struct sink_load *load, struct table_load *tables, size_t count, struct row_source *source,
                    const struct key_range *range, struct error *err);
    /* If `compare` or `write_differences` fails, the load may start over with `begin`. */
    bool (*write_differences)(struct sink_load *load, struct error *err);

    /* A load in ranges calls these in place of `end`. Only the rows of `add` need the flush. */
    bool (*flush)(struct sink_load *load, bool ok, struct error *err);
    bool (*commit_range)(struct sink_load *load, const char *progress, struct error *err);
    /* Stores the EVENT_LOADED_IN_RANGES of a table that has all its ranges. */
    bool (*complete)(struct sink_load *load, struct table_load *table, struct error *err);

    /* Rolls back, and adds the counts of replaced values and written differences to the tally. */
    void (*close)(struct sink_load *load, struct tally *tally);
};

struct sink;

struct sink_operations {
    /* Makes the context's mappings for its projections. */
    bool (*bind)(struct sink *sink, struct error *err);
    /*
     * For a sink whose output commits apart from the checkpoint, and just before it; otherwise NULL. Gives the position
     * of the last commit or load that included the member's present generation, or zero. Comes under the set's lock.
     */
    bool (*read_position)(struct sink *sink, size_t member, struct sequence *position, struct error *err);
    /* Comes once the checkpoint is open. Sets the capabilities. */
    bool (*open)(struct sink *sink, struct error *err);
    bool (*open_load)(struct sink *sink, struct load_snapshot *snapshot, struct sink_load **load, struct error *err);
    /* Each member is to take the changes after its entry in `after`. */
    bool (*start)(struct sink *sink, const struct sequence *after, struct error *err);
    /* Comes before a pump runs. The sink may put a writer of its own around the pump's. */
    bool (*attach)(struct sink *sink, struct pump *pump, struct error *err);
    bool (*begin)(struct sink *sink, struct error *err);
    bool (*write)(struct sink *sink, const struct batch *batch, struct error *err);
    /* For a polled member: copies one change, which the next `flush` writes at the latest. NULL empties the table. */
    bool (*add)(struct sink *sink, size_t member, const struct transaction *transaction, const struct change *change,
                struct error *err);
    bool (*flush)(struct sink *sink, struct error *err);
    /* Makes the rows durable with or before checkpoint_commit, and moves the transaction's counts into the tally. */
    bool (*commit)(struct sink *sink, const struct position *position, bool ends_cycle, struct tally *tally,
                   struct error *err);
    void (*abort)(struct sink *sink);
    /* Between transactions, about once a second; and with `is_over` at the end of a bounded cycle. */
    enum outcome (*watch)(struct sink *sink, bool is_over, struct error *err);
    /* `failure` is the attempt's error, or NULL. The sink may replace it with a more exact one. */
    void (*close)(struct sink *sink, struct error *failure);
};

/* For a sink that keeps rows in tables, which can be read and altered. */
struct sink_table_operations {
    /* Called once the checkpoint is open. Fails, or asks for a reload, if a table does not suit its member. */
    bool (*check)(struct sink *sink, struct error *err);
    /* Whether enforced foreign keys tie the table to others, so that they can only be loaded together. */
    bool (*is_linked)(const struct sink *sink, size_t member);
    /* Whether a constraint other than the key can reject a row because of another. */
    bool (*relates_rows)(const struct sink *sink, size_t member);
    bool (*has_rows)(struct sink *sink, size_t member, bool *has_rows, struct error *err);
    bool (*empty)(struct sink *sink, size_t member, struct error *err);
    bool (*empty_range)(struct sink *sink, size_t member, const struct key_range *range, struct error *err);
    /* Fails if a history table's existing rows would sort after the changes from `point` on. */
    bool (*check_order)(struct sink *sink, size_t member, struct sequence point, struct error *err);
    /* Builds a new table's key ahead of its indexes, so that it can take changes. */
    bool (*build_key)(struct sink *sink, size_t member, struct error *err);
    /* Builds the key and indexes that a new table gets after its load, unless they are built already. */
    bool (*build_indexes)(struct sink *sink, size_t member, struct error *err);
    /* Adds the constraints that a table can have only right after a load. */
    bool (*tighten)(struct sink *sink, size_t member, struct error *err);
};

struct sink {
    const struct sink_operations *operations;
    const struct sink_table_operations *tables; /* NULL if the sink has no tables */
    bool loads_in_parallel;
    bool loads_in_background;   /* some of its tables may be loaded while the others take changes */
    bool needs_portable_values; /* the sink interprets values, so they cannot be in a binary encoding */
    bool commits_each_batch;    /* the pump must commit after the batch that was just written */
};

struct sink_type {
    /* Opens context->db.checkpoint. A sink that has tables there also sets context->db.target. */
    bool (*connect)(struct context *context, struct error *err);
    /* Allocates a sink in the context's arena. `carryover` is this type's member of the union in struct carryover. */
    struct sink *(*create)(struct context *context, void *carryover);
};

static inline bool sink_is_linked(const struct sink *sink, size_t member)
{
    return sink->tables != NULL && sink->tables->is_linked(sink, member);
}

static inline bool sink_relates_rows(const struct sink *sink, size_t member)
{
    return sink->tables != NULL && sink->tables->relates_rows(sink, member);
}

static inline bool sink_has_rows(struct sink *sink, size_t member, bool *has_rows, struct error *err)
{
    *has_rows = false;
    return sink->tables == NULL || sink->tables->has_rows(sink, member, has_rows, err);
}

/* Calls a table operation that returns bool. True if the sink has no tables. */
#define SINK_TABLES(sink, operation, ...) ((sink)->tables == NULL || (sink)->tables->operation(sink, __VA_ARGS__))
