/* Delivers the journal's units after a position, with their records from the logs, and merges when it has no more. */
#include "drivers/feed/source.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/task.h"
#include "drivers/feed/folder.h"
#include "drivers/feed/merge.h"
#include "drivers/feed/record.h"

/* Files are polled, since no event reports what another machine writes to a shared folder. */
#define POLL_INTERVAL (40 * MILLISECOND)
#define LOCK_TIMEOUT (2 * SECOND)

struct feed_reader {
    struct reader reader;
    struct arena arena;
    struct db *db;
    struct feed_description description;
    int64_t description_stamp;
    struct feed_merger merger;
    const struct source_table *source_tables;
    const struct feed_segment **segments; /* for each source table */
    int64_t *gap_units;                   /* for each source table, the last unit in which it had a gap */
    size_t source_table_count;
    uint32_t epoch;
    int64_t end;     /* the last unit to deliver */
    int64_t number;  /* the unit of the last delivered entry */
    int64_t start;   /* the offset of that entry */
    bool is_inside;  /* some changes of that unit have been delivered, but not its end */
    int64_t durable; /* the unit that the writer has acknowledged */
    bool has_logged_waits;
    struct buffer bytes;
};

struct position feed_position_of(const struct feed_unit *unit, uint32_t epoch)
{
    struct position position = {.sequence = sequence_at(epoch, (uint64_t)unit->number)};
    (void)snprintf(position.token, TOKEN_SIZE, "%" PRId64 ":%" PRIx64, unit->number, (uint64_t)unit->chain);
    return position;
}

const char *feed_reader_lock(const char *log, struct arena *arena)
{
    return arena_format(arena, "reader of %s", log);
}

/* One line on its way into a batch. */
struct delivery {
    struct feed_reader *reader;
    struct batch *batch;
    struct transaction transaction;
    const char *path;
    int64_t line;
};

static void add_change(const struct delivery *delivery, uint32_t source_table, const struct feed_record *record,
                       const struct feed_rows *rows)
{
    static const enum operation operations[] = {
        [FEED_INSERT] = CHANGE_INSERT, [FEED_UPDATE] = CHANGE_UPDATE, [FEED_DELETE] = CHANGE_DELETE};
    struct change *change =
        batch_add(delivery->batch, &delivery->transaction, source_table, operations[record->operation]);
    change->before = rows->before;
    change->after = rows->after;
}

/* A dependent segment's table starts with the key of each ancestor. */
static void add_cascade(const struct delivery *delivery, uint32_t source_table, const struct table *ancestor,
                        const struct value *deleted)
{
    struct change *change = batch_add(delivery->batch, &delivery->transaction, source_table, CHANGE_CASCADE);
    change->before = ARENA_NEW(&delivery->batch->arena, struct value,
                               delivery->reader->source_tables[source_table].table->column_count);
    for (size_t i = 0; i < ancestor->key_count; i++) {
        change->before[i] = deleted[ancestor->key[i]];
    }
}

static void add_gap(const struct delivery *delivery, uint32_t source_table, const struct error *reason)
{
    int64_t *unit = &delivery->reader->gap_units[source_table];
    if (*unit == 0) {
        log_warning("%s, line %" PRId64 ": " FEED_DESCRIPTION " has changed so that this record no longer fits: %s",
                    delivery->path, delivery->line, reason->message);
    }
    if (*unit != (int64_t)delivery->transaction.id) {
        *unit = (int64_t)delivery->transaction.id;
        batch_add_gap(delivery->batch, &delivery->transaction, source_table,
                      "a record no longer fits " FEED_DESCRIPTION);
    }
}

