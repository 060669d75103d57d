/* The source role: a log of committed changes, and snapshots that line up with the log. */
#pragma once

#include "model/mapping.h"
#include "model/stream.h"

struct db;
struct diagnostics;
struct plan;

/* A log is one consumer's hold on a source's changes, like a replication slot. It keeps them until acknowledged. */
struct log_request {
    const char *name;
    /* These outlive the reader. If one has the binary encoding, all do. */
    const struct source_table *source_tables;
    size_t source_table_count;
    struct position from;
    struct sequence until;    /* the consumer stops about here; zero if it runs for ever */
    int64_t compare_interval; /* where triggers stand in for a log: how often to look for changes that they miss */
};

struct log_state {
    const char *name;
    bool active;
    int64_t retained_bytes;
    const char *label;    /* what the engine calls the log, if that is not the name */
    bool is_lost;         /* the log has tables but keeps no changes: it was never started, or the engine dropped it */
    uint64_t first_place; /* the low part of the earliest position that the log can resume from; 0 if unknown */
};

struct snapshot_request {
    const char *log;
    const struct source_table *source_tables; /* these outlive the snapshot */
    size_t source_table_count;
    uint32_t epoch;
    size_t shares; /* the most times that the snapshot will be shared */
};

/* A source's tables as they were after exactly the transactions at or before `position`. */
struct snapshot {
    struct sequence position;
    /* Opens the same snapshot for another thread. NULL where the engine cannot. */
    bool (*share)(struct snapshot *snapshot, struct snapshot **shared, struct error *err);
    /* Reads one of part_count disjoint parts of the table. Without `share`, part_count is 1. */
    bool (*read)(struct snapshot *snapshot, const struct source_table *source_table, size_t part, size_t part_count,
                 struct row_sink *sink, struct error *err);
    /*
     * Says that these small tables are read next, whole and in this order, so that one round trip can ask for many. A
     * table's rows may then be found wrong as late as by the last read. The array lasts until then. May be NULL.
     */
    void (*expect)(struct snapshot *snapshot, const struct source_table *source_tables, size_t count);
    void (*close)(struct snapshot *snapshot);
    /* Frees this thread's locks while the others read on. May be NULL. */
    void (*end_reading)(struct snapshot *snapshot);
    bool runs_queries; /* see struct source_table */
    bool is_ahead;     /* a range reader may not see all changes up to `position` until another snapshot was opened */
};

/*
 * Reads ranges of a table's key as they are at the time of each call, and holds no snapshot or lock between calls. The
 * rows show all changes up to the position of any earlier snapshot, and only such later ones as the log will deliver.
 */
struct range_reader {
    /* Has no position. Its `read` gives the source table's `range`, and fails if the table was altered meanwhile. */
    struct snapshot snapshot;
    /* Finds the key that follows the first `skipped` rows of the range; or NULL. An integer is a VALUE_INTEGER. */
    bool (*find_key)(struct range_reader *reader, const struct key_range *range, int64_t skipped, struct arena *arena,
                     const struct value **key, struct error *err);
};

struct table_extent {
    int64_t bytes;      /* an estimate that does not rely on statistics */
    bool has_ranges;    /* a range reader can read the table */
    int64_t created_at; /* if the reader would not notice that another table has taken its name; otherwise 0 */
};

/* A point in a log after which the source may hold changes that the log does not show as committed. */
struct in_doubt_point {
    struct sequence sequence; /* differs from that of every change; zero if there is no such point */
    struct error reason;
};

/* Converts a VALUE_TEXT. The result may borrow from the text. */
typedef struct value value_converter(const struct column *column, const char *text, size_t length, struct arena *arena);

/* Each function takes a DB_DATA connection. Readers and snapshots make connections of their own. */
struct source_driver {
    /* False if a transaction is only a net effect: all its deletes, then its updates and inserts, one to a key. */
    bool ordered;
    /*
     * The source has no rows for a snapshot or a query to read, but keeps every change. A log request with no name
     * reads the changes after `from`, which may be the start of an epoch, up to exactly `until`.
     */
    bool has_only_history;

