/* Reads the journal after a position, and runs a change scan on reaching its end. */
#include "drivers/sqlite/source/reader.h"

#include "base/fail_point.h"
#include "drivers/sqlite/lock.h"
#include "drivers/sqlite/notifier.h"
#include "drivers/sqlite/source/change_scan.h"
#include "drivers/sqlite/source/layout/converter.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"
#include "drivers/sqlite/transaction.h"

#define ACKNOWLEDGE_INTERVAL SECOND
#define LAST_ACKNOWLEDGE_TIMEOUT (2 * SECOND)

/* See entry_writer.h. */
struct part {
    int64_t id;
    int64_t place;
    int64_t name_hash;
    int64_t signature;
    int64_t table_id; /* of its layout; 0 in a part of format 1 */
};

struct reader_table {
    int64_t name_hash;
    int64_t first_name_hash;    /* which parts of format 1 have */
    struct converter converter; /* to the requested layout, whose serial is 0 if the journal has none like it */
    int64_t gap_entry;          /* the latest entry for which a gap was delivered */
};

struct sqlite_reader {
    struct reader reader;
    struct arena arena;
    struct change_scanner scanner;
    struct sqlite_db *journal;
    struct notifier *notifier;
    const char *log;
    const struct source_table *source_tables;
    struct reader_table *tables; /* one for each source table */
    size_t source_table_count;
    uint32_t epoch;
    int64_t compare_interval;
    struct journal_entry passed; /* the last entry that was delivered whole */
    int64_t split_after;         /* the place of the last delivered part of the next entry, or 0 */
    int64_t durable;             /* the entry that the writer has acknowledged */
    int64_t released;            /* the entry that was last acknowledged in the journal */
    int64_t next_release;
};

static struct value *decode_row(struct cursor *in, const struct conversion *conversion, struct batch *batch)
{
    struct value *row = arena_take(&batch->arena, conversion->column_count * sizeof *row);
    sqlite_conversion_decode(conversion, in, row);
    /* A batch may outlive the reader, which owns the initial values. */
    for (size_t i = 0; conversion->sources != NULL && i < conversion->column_count; i++) {
        if (conversion->sources[i] < 0 && value_has_bytes(&row[i])) {
            row[i].bytes = arena_copy(&batch->arena, row[i].bytes, row[i].length);
        }
    }
    return row;
}

static bool decode_changes(struct cursor in, const struct transaction *transaction, uint32_t source_table,
                           const struct conversion *conversion, struct batch *batch)
{
    while (in.remaining > 0) {
        int operation = cursor_u8(&in);
        if (operation != CHANGE_INSERT && operation != CHANGE_UPDATE && operation != CHANGE_DELETE) {
            return false;
        }
        struct change *change = batch_add(batch, transaction, source_table, (enum operation)operation);
        change->before = operation != CHANGE_INSERT ? decode_row(&in, conversion, batch) : NULL;
        change->after = operation != CHANGE_DELETE ? decode_row(&in, conversion, batch) : NULL;
    }
    return !in.overrun;
}

static bool deliver_changes(struct sqlite_reader *reader, int64_t part_id, const struct transaction *transaction,
                            uint32_t source_table, const struct conversion *conversion, struct batch *batch,
                            struct error *err)
{
    sqlite3_stmt *select = NULL;
    bool found = false;
    if (!sqlite_cached(reader->journal, "SELECT changes FROM part WHERE id = ?", &select, err)) {
        return false;
    }
    sqlite3_bind_int64(select, 1, part_id);
    if (!sqlite_step(reader->journal, select, &found, err)) {
        return false;
    }
    struct value bytes = found ? sqlite_column(select, 0) : NULL_VALUE;
    bool intact = bytes.tag == VALUE_BLOB &&
                  decode_changes(cursor_over(arena_copy(&batch->arena, bytes.bytes, bytes.length), bytes.length),
                                 transaction, source_table, conversion, batch);
    sqlite3_reset(select);
    return intact || error_set(err, ERROR_GAP, "the changes in %s are damaged", reader->journal->path);
}