static void deliver_record(const struct delivery *delivery, const struct feed_record *record)
{
    const struct feed_reader *reader = delivery->reader;
    const struct feed_segment *segment = feed_description_find(&reader->description, record->segment);
    struct feed_rows rows = {0};
    struct error reason;
    bool is_decoded = false;
    bool fits = false;
    for (uint32_t source_table = 0; segment != NULL && source_table < reader->source_table_count; source_table++) {
        bool is_own = reader->segments[source_table] == segment;
        bool is_cascaded =
            record->operation == FEED_DELETE && feed_segment_depends_on(reader->segments[source_table], segment);
        if ((!is_own && !is_cascaded) ||
            !sequence_before(reader->source_tables[source_table].since, delivery->transaction.sequence)) {
            continue;
        }
        fits =
            is_decoded ? fits : feed_record_rows(record, segment, FEED_MERGED, &delivery->batch->arena, &rows, &reason);
        is_decoded = true;
        if (!fits) {
            add_gap(delivery, source_table, &reason);
        } else if (is_own) {
            add_change(delivery, source_table, record, &rows);
        } else {
            add_cascade(delivery, source_table, segment->table, rows.before);
        }
    }
}

static bool fetch_extent(struct feed_reader *reader, const char *path, const struct feed_extent *extent,
                         struct error *err)
{
    int64_t digest = 0;
    buffer_clear(&reader->bytes);
    bool ok = feed_folder_read(path, extent->start, (size_t)extent->length, &reader->bytes, err);
    for (struct cursor rest = cursor_over(reader->bytes.bytes, reader->bytes.length); ok && rest.remaining > 0;) {
        digest = feed_digest(feed_take_line(&rest), digest);
    }
    return (ok &&
            (digest == extent->digest || error_set(err, ERROR_STOP,
                                                   "%s was truncated, replaced or edited at or after line %" PRId64
                                                   ", whose changes are still to be applied",
                                                   path, extent->line))) ||
           error_hint(err, "put the log back as it was; or fill the target's tables by other means, between `spillway "
                           "load begin CONTROL SET` and `spillway load done CONTROL SET`");
}

static bool deliver_extent(struct feed_reader *reader, const struct feed_entry *entry, struct batch *batch,
                           struct arena *arena, struct error *err)
{
    uint64_t number = (uint64_t)entry->unit.number;
    struct delivery delivery = {reader,
                                batch,
                                {sequence_at(reader->epoch, number), number, .commit_time = entry->unit.time},
                                arena_format(arena, "%s/%s", reader->merger.folder, entry->log),
                                entry->extent.line};
    bool ok = fetch_extent(reader, delivery.path, &entry->extent, err);
    for (struct cursor rest = cursor_over(reader->bytes.bytes, reader->bytes.length); ok && rest.remaining > 0;
         delivery.line++) {
        struct feed_record record;
        ok = feed_record_parse(feed_take_line(&rest), &record, err);
        if (ok && feed_record_is_change(&record)) {
            deliver_record(&delivery, &record);
        }
        feed_record_free(&record);
    }
    return ok;
}

/* A log that is retired may be gone, so it is not opened for a unit that nobody wants. */
static bool is_wanted(const struct feed_reader *reader, const struct feed_unit *unit)
{
    for (size_t source_table = 0; source_table < reader->source_table_count; source_table++) {
        if (sequence_before(reader->source_tables[source_table].since,
                            sequence_at(reader->epoch, (uint64_t)unit->number))) {
            return true;
        }
    }
    return false;
}

/* Units are numbered consecutively, so any from the last delivered one up to `number` are missing. */
static bool require_untrimmed(const struct feed_reader *reader, int64_t number, struct error *err)
{
    if (number <= reader->number || !is_wanted(reader, &(struct feed_unit){.number = number})) {
        return true;
    }
    error_set(err, ERROR_STOP, "changes that are still to be applied were in a log that is retired and gone from %s",
              reader->merger.folder);
    return error_hint(err, "fill the target's tables by other means, between `spillway load begin CONTROL SET` and "
                           "`spillway load done CONTROL SET`");
}

static bool deliver_entry(struct feed_reader *reader, const struct feed_entry *entry, struct batch *batch,
                          struct arena *arena, struct error *err)
{
    size_t count = batch->count;
    if (!require_untrimmed(reader, entry->unit.number - 1, err)) {
        return false;
    }
    if (entry->extent.length == 0) {
        batch->position = feed_position_of(&entry->unit, reader->epoch);
    } else if (is_wanted(reader, &entry->unit) && !deliver_extent(reader, entry, batch, arena, err)) {
        return false;
    }
    reader->number = entry->unit.number;
    reader->start = entry->extent.start;
    batch->unfinished = reader->is_inside = entry->extent.length > 0 && (reader->is_inside || batch->count > count);
    return true;
}

