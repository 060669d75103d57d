/*
 * Runs a change scan as one transaction on the journal's file.
 *
 * In WAL mode the application's file is read in one transaction too. Otherwise a scan makes many short reads: each
 * first follows the ring, and so rereads the rows that were written since an earlier read saw them. The read that
 * leaves nothing to do has made the shadows equal to what that read sees.
 */
#include "drivers/sqlite/source/change_scan.h"

#include "base/fail_point.h"
#include "base/task.h"
#include "drivers/sqlite/source/recovery.h"
#include "drivers/sqlite/source/scan/idle_check.h"
#include "drivers/sqlite/source/scan/origin_tag.h"
#include "drivers/sqlite/source/shadow/compare.h"
#include "drivers/sqlite/source/shadow/replace_probe.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/source/watermark.h"
#include "drivers/sqlite/statement.h"
#include "drivers/sqlite/transaction.h"

#define SHORTEST_READ (10 * MILLISECOND)
#define LONGEST_READ SECOND
#define PAUSE_BETWEEN_READS MILLISECOND
#define REBUILD_TIMEOUT (2 * SECOND)
#define REBUILD_PAUSE (10 * MILLISECOND)

enum ring_column {
    RING_ID,
    RING_TABLE_ID,
    RING_NONCE,
    RING_FIRST_KEY
};

bool sqlite_change_scanner_open(struct change_scanner *scanner, const struct db *db, bool create, struct error *err)
{
    *scanner = (struct change_scanner){0};
    struct shadow_context *context = &scanner->context;
    return sqlite_connect(db, "", &context->application, err) &&
           sqlite_journal_open(db, create, &context->journal, err) && sqlite_entry_writer_set_up(context->journal, err);
}

bool sqlite_change_scanner_borrow(struct change_scanner *scanner, struct sqlite_db *application, struct error *err)
{
    *scanner = (struct change_scanner){.context.application = application, .borrows = true};
    return sqlite_journal_open(&application->db, false, &scanner->context.journal, err) &&
           sqlite_entry_writer_set_up(scanner->context.journal, err);
}

void sqlite_change_scanner_close(struct change_scanner *scanner)
{
    struct shadow_context *context = &scanner->context;
    sqlite_shadow_list_free(&scanner->shadows);
    sqlite_disconnect(context->journal);
    sqlite_disconnect(scanner->borrows ? NULL : context->application);
    buffer_free(&context->row);
    buffer_free(&context->converted_row);
    buffer_free(&context->key);
    buffer_free(&context->sought_key);
    buffer_free(&context->hashes);
}

/* On a two-way file, differences from the shadows would be sent to the other end as the application's own changes. */
static bool is_two_way(const struct change_scan *scan)
{
    return scan->state.last_tag != 0 || scan->tag.nonce != 0;
}

/*
 * Tells a restore from an overflow, when the ring does not continue. After a mere overflow the file still has the last
 * tag.
 */
static bool check_restored(const struct change_scan *scan, bool *was_restored, struct error *err)
{
    const struct journal_state *state = &scan->state;
    enum ring_continuity continuity = RING_TRIMMED;
    bool has_last_tag = false;
    if (!sqlite_ring_find(scan->application, state->ring, &continuity, err) ||
        !sqlite_tag_has_committed(scan, state->last_tag, &has_last_tag, err)) {
        return false;
    }
    *was_restored = continuity == RING_REWOUND || (state->last_tag != 0 && !has_last_tag);
    return !*was_restored || sqlite_watermark_note_rewind(scan->journal, state->ring, err);
}

/* A table that is rebuilt outside a transaction is missing for a moment. A running reader waits for it to come back. */
static void check_rebuild(struct change_scan *scan)
{
    struct change_scanner *scanner = scan->scanner;
    bool found = scanner->inspected_up_to != 0 && !scan->in_write_transaction &&
                 sqlite_shadow_list_detect_rebuild(&scanner->shadows);
    scanner->missing_since = !found ? 0 : scanner->missing_since != 0 ? scanner->missing_since : clock_steady();
    if (found && clock_steady() - scanner->missing_since < REBUILD_TIMEOUT) {
        scan->outcome = SCAN_AWAITS_REBUILD;
    }
}