/* Parts of another table that had the same name are wanted too, since they are a gap. */
static bool wants(const struct sqlite_reader *reader, size_t source_table, const struct part *part,
                  const struct transaction *transaction)
{
    const struct reader_table *table = &reader->tables[source_table];
    bool is_related =
        part->name_hash == table->name_hash || (part->table_id != 0 ? part->table_id == table->converter.to.table.id
                                                                    : part->name_hash == table->first_name_hash);
    return is_related && table->gap_entry != (int64_t)transaction->id &&
           sequence_before(reader->source_tables[source_table].since, transaction->sequence);
}

/* Leaves *conversion NULL if the part is a gap to this table. */
static bool find_conversion(struct sqlite_reader *reader, size_t source_table, const struct part *part,
                            const struct conversion **conversion, struct error *err)
{
    struct reader_table *table = &reader->tables[source_table];
    const char *name = reader->source_tables[source_table].table->name;
    int64_t requested = table->converter.to.serial;
    bool is_of_format_1 = part->signature % 2 != 0;
    if (is_of_format_1 ? part->name_hash != table->first_name_hash : part->signature <= 0) {
        return true;
    }
    /* Without a shadow, a table would get no layout from a restart either. */
    int64_t is_outdated = !is_of_format_1 && part->signature > requested;
    if (requested == 0 &&
        !db_number(&reader->journal->db, &is_outdated, err, "SELECT 1 FROM shadowed WHERE name = %S", name)) {
        return false;
    }
    /* A dropped table gets no later description. */
    if (is_outdated != 0 && !reader->source_tables[source_table].table->is_dropped) {
        return error_set(err, ERROR_RESTART, "the columns of table %s have changed", name);
    }
    if (requested != 0 && !sqlite_converter_find(&table->converter, part->signature, conversion, err)) {
        return false;
    }
    *conversion = *conversion != NULL && (*conversion)->is_possible ? *conversion : NULL;
    return true;
}

static bool deliver_part(struct sqlite_reader *reader, const struct part *part, const struct transaction *transaction,
                         struct batch *batch, struct error *err)
{
    for (uint32_t source_table = 0; source_table < reader->source_table_count; source_table++) {
        if (!wants(reader, source_table, part, transaction)) {
            continue;
        }
        const struct conversion *conversion = NULL;
        if (!find_conversion(reader, source_table, part, &conversion, err)) {
            return false;
        }
        if (conversion == NULL) {
            reader->tables[source_table].gap_entry = (int64_t)transaction->id;
            /* A dropped table's changes end with the gap that the drop has left. */
            if (!reader->source_tables[source_table].table->is_dropped) {
                batch_add_gap(
                    batch, transaction, source_table,
                    "the table was replaced, or given another key, or lost rows while its triggers were missing");
            }
        } else if (!deliver_changes(reader, part->id, transaction, source_table, conversion, batch, err)) {
            return false;
        }
    }
    return true;
}

static bool any_wants(const struct sqlite_reader *reader, const struct part *part,
                      const struct transaction *transaction)
{
    for (size_t source_table = 0; source_table < reader->source_table_count; source_table++) {
        if (wants(reader, source_table, part, transaction)) {
            return true;
        }
    }
    return false;
}

/* Leaves batch->unfinished set if the entry is split, which happens only before a wanted part. */
static bool deliver_entry(struct sqlite_reader *reader, const struct journal_entry *entry, bool may_split,
                          struct batch *batch, struct error *err)
{
    const struct transaction transaction = {sequence_at(reader->epoch, (uint64_t)entry->number),
                                            (uint64_t)entry->number, entry->number, .origin = (uint64_t)entry->origin};
    sqlite3_stmt *parts = NULL;
    if (!sqlite_cached(reader->journal,
                       "SELECT id, place, part.table_id, signature, layout.table_id FROM part "
                       "LEFT JOIN layout ON serial = abs(signature) WHERE entry = ? AND place > ? ORDER BY place",
                       &parts, err)) {
        return false;
    }
    sqlite3_bind_int64(parts, 1, entry->number);
    sqlite3_bind_int64(parts, 2, reader->split_after);
    batch->unfinished = true;
    bool ok = true;
    while ((ok = sqlite_step(reader->journal, parts, &batch->unfinished, err)) && batch->unfinished) {
        const struct part part = {sqlite3_column_int64(parts, 0), sqlite3_column_int64(parts, 1),
                                  sqlite3_column_int64(parts, 2), sqlite3_column_int64(parts, 3),
                                  sqlite3_column_int64(parts, 4)};
        if (!any_wants(reader, &part, &transaction)) {
            continue;
        }
        if ((may_split && batch->count > 0 && batch_is_full(batch)) ||
            !(ok = deliver_part(reader, &part, &transaction, batch, err))) {
            break;
        }
        reader->split_after = part.place;
    }
    sqlite3_reset(parts);
    return ok;
}