/* A unit's end takes no room, and so never starts a batch. */
static bool deliver_journal(struct feed_reader *reader, struct batch *batch, bool *drained, struct error *err)
{
    bool ok = true;
    bool is_full = false;
    *drained = false;
    batch->unfinished = reader->is_inside;
    while (ok && !is_full && !*drained) {
        SCOPED(arena_free) struct arena arena = {0};
        struct feed_entry *entries = NULL;
        size_t count = 0;
        ok = task_check(err) &&
             feed_journal_entries(reader->merger.store, reader->number, reader->start, &arena, &entries, &count, err);
        *drained = count == 0;
        for (size_t i = 0; ok && !is_full && !*drained && i < count; i++) {
            *drained = entries[i].unit.number > reader->end;
            is_full = entries[i].extent.length > 0 && !batch_is_empty(batch) && batch_is_full(batch);
            ok = *drained ? require_untrimmed(reader, reader->end, err)
                          : is_full || deliver_entry(reader, &entries[i], batch, &arena, err);
        }
    }
    return ok;
}

/* Failing would discard what the writer has not committed, so a blocking error is reported only after the commit. */
static bool require_unblocked(const struct feed_reader *reader, struct error *err)
{
    if (reader->merger.is_blocked && reader->durable >= reader->merger.last.number) {
        *err = reader->merger.blocking_error;
        return false;
    }
    return true;
}

static bool log_waits(struct feed_reader *reader, struct error *err)
{
    const struct diagnostics *diagnostics = &reader->merger.diagnostics;
    int64_t open_units = 0;
    reader->has_logged_waits = true;
    for (size_t i = 0; i < diagnostics->count; i++) {
        if (diagnostics->items[i].level == DIAGNOSTIC_NOTICE) {
            log_notice("%s", diagnostics->items[i].message);
        }
    }
    bool ok = feed_journal_count_open(reader->merger.store, &open_units, err);
    if (open_units > 0) {
        log_notice("%s: holding %s unit%s that the logs have not committed", reader->merger.folder,
                   text_of_count(open_units).text, text_plural(open_units));
    }
    return ok;
}

static bool require_same_description(const struct feed_reader *reader, struct error *err)
{
    return feed_folder_stamp(reader->merger.folder, FEED_DESCRIPTION) == reader->description_stamp ||
           error_set(err, ERROR_RESTART, FEED_DESCRIPTION " has changed");
}

/* The description is checked again at the end, since records that were merged meanwhile may follow a newer one. */
static bool read_log(struct reader *base, struct batch *batch, bool *drained, struct error *err)
{
    struct feed_reader *reader = (struct feed_reader *)base;
    bool ok = require_same_description(reader, err) && deliver_journal(reader, batch, drained, err);
    for (bool more = reader->end == INT64_MAX; ok && *drained && more; more = reader->merger.has_more) {
        ok = feed_merge_round(&reader->merger, err) && deliver_journal(reader, batch, drained, err);
    }
    if (!ok || !require_same_description(reader, err)) {
        return false;
    }
    batch->prompt |= *drained && !sequence_is_zero(batch->position.sequence);
    return !*drained || (require_unblocked(reader, err) && (reader->has_logged_waits || log_waits(reader, err)));
}

static bool acknowledge(struct reader *base, const struct position *position, bool last, struct error *err)
{
    struct feed_reader *reader = (struct feed_reader *)base;
    reader->durable = (int64_t)position->sequence.low;
    return !last || (feed_merge_round(&reader->merger, err) && require_unblocked(reader, err));
}

static bool wait_for_more(struct reader *base, int wakeup, struct error *err)
{
    (void)base;
    return task_wait(&(struct pollfd){.fd = wakeup, .events = POLLIN}, 1, POLL_INTERVAL, err);
}

static void close_log(struct reader *base)
{
    struct feed_reader *reader = (struct feed_reader *)base;
    db_close(reader->db);
    diagnostics_free(&reader->merger.diagnostics);
    buffer_free(&reader->bytes);
    arena_free(&reader->arena);
    free(reader);
}