static bool rebuild_shadow_list(struct change_scan *scan, struct error *err)
{
    struct change_scanner *scanner = scan->scanner;
    struct shadow_list *shadows = &scanner->shadows;
    struct journal_state *state = &scan->state;
    sqlite_shadow_list_free(shadows);
    if (!sqlite_install_inspect(scan->application, &scan->request->watch, &shadows->arena, &shadows->installation,
                                err)) {
        return false;
    }
    struct objects objects = shadows->installation.objects;
    const char *recovery = "";
    if (!sqlite_recovery_plan(scan->application, scan->journal, objects, &shadows->arena, &recovery, err)) {
        return false;
    }
    if (shadows->installation.repair_count > 0 || recovery[0] != '\0') {
        scan->outcome = SCAN_NEEDS_REPAIR;
        return true;
    }
    if (shadows->installation.log_count == 0) {
        return error_set(err, ERROR_GAP, "%s no longer records its changes: it was restored, or its logs were removed",
                         scan->application->path);
    }
    if (!sqlite_known_schema_read(scan->journal, &shadows->arena, &shadows->known, err)) {
        return false;
    }
    check_rebuild(scan);
    if (scan->outcome != SCAN_CONTINUE) {
        return true;
    }
    struct ring_position head = {0};
    bool continues = false;
    if (!sqlite_ring_head(scan->application, &head, err) || !sqlite_scan_ring_continues(scan, &continues, err) ||
        (!continues && !check_restored(scan, &shadows->drops_all, err)) ||
        !sqlite_recovery_back_up(scan->application, scan->journal, objects, scan->request->watch.log, err) ||
        !sqlite_shadow_list_build(shadows, &scanner->context, &scan->writer, err) ||
        (is_two_way(scan) && !sqlite_shadow_list_mark_unwatched(shadows, scan->application, state->ring.id, err))) {
        return false;
    }
    int64_t inode = sqlite_scan_inode(scan);
    if (!continues || inode != state->inode) {
        scan->compares_all = true;
        state->ring = head;
    }
    state->inode = inode;
    state->schema = shadows->fingerprint;
    state->generation += shadows->changed_shadows;
    scanner->generation = state->generation;
    scanner->inspected_up_to = head.id;
    scanner->has_shadows = true;
    return true;
}

static bool prepare_first_read(struct change_scan *scan, struct error *err)
{
    bool holds = false;
    bool is_wal = false;
    bool is_tagged = false;
    scan->compares_all = sqlite_scan_comparison_is_due(scan);
    if (!sqlite_tag_read(scan, err) || !sqlite_tag_has_committed(scan, scan->tag.nonce, &is_tagged, err)) {
        return false;
    }
    if (is_tagged) {
        scan->state.ring = scan->tag.end;
        scan->state.last_tag = scan->tag.nonce;
    }
    if (!sqlite_is_wal(scan->application, &is_wal, err) || !sqlite_scan_shadows_are_valid(scan, &holds, err) ||
        (!holds && !rebuild_shadow_list(scan, err)) ||
        (is_tagged && scan->outcome == SCAN_CONTINUE && !sqlite_tag_record_rows(scan, err))) {
        return false;
    }
    scan->read_time = is_wal || scan->in_write_transaction ? FOREVER : SHORTEST_READ;
    const struct shadow_list *shadows = &scan->scanner->shadows;
    for (size_t i = 0; scan->compares_all && i < shadows->count; i++) {
        shadows->items[i].comparison = COMPARISON_WANTED;
    }
    return true;
}

/* Reads grow longer only while the application writes faster than we follow the ring. */
static bool prepare_later_read(struct change_scan *scan, struct error *err)
{
    bool holds = false;
    bool is_tagged = false;
    struct ring_position head = {0};
    if (!sqlite_scan_shadows_are_valid(scan, &holds, err) ||
        (holds && !sqlite_ring_head(scan->application, &head, err)) ||
        !sqlite_tag_has_committed(scan, scan->tag.nonce, &is_tagged, err)) {
        return false;
    }
    int64_t backlog = head.id - scan->state.ring.id;
    if (scan->backlog > 0 && backlog >= scan->backlog && scan->read_time < LONGEST_READ) {
        scan->read_time *= 2;
    }
    scan->backlog = backlog;
    scan->outcome = holds && !is_tagged ? SCAN_CONTINUE : SCAN_START_OVER;
    return true;
}