    /* Required. */

    /* Adds a diagnostic for each obstacle to capturing these tables. Changes nothing. */
    bool (*check)(struct db *db, const struct source_table *source_tables, size_t count,
                  struct diagnostics *diagnostics, struct error *err);
    /* Plans what is still missing for the tables' changes to reach the named log, which may be nothing. */
    bool (*plan_watch)(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                       struct plan *plan, struct error *err);
    /*
     * Plans to take a table, which may no longer exist, out of the log; or, if name is NULL, to drop the log itself.
     * Also undoes what no other log needs, so that nothing of the driver's is left after the last log.
     */
    bool (*plan_unwatch)(struct db *db, const char *log, const char *schema, const char *name, struct plan *plan,
                         struct error *err);
    /* Starts the log afresh at the present, whether or not it existed. The plan of plan_watch has run. */
    bool (*start_log)(struct db *db, const char *log, uint32_t epoch, struct position *position, struct error *err);
    /*
     * Fails with ERROR_GAP, here or in a later read, if the log does not continue exactly from request->from. A read
     * fails with ERROR_RESTART rather than deliver a change that was made under a later schema than the request's.
     *
     * Changes that were made under an earlier schema, or an earlier name, arrive in the request's: columns are matched
     * by their numbers, one that did not exist yet has its `initial` value, and narrower types are converted. Any
     * other DDL that may have changed the rows, and any change that cannot be converted, is a CHANGE_GAP.
     */
    bool (*open_log)(struct db *db, const struct log_request *request, struct reader **reader, struct error *err);
    /* Lists the logs that are started, or that watch a table. */
    bool (*list_logs)(struct db *db, struct arena *arena, struct log_state **logs, size_t *count, struct error *err);
    /* Gives a sequence at or after everything committed so far, which every running reader soon reaches. */
    bool (*mark_present)(struct db *db, uint32_t epoch, struct sequence *present, struct error *err);
    /* The log has been started, and watches the tables. A snapshot must not block the application's writers. */
    bool (*open_snapshot)(struct db *db, const struct snapshot_request *request, struct snapshot **snapshot,
                          struct error *err);

    /* Optional: setting up and maintaining capture. */

    /* Plans the driver's own control tables at a source, whether or not they exist. */
    void (*plan_own_tables)(struct db *db, struct plan *plan);
    /*
     * For a log that has old rows and unchanged large values only on request. Fails if a source table cannot have what
     * it needs. A source table that wants no old rows speaks for all logs of the control schema, and turns them off.
     */
    bool (*review_old_rows)(struct db *db, const struct source_table *source_tables, size_t count, struct error *err);
    /* Repairs any object of Spillway's that makes the application's writes fail since a schema change. */
    bool (*guard_writes)(struct db *db, struct error *err);
    /* For snapshots that read a copy of the tables: compares the copy with the tables now. */
    bool (*recheck)(struct db *db, struct error *err);

    /* Optional: loading in key ranges. */

    /* May stop measuring once the table is known to have `enough` bytes. */
    bool (*measure_table)(struct db *db, const struct table *table, int64_t enough, struct table_extent *extent,
                          struct error *err);
    /* For a server: a query for the bytes that measure_table would find, so that many can be sent together. */
    const char *(*bytes_sql)(const struct db *db, const struct table *table, int64_t enough, struct arena *arena);
    bool (*open_range_reader)(struct db *db, struct range_reader **reader, struct error *err);

    /* Optional: following DDL. */