static bool find_segments(struct feed_reader *reader, struct error *err)
{
    struct arena *arena = &reader->arena;
    reader->description_stamp = feed_folder_stamp(reader->merger.folder, FEED_DESCRIPTION);
    reader->segments = ARENA_NEW(arena, const struct feed_segment *, reader->source_table_count);
    reader->gap_units = ARENA_NEW(arena, int64_t, reader->source_table_count);
    bool ok = feed_description_read(reader->merger.folder, arena, &reader->description, err);
    for (size_t i = 0; ok && i < reader->source_table_count; i++) {
        const struct table *table = reader->source_tables[i].table;
        const struct feed_segment *segment = reader->segments[i] =
            feed_description_find(&reader->description, table->name);
        ok = (segment != NULL && text_equal(table_signature(segment->table, arena), table_signature(table, arena))) ||
             error_set(err, ERROR_RESTART, "the fields of segment %s have changed", table->name);
    }
    return ok;
}

/* A journal that was lost is merged again, and is accepted if that gives the same order. */
static bool check_continuity(struct feed_reader *reader, const struct position *from, struct error *err)
{
    struct feed_unit unit;
    if (!feed_merge_all(&reader->merger, err) ||
        !feed_journal_unit(reader->merger.store, strtoll(from->token, NULL, 10), &unit, err)) {
        return false;
    }
    if (reader->merger.last.number >= reader->number && text_equal(feed_position_of(&unit, 1).token, from->token)) {
        return true;
    }
    return (reader->merger.last.number >= reader->number || require_unblocked(reader, err)) &&
           error_set(err, ERROR_GAP, "the logs in %s no longer have the units that were applied, in that order",
                     reader->merger.folder);
}

/* A new member reads all logs from their start, so only the units of a log that is gone are of no more use. */
static bool trim_journal(const struct feed_reader *reader, const char *name, struct error *err)
{
    const struct text_list *retired = &reader->description.retired;
    struct db *store = reader->merger.store;
    if (retired->count == 0) {
        return true;
    }
    SCOPED(sql_free) struct sql sql = {.db = store};
    feed_journal_store_applied(&sql, name, reader->durable);
    for (size_t i = 0; i < retired->count; i++) {
        if (feed_folder_stamp(reader->merger.folder, retired->items[i]) == 0) {
            feed_journal_trim(&sql, retired->items[i]);
        }
    }
    return db_begin(store, DB_WRITE, err) && db_end(store, db_run(store, err, "%R", sql_text(&sql)), err);
}

static bool attach(struct feed_reader *reader, const struct log_request *request, struct error *err)
{
    bool taken = false;
    return db_lock(reader->db, feed_reader_lock(request->name, &reader->arena), LOCK_TIMEOUT, &taken, err) &&
           (taken || error_set(err, ERROR_RETRY, "another process is still reading log %s", request->name)) &&
           check_continuity(reader, &request->from, err) && trim_journal(reader, request->name, err);
}

bool feed_open_log(struct db *db, const struct log_request *request, struct reader **reader, struct error *err)
{
    struct feed_reader *opened = memory_zeroed(sizeof *opened);
    *opened = (struct feed_reader){
        .reader = {.read = read_log, .wait = wait_for_more, .acknowledge = acknowledge, .close = close_log},
        .source_tables = request->source_tables,
        .source_table_count = request->source_table_count,
        .epoch = sequence_epoch(request->from.sequence),
        .end = request->name == NULL ? (int64_t)request->until.low : INT64_MAX,
        .number = (int64_t)request->from.sequence.low,
        .start = INT64_MAX,
        .durable = (int64_t)request->from.sequence.low,
        .has_logged_waits = request->name == NULL};
    bool ok = db_open_again(db, DB_DATA, &opened->db, err);
    if (ok) {
        opened->merger = (struct feed_merger){.store = feed_of(opened->db)->store,
                                              .folder = feed_of(opened->db)->folder,
                                              .description = &opened->description};
    }
    if (!ok || !find_segments(opened, err) || (request->name != NULL && !attach(opened, request, err))) {
        close_log(&opened->reader);
        return false;
    }
    *reader = &opened->reader;
    return true;
}