static bool follow_ring_row(struct change_scan *scan, sqlite3_stmt *ring, struct error *err)
{
    const struct change_scanner *scanner = scan->scanner;
    scan->state.ring =
        (struct ring_position){sqlite3_column_int64(ring, RING_ID), sqlite3_column_int64(ring, RING_NONCE)};
    if (sqlite3_column_type(ring, RING_TABLE_ID) == SQLITE_NULL && scan->state.ring.id > scanner->inspected_up_to) {
        scan->outcome = SCAN_START_OVER;
        return true;
    }
    int64_t table_id = 0;
    enum ring_event event = sqlite_ring_event(sqlite3_column_int64(ring, RING_TABLE_ID), &table_id);
    struct shadow *shadow = sqlite_shadow_list_find(&scanner->shadows, table_id);
    return shadow == NULL || shadow->comparison == COMPARISON_WANTED ||
           sqlite_replace_probe_event(shadow, event, ring, RING_FIRST_KEY, err);
}

static bool follow_ring(struct change_scan *scan, int64_t deadline, bool *caught_up, struct error *err)
{
    sqlite3_stmt *ring = NULL;
    if (!sqlite_cached(scan->application, "SELECT * FROM main." RING_TABLE " WHERE id > ? ORDER BY id", &ring, err)) {
        return false;
    }
    sqlite3_bind_int64(ring, 1, scan->state.ring.id);
    bool has_row = false;
    bool ok = true;
    do {
        ok = sqlite_step(scan->application, ring, &has_row, err) && (!has_row || follow_ring_row(scan, ring, err));
    } while (ok && has_row && scan->outcome == SCAN_CONTINUE && !sqlite_is_past(deadline));
    sqlite3_reset(ring);
    *caught_up = !has_row;
    return ok;
}

static bool compare_tables(struct change_scan *scan, int64_t deadline, struct error *err)
{
    struct change_scanner *scanner = scan->scanner;
    enum progress progress = PROGRESS_PAUSED;
    do {
        if (!sqlite_shadow_list_compare(&scanner->shadows, deadline, &progress, err)) {
            return false;
        }
    } while (deadline == FOREVER && progress != PROGRESS_DONE);
    /* A comparison could have to be repeated for ever, unless reads grow until it fits in one. */
    scan->read_time *= progress == PROGRESS_REPEAT ? 2 : 1;
    scan->outcome = progress == PROGRESS_DONE ? SCAN_DONE : SCAN_CONTINUE;
    return progress != PROGRESS_DONE || !scanner->shadows.lacks_triggers ||
           sqlite_data_version(scan->application, &scanner->data_version, err);
}

static bool read_once(struct change_scan *scan, bool is_first, struct error *err)
{
    if (!(is_first ? prepare_first_read(scan, err) : prepare_later_read(scan, err))) {
        return false;
    }
    int64_t deadline = scan->read_time == FOREVER ? FOREVER : clock_steady() + scan->read_time;
    bool caught_up = false;
    if (scan->outcome == SCAN_CONTINUE && !follow_ring(scan, deadline, &caught_up, err)) {
        return false;
    }
    scan->backlog = caught_up ? 0 : scan->backlog;
    return !caught_up || compare_tables(scan, deadline, err);
}

static bool read_application(struct change_scan *scan, struct error *err)
{
    struct db *db = &scan->application->db;
    if (scan->in_write_transaction) {
        return read_once(scan, true, err);
    }
    for (bool is_first = true; scan->outcome == SCAN_CONTINUE; is_first = false) {
        if ((!is_first && !task_sleep(PAUSE_BETWEEN_READS, err)) || !db_begin(db, DB_READ, err) ||
            !db_end(db, read_once(scan, is_first, err), err)) {
            return false;
        }
    }
    return true;
}