    /*
     * Completes a description with the tables' ids, and their columns' numbers and `initial` values, which are in the
     * dialect's own encoding. All users of a control schema get the same ones, whenever they ask. May store what it
     * finds, if the table is watched and `may_write`. Without this, any change to a column but a new one is a reload.
     */
    bool (*identify_columns)(struct db *db, struct schema *tables, bool may_write, struct arena *arena,
                             struct error *err);
    /* Puts into the log what only the catalog shows so far, so that the next mark lies after it. */
    bool (*log_pending_changes)(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                                struct error *err);
    /*
     * For a log whose CHANGE_RANGE_GAP may have no bounds: finds the rows that such gaps from `since` on concern, and
     * adds those that meet `ranges`, unless that is NULL. *subset is NULL if they may be any of the table's.
     */
    bool (*find_stale_partitions)(struct db *db, const char *log, const struct table *table, struct sequence since,
                                  const char *ranges, struct arena *arena, const struct partition_subset **subset,
                                  struct error *err);
    /*
     * Whether a column that went from one declared type to the other may have other values now, although open_log
     * reports no gap. A copy is then refreshed, and a history table goes on.
     */
    bool (*retype_rewrites)(const char *former, const char *present);
    /* Decimals and times come with all the digits of their column's scale, so a larger scale spells them otherwise. */
    bool pads_fractions;

    /* Optional: reading the log. */

    /* Turns a value from the dialect's own_encoding into the model's, if the two differ. */
    value_converter *to_model;
    /*
     * Parses a log position as the engine's own tools print it, and gives it a token if a log can start there. Fails
     * with ERROR_USAGE if the text is no position.
     */
    bool (*parse_position)(struct db *db, const char *text, uint32_t epoch, struct position *position,
                           struct error *err);
    /* Whether the last mark_present on this connection left out commits that the log cannot deliver yet. */
    bool (*holds_back)(struct db *db);
    /* Finds the first in-doubt point after that sequence which the source has not resolved since. */
    bool (*find_in_doubt)(struct db *db, struct sequence after, struct in_doubt_point *point, struct error *err);
    /* Finds the table that `former` was renamed to after `since`. *found stays NULL unless that is certain. */
    bool (*find_renamed)(struct db *db, const struct table *former, struct sequence since, const struct schema *tables,
                         const struct table **found, struct error *err);

    /* Optional: failover and restores. */

    /*
     * For an engine that would let Spillway write to a replica, or to a server made read-only for a switchover. Fails
     * there with ERROR_RETRY and CAUSE_READ_ONLY. Takes a connection to either part.
     */
    bool (*require_primary)(struct db *db, bool may_be_read_only, struct error *err);
    /*
     * If the position's log is not this server's, or is gone, finds the same point among the server's transactions and
     * moves the position there, into the next epoch. Fails with ERROR_GAP if there is no such point. Here and in
     * open_log, ERROR_REWOUND says instead that the server lacks commits up to the position.
     */
    bool (*relocate)(struct db *db, struct position *position, struct error *err);
    /*
     * For a source that must not be written to; see checkpoint/watermark.h. Gives a text that stands for the source's
     * present state. `former` is an earlier such text, NULL if there is none to check, or "" if it is unknown. Fails
     * with ERROR_REWOUND if the present state does not follow from `former`; with needs_proof, also if that cannot be
     * told.
     */
    bool (*read_watermark)(struct db *db, const char *former, bool needs_proof, struct arena *arena,
                           const char **present, struct error *err);
    /* For a log with DDL: fails with ERROR_REWOUND if a dump has replaced one of the tables after `since`. */
    bool (*check_log_for_restore)(struct db *db, const struct table *const *tables, size_t count, struct sequence since,
                                  struct error *err);
    /* For a log without DDL: whether a dump has created these tables since the set's watermark was raised. */
    bool (*catalog_shows_restore)(struct db *db, const struct source_table *source_tables, size_t count,
                                  const char *set_id, bool *restored, struct error *err);

    /* Optional: bidirectional replication. */

    /*
     * Makes the log show db->origin_set_id as the origin of the open transaction, and keep the transaction apart from
     * all others. Called before the first row is written and outside any savepoint. Without concurrent_writers,
     * mark_present then works only on this connection until the transaction ends.
     *
     * A log that has no place for an origin gives a *tag other than 0, which the caller stores in the set's row at
     * once.
     */
    bool (*set_origin)(struct db *db, int64_t *tag, struct error *err);
};

static inline bool source_omits_old_rows(const struct source_driver *source)
{
    return source->review_old_rows != NULL;
}
