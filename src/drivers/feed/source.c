#include "drivers/feed/source.h"

#include <inttypes.h>

#include "drivers/feed/merge.h"

typedef bool merge_function(struct feed_merger *merger, struct error *err);

/* The caller frees the merger's diagnostics. */
static bool run_merger(struct db *db, merge_function *merge, struct feed_merger *merger, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct feed_description description;
    *merger =
        (struct feed_merger){.store = feed_of(db)->store, .folder = feed_of(db)->folder, .description = &description};
    bool ok = feed_description_read(merger->folder, &arena, &description, err) && merge(merger, err);
    merger->description = NULL;
    return ok;
}

/* An error that blocks the merge is left to the readers, which first deliver all that comes before it. */
static bool merge_to_present(struct db *db, uint32_t epoch, struct position *present, struct error *err)
{
    struct feed_merger merger;
    bool ok = run_merger(db, feed_merge_all, &merger, err);
    diagnostics_free(&merger.diagnostics);
    feed_of(db)->holds_back = merger.is_waiting || merger.is_blocked;
    *present = feed_position_of(&merger.last, epoch);
    return ok;
}

static bool check(struct db *db, const struct source_table *source_tables, size_t count,
                  struct diagnostics *diagnostics, struct error *err)
{
    (void)source_tables;
    (void)count;
    struct feed_merger merger;
    bool ok = run_merger(db, feed_merge_dry_run, &merger, err);
    if (ok && merger.is_blocked) {
        diagnostics_add_error(diagnostics, &merger.blocking_error);
    }
    for (size_t i = 0; ok && i < merger.diagnostics.count; i++) {
        diagnostics_add(diagnostics, merger.diagnostics.items[i].level, "%s", merger.diagnostics.items[i].message);
        diagnostics_fix(diagnostics, "%s", merger.diagnostics.items[i].fix);
    }
    diagnostics_free(&merger.diagnostics);
    return ok;
}

static bool plan_reader(struct db *db, const char *log, bool is_wanted, struct plan *plan, struct error *err)
{
    struct result names;
    bool is_listed = false;
    if (!feed_journal_readers(feed_of(db)->store, &plan->arena, &names, err)) {
        return false;
    }
    for (size_t i = 0; i < names.row_count; i++) {
        is_listed |= text_equal(result_text(&names, i, 0), log);
    }
    if (is_listed != is_wanted) {
        feed_journal_plan_reader(db, log, is_wanted, plan);
    }
    return true;
}

static bool plan_watch(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                       struct plan *plan, struct error *err)
{
    (void)source_tables;
    (void)count;
    return plan_reader(db, log, true, plan, err);
}

/* The journal outlasts its readers, so that the next one finds the same order. It goes with the control tables. */
static bool plan_unwatch(struct db *db, const char *log, const char *schema, const char *name, struct plan *plan,
                         struct error *err)
{
    (void)schema;
    return name != NULL || plan_reader(db, log, false, plan, err);
}

static bool start_log(struct db *db, const char *log, uint32_t epoch, struct position *position, struct error *err)
{
    (void)log;
    return merge_to_present(db, epoch, position, err);
}

static bool mark_present(struct db *db, uint32_t epoch, struct sequence *present, struct error *err)
{
    struct position position;
    bool ok = merge_to_present(db, epoch, &position, err);
    *present = position.sequence;
    return ok;
}

static bool holds_back(struct db *db)
{
    return feed_of(db)->holds_back;
}

bool feed_fail_without_rows(struct error *err)
{
    error_set(err, ERROR_USAGE, "a feed has only changes, and no rows to read or to run SQL on");
    return error_hint(err, "copy its segments to a database, and make that the source for this");
}

static bool read_snapshot(struct snapshot *snapshot, const struct source_table *source_table, size_t part,
                          size_t part_count, struct row_sink *sink, struct error *err)
{
    (void)snapshot;
    (void)source_table;
    (void)part;
    (void)part_count;
    (void)sink;
    return feed_fail_without_rows(err);
}

static void close_snapshot(struct snapshot *snapshot)
{
    free(snapshot);
}

/* The snapshot has no rows. It only gives the sync position of a table that is loaded manually. */
static bool open_snapshot(struct db *db, const struct snapshot_request *request, struct snapshot **snapshot,
                          struct error *err)
{
    struct sequence present;
    if (!mark_present(db, request->epoch, &present, err)) {
        return false;
    }
    *snapshot = memory_zeroed(sizeof **snapshot);
    **snapshot = (struct snapshot){.position = present, .read = read_snapshot, .close = close_snapshot};
    return true;
}

static bool list_logs(struct db *db, struct arena *arena, struct log_state **logs, size_t *count, struct error *err)
{
    struct result names;
    bool ok = feed_journal_readers(feed_of(db)->store, arena, &names, err);
    *count = ok ? names.row_count : 0;
    *logs = ARENA_NEW(arena, struct log_state, *count);
    for (size_t i = 0; ok && i < *count; i++) {
        struct log_state *log = &(*logs)[i];
        log->name = result_text(&names, i, 0);
        ok = db->driver->locks->is_locked(db, feed_reader_lock(log->name, arena), &log->active, err);
    }
    return ok;
}

/* The backout may be in a part of the log that nobody has merged yet. */
static bool find_in_doubt(struct db *db, struct sequence after, struct in_doubt_point *point, struct error *err)
{
    struct db *store = feed_of(db)->store;
    SCOPED(arena_free) struct arena arena = {0};
    struct feed_entry abend = {0};
    struct position ignored;
    bool ok = feed_journal_next_abend(store, (int64_t)after.low, &arena, &abend, err) &&
              (abend.unit.number == 0 || (merge_to_present(db, 1, &ignored, err) &&
                                          feed_journal_next_abend(store, (int64_t)after.low, &arena, &abend, err)));
    point->sequence = (struct sequence){0};
    if (ok && abend.unit.number != 0) {
        point->sequence = sequence_at(sequence_epoch(after), (uint64_t)abend.unit.number);
        error_set(&point->reason, ERROR_STOP,
                  "%s/%s, line %" PRId64 ": a job ended in an abend at %s UTC and no backout has followed, so the "
                  "source may keep changes that it never committed",
                  feed_of(db)->folder, abend.log, abend.extent.line, text_of_time(abend.unit.time).text);
        error_hint(&point->reason, "back the job out, and append {\"op\": \"backout\"} to that log");
    }
    return ok;
}

const struct source_driver feed_source = {
    .ordered = true,
    .has_only_history = true,
    .check = check,
    .plan_watch = plan_watch,
    .plan_unwatch = plan_unwatch,
    .start_log = start_log,
    .open_log = feed_open_log,
    .mark_present = mark_present,
    .holds_back = holds_back,
    .open_snapshot = open_snapshot,
    .list_logs = list_logs,
    .find_in_doubt = find_in_doubt,
};