static bool record(struct change_scan *scan, struct error *err)
{
    const struct shadow_list *shadows = &scan->scanner->shadows;
    const struct change_scan_request *request = scan->request;
    struct entry_writer *writer = &scan->writer;
    if (!sqlite_scan_add_changes(scan, err)) {
        return false;
    }
    for (size_t i = 0; i < shadows->count; i++) {
        shadows->items[i].fresh = shadows->items[i].is_tagged = shadows->items[i].was_unwatched = false;
        shadows->items[i].may_have_extra_rows = false;
    }
    if (scan->compares_all) {
        scan->scanner->compared_at = scan->state.compared_at = clock_utc();
    }
    return ((writer->part_count == 0 && !request->forces_entry) ||
            sqlite_journal_append(scan->journal, &writer->entry, err)) &&
           (!request->starts_log ||
            sqlite_journal_start_log(scan->journal, request->watch.log, writer->entry.number, err)) &&
           sqlite_scan_write_state(scan, err);
}

static bool attempt(struct change_scan *scan, struct error *err)
{
    struct sqlite_db *journal = scan->journal;
    /* No timeout: the lock's holder is running the same scan, however long that takes. */
    if (!sqlite_transaction_begin_write(journal, FOREVER, err)) {
        return false;
    }
    bool ok = sqlite_scan_read_state(scan, err) && sqlite_journal_next_entry(journal, &scan->writer.entry, err) &&
              read_application(scan, err);
    if (ok && scan->outcome == SCAN_DONE) {
        ok = record(scan, err);
        fail_point("sqlite.before_journal_commit");
        if (db_end(&journal->db, ok, err)) {
            fail_point("sqlite.after_journal_commit");
            return true;
        }
        ok = false;
    }
    sqlite_transaction_rollback(journal);
    scan->scanner->has_shadows = false;
    return ok;
}

static bool repair(const struct change_scan *scan, struct error *err)
{
    return scan->in_write_transaction
               ? error_set(err, ERROR_RESTART, "the schema of %s has changed", scan->application->path)
               : sqlite_install_repair(scan->application, scan->journal, &scan->request->watch, err);
}

bool sqlite_change_scan(struct change_scanner *scanner, const struct change_scan_request *request,
                        struct journal_entry *entry, struct error *err)
{
    struct change_scan scan = sqlite_scan_new(scanner, request);
    bool idle = false;
    if (!sqlite_idle_check_scan(&scan, &idle, err)) {
        return false;
    }
    while (!idle && scan.outcome != SCAN_DONE) {
        scan = sqlite_scan_new(scanner, request);
        if (!task_check(err) || !attempt(&scan, err) || (scan.outcome == SCAN_NEEDS_REPAIR && !repair(&scan, err)) ||
            (scan.outcome == SCAN_AWAITS_REBUILD && !task_sleep(REBUILD_PAUSE, err))) {
            return false;
        }
    }
    *entry = scan.writer.entry;
    return true;
}

bool sqlite_change_scan_once(const struct db *db, const struct change_scan_request *request,
                             struct journal_entry *entry, struct error *err)
{
    struct change_scanner scanner;
    bool ok = sqlite_change_scanner_open(&scanner, db, request->starts_log, err) &&
              sqlite_change_scan(&scanner, request, entry, err);
    sqlite_change_scanner_close(&scanner);
    return ok;
}

bool sqlite_change_scan_tag_rows(struct change_scanner *scanner, int64_t origin, int64_t nonce, struct error *err)
{
    struct change_scan scan = sqlite_scan_new(scanner, &(struct change_scan_request){0});
    const struct shadow_list *shadows = &scanner->shadows;
    struct ring_position head = {0};
    bool continues = false;
    bool caught_up = false;
    if (!sqlite_scan_read_state(&scan, err) || !sqlite_tag_delete(&scan, err) ||
        !sqlite_ring_head(scan.application, &head, err) || !sqlite_scan_ring_continues(&scan, &continues, err)) {
        return false;
    }

    for (struct shadow *shadow = shadows->items; shadow < shadows->items + shadows->count; shadow++) {
        shadow->comparison = !continues && shadow->is_tagged ? COMPARISON_WANTED : COMPARISON_NONE;
    }
    scanner->context.is_tagging = true;
    bool ok = (!continues || follow_ring(&scan, FOREVER, &caught_up, err)) && compare_tables(&scan, FOREVER, err);
    scanner->context.is_tagging = false;
    return ok && sqlite_tag_store(&scan, &(struct origin_tag){origin, nonce, head}, err);
}
