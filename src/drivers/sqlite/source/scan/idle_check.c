#include "drivers/sqlite/source/scan/idle_check.h"

#include "drivers/sqlite/idle.h"
#include "drivers/sqlite/source/scan/origin_tag.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"
#include "drivers/sqlite/transaction.h"

typedef bool state_check(struct change_scan *scan, bool *holds, struct error *err);

/* Runs the check in a read of the application's file, unless it has held for this state of the file and the journal. */
static bool check_application(struct change_scan *scan, state_check *check, bool *holds, struct error *err)
{
    struct sqlite_db *application = scan->application;
    uint64_t stamp = sqlite_idle_stamp(application, &scan->state, sizeof scan->state);
    *holds = stamp != 0 && stamp == application->recorded_stamp;
    bool ok =
        *holds || (db_begin(&application->db, DB_READ, err) && db_end(&application->db, check(scan, holds, err), err));
    application->recorded_stamp = ok && *holds && stamp != 0 ? stamp : application->recorded_stamp;
    return ok;
}

static bool check_shadows_current(struct change_scan *scan, bool *holds, struct error *err)
{
    struct ring_position head = {0};
    int64_t version = scan->scanner->data_version;
    bool ok = sqlite_scan_shadows_are_valid(scan, holds, err) &&
              (!*holds || sqlite_ring_head(scan->application, &head, err)) &&
              (!scan->scanner->shadows.lacks_triggers || sqlite_data_version(scan->application, &version, err));
    *holds = *holds && head.id == scan->state.ring.id && version == scan->scanner->data_version;
    return ok;
}

bool sqlite_idle_check_scan(struct change_scan *scan, bool *idle, struct error *err)
{
    *idle = false;
    if (scan->request->forces_entry || !scan->scanner->has_shadows || scan->in_write_transaction) {
        return true;
    }
    bool ok = sqlite_scan_read_state(scan, err) && check_application(scan, check_shadows_current, idle, err);
    *idle = *idle && !sqlite_scan_comparison_is_due(scan);
    return ok;
}

/* A failure counts as no. The storage of a virtual table may have changed without a trace in the ring. */
static bool check_all_recorded(struct change_scan *scan, bool *holds, struct error *err)
{
    const struct journal_state *state = &scan->state;
    SCOPED(arena_free) struct arena arena = {0};
    struct objects objects = {0};
    struct ring_position head = {0};
    int64_t version = 0;
    *holds = state->inode == sqlite_scan_inode(scan) && sqlite_ring_head(scan->application, &head, err) &&
             head.id == state->ring.id && head.nonce == state->ring.nonce &&
             sqlite_schema_version(scan->application, &version, err) && version == state->schema.version &&
             sqlite_read_objects(scan->application, NULL, &arena, &objects, err) &&
             sqlite_fingerprint_of(objects, version).hash == state->schema.hash &&
             sqlite_virtual_tables(objects, &arena).count == 0;
    return true;
}

bool sqlite_idle_check_mark(struct sqlite_db *application, struct journal_entry *entry)
{
    struct db *db = &application->db;
    struct change_scanner scanner = {.context.application = application, .borrows = true};
    struct error ignored;
    bool is_marked = !sqlite_in_transaction(application) &&
                     sqlite_journal_open(db, false, &scanner.context.journal, &ignored) &&
                     sqlite_transaction_begin_write(scanner.context.journal, FOREVER, &ignored);
    if (is_marked) {
        struct change_scan scan = sqlite_scan_new(&scanner, NULL);
        bool is_recorded = false;
        is_marked = sqlite_scan_read_state(&scan, &ignored) && sqlite_tag_read(&scan, &ignored) &&
                    scan.tag.nonce == 0 && sqlite_journal_next_entry(scan.journal, entry, &ignored) &&
                    check_application(&scan, check_all_recorded, &is_recorded, &ignored) && is_recorded &&
                    sqlite_journal_append(scan.journal, entry, &ignored);
        is_marked = db_end(&scan.journal->db, is_marked, &ignored);
    }
    sqlite_disconnect(scanner.context.journal);
    return is_marked;
}