static void pass_entry(struct sqlite_reader *reader, const struct journal_entry *entry, bool was_empty,
                       struct batch *batch)
{
    reader->passed = *entry;
    reader->split_after = 0;
    batch->position = sqlite_position_of(entry, reader->epoch);
    batch->prompt = batch->prompt || was_empty;
}

static bool deliver_entries(struct sqlite_reader *reader, struct batch *batch, bool *drained, struct error *err)
{
    for (;;) {
        int64_t row[4];
        if (!sqlite_query_numbers(reader->journal,
                                  "SELECT number, nonce, weight, origin FROM entry WHERE number > ? ORDER BY number",
                                  NUMBERS(reader->passed.number), INTO(row), err)) {
            return false;
        }
        const struct journal_entry entry = {.number = row[0], .nonce = row[1], .weight = row[2], .origin = row[3]};
        bool resumed = reader->split_after > 0;
        bool alone = resumed || batch_is_empty(batch);
        *drained = entry.number == 0;
        if (*drained || (!alone && batch_size(batch) + (size_t)entry.weight > batch->budget)) {
            return true;
        }
        size_t count = batch->count;
        if (!deliver_entry(reader, &entry, alone, batch, err)) {
            return false;
        }
        if (batch->unfinished) {
            return true;
        }
        pass_entry(reader, &entry, batch->count == count, batch);
        if (resumed) {
            return true;
        }
    }
}

static bool require_continuity(struct sqlite_reader *reader, struct error *err)
{
    int64_t found = 0;
    return sqlite_journal_require_log(reader->journal, reader->log, reader->passed.number, err) &&
           sqlite_query_numbers(reader->journal, "SELECT 1 FROM entry WHERE number = ? AND nonce = ?",
                                NUMBERS(reader->passed.number, reader->passed.nonce), INTO_ONE(&found), err) &&
           (found != 0 ||
            error_set(err, ERROR_GAP, "%s lost changes while they were being read", reader->journal->path));
}

static bool read_journal(struct sqlite_reader *reader, struct batch *batch, bool *drained, struct error *err)
{
    struct db *db = &reader->journal->db;
    if (sqlite_has_moved(reader->journal)) {
        return error_set(err, ERROR_GAP, "%s was deleted or replaced", reader->journal->path);
    }
    return db_begin(db, DB_READ, err) &&
           db_end(db, require_continuity(reader, err) && deliver_entries(reader, batch, drained, err), err);
}

static bool read_log(struct reader *base, struct batch *batch, bool *drained, struct error *err)
{
    struct sqlite_reader *reader = (struct sqlite_reader *)base;
    const struct change_scan_request request = {.compare_interval = reader->compare_interval};
    struct journal_entry ignored;
    *drained = false;
    return read_journal(reader, batch, drained, err) &&
           (!*drained || (sqlite_change_scan(&reader->scanner, &request, &ignored, err) &&
                          read_journal(reader, batch, drained, err)));
}

/* Acknowledging only frees space, so it never waits long for another connection's scan. */
static bool release(struct sqlite_reader *reader, bool last, struct error *err)
{
    if (reader->durable <= reader->released || (!last && clock_steady() < reader->next_release) ||
        sqlite_has_moved(reader->journal)) {
        return true;
    }
    reader->next_release = clock_steady() + ACKNOWLEDGE_INTERVAL;
    if (!sqlite_transaction_begin_write(reader->journal, last ? LAST_ACKNOWLEDGE_TIMEOUT : 0, err)) {
        return err->cause == CAUSE_LOCK_TIMEOUT;
    }
    bool ok = sqlite_journal_acknowledge(reader->journal, reader->log, reader->durable, err);
    fail_point("sqlite.before_trim_commit");
    reader->released = reader->durable;
    return db_end(&reader->journal->db, ok, err);
}

static bool acknowledge(struct reader *base, const struct position *position, bool last, struct error *err)
{
    struct sqlite_reader *reader = (struct sqlite_reader *)base;
    int64_t number = (int64_t)position->sequence.low;
    if (number > reader->durable && number <= reader->passed.number) {
        reader->durable = number;
    }
    return release(reader, last, err);
}

static int64_t sooner(int64_t timeout, int64_t other)
{
    other = other > 0 ? other : 0;
    return timeout == FOREVER || other < timeout ? other : timeout;
}

static bool wait_for_more(struct reader *base, int wakeup, struct error *err)
{
    struct sqlite_reader *reader = (struct sqlite_reader *)base;
    if (!release(reader, false, err)) {
        return false;
    }
    int64_t timeout = FOREVER;
    if (reader->durable > reader->released) {
        timeout = sooner(timeout, reader->next_release - clock_steady());
    }
    if (reader->compare_interval > 0) {
        timeout = sooner(timeout, reader->compare_interval - (clock_utc() - reader->scanner.compared_at));
    }
    if (reader->notifier == NULL) {
        reader->notifier = sqlite_notifier_open(reader->scanner.context.application, reader->journal);
    }
    return sqlite_notifier_wait(reader->notifier, wakeup, timeout, err);
}

static void close_log(struct reader *base)
{
    struct sqlite_reader *reader = (struct sqlite_reader *)base;
    sqlite_notifier_close(reader->notifier);
    sqlite_change_scanner_close(&reader->scanner);
    arena_free(&reader->arena);
    free(reader);
}

/* Call after a change scan, which has recorded the layouts that the tables have now. */
static bool find_layouts(struct sqlite_reader *reader, struct error *err)
{
    reader->tables = ARENA_NEW(&reader->arena, struct reader_table, reader->source_table_count);
    for (size_t i = 0; i < reader->source_table_count; i++) {
        const struct table *requested = reader->source_tables[i].table;
        struct reader_table *table = &reader->tables[i];
        struct layout *layout = &table->converter.to;
        struct layout first = {.table = *requested};
        SCOPED(arena_free) struct arena scratch = {0};
        table->converter = (struct converter){.journal = reader->journal, .arena = &reader->arena};
        bool ok =
            sqlite_layout_find(reader->journal, requested, &reader->arena, layout, err) &&
            (layout->serial == 0 || sqlite_layout_read_first(reader->journal, layout->table.id, &scratch, &first, err));
        table->first_name_hash = ok ? sqlite_table_id(first.table.name) : 0;
        if (!ok) {
            return false;
        }
        sqlite_converter_add_dropped(&table->converter, requested);
        table->name_hash = sqlite_table_id(requested->name);
    }
    return true;
}

static bool resume(struct sqlite_reader *reader, const struct log_request *request, struct error *err)
{
    struct sqlite_db *journal = reader->journal = reader->scanner.context.journal;
    const struct change_scan_request first = {
        .watch = {request->name, request->source_tables, request->source_table_count},
        .compare_interval = request->compare_interval};
    struct journal_entry ignored;
    return sqlite_mark_log_active(journal, reader->log, err) && sqlite_transaction_begin_write(journal, FOREVER, err) &&
           db_end(&journal->db, sqlite_journal_resume_log(journal, reader->log, &request->from, &reader->passed, err),
                  err) &&
           sqlite_change_scan(&reader->scanner, &first, &ignored, err) && find_layouts(reader, err);
}

bool sqlite_reader_open(struct db *db, const struct log_request *request, struct reader **reader, struct error *err)
{
    struct sqlite_reader *opened = memory_zeroed(sizeof *opened);
    opened->reader =
        (struct reader){.read = read_log, .wait = wait_for_more, .acknowledge = acknowledge, .close = close_log};
    opened->log = arena_text(&opened->arena, request->name);
    opened->source_tables = request->source_tables;
    opened->source_table_count = request->source_table_count;
    opened->epoch = sequence_epoch(request->from.sequence);
    opened->compare_interval = request->compare_interval;
    /* The writer has this position, even if an earlier reader did not get to acknowledge it. */
    opened->durable = (int64_t)request->from.sequence.low;
    if (!sqlite_change_scanner_open(&opened->scanner, db, false, err) || !resume(opened, request, err)) {
        close_log(&opened->reader);
        return false;
    }
    *reader = &opened->reader;
    return true;
}
