#include "drivers/sqlite/source/scan/state.h"

#include <sys/stat.h>

#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"
#include "drivers/sqlite/transaction.h"

struct change_scan sqlite_scan_new(struct change_scanner *scanner, const struct change_scan_request *request)
{
    struct shadow_context *context = &scanner->context;
    return (struct change_scan){.scanner = scanner,
                                .application = context->application,
                                .journal = context->journal,
                                .request = request,
                                .writer = {.journal = context->journal},
                                .in_write_transaction = sqlite_in_transaction(context->application)};
}

bool sqlite_scan_read_state(struct change_scan *scan, struct error *err)
{
    int64_t row[9];
    if (!sqlite_query_numbers(scan->journal, "SELECT * FROM state", NO_NUMBERS, INTO(row), err)) {
        return false;
    }
    scan->state = (struct journal_state){row[0], {row[1], row[2]}, row[3], {row[4], row[5], row[6]}, row[7], row[8]};
    scan->scanner->compared_at = scan->state.compared_at;
    return true;
}

bool sqlite_scan_write_state(const struct change_scan *scan, struct error *err)
{
    const struct journal_state *state = &scan->state;
    return sqlite_query_numbers(
        scan->journal,
        "UPDATE state SET (generation, ring_id, ring_nonce, inode, schema_version, schema_hash, "
        "newest_object, compared_at, last_claim) = (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        NUMBERS(state->generation, state->ring.id, state->ring.nonce, state->inode, state->schema.version,
                state->schema.hash, state->schema.newest_object, state->compared_at, state->last_tag),
        NO_NUMBERS, err);
}

bool sqlite_scan_ring_continues(const struct change_scan *scan, bool *continues, struct error *err)
{
    enum ring_continuity continuity = RING_TRIMMED;
    bool ok = sqlite_ring_find(scan->application, scan->state.ring, &continuity, err);
    *continues = continuity == RING_CONTINUES;
    return ok;
}

bool sqlite_scan_shadows_are_valid(const struct change_scan *scan, bool *holds, struct error *err)
{
    const struct change_scanner *scanner = scan->scanner;
    int64_t version = 0;
    if (!sqlite_schema_version(scan->application, &version, err)) {
        return false;
    }
    *holds = scanner->has_shadows && scanner->generation == scan->state.generation &&
             version == scanner->shadows.fingerprint.version && version == scan->state.schema.version;
    return !*holds || sqlite_scan_ring_continues(scan, holds, err);
}

bool sqlite_scan_comparison_is_due(const struct change_scan *scan)
{
    int64_t interval = scan->request->compare_interval;
    int64_t elapsed = clock_utc() - scan->state.compared_at;
    return interval > 0 && (elapsed >= interval || elapsed < 0);
}

int64_t sqlite_scan_inode(const struct change_scan *scan)
{
    struct stat status;
    return stat(scan->application->path, &status) == 0 ? (int64_t)status.st_ino : 0;
}

bool sqlite_scan_add_changes(struct change_scan *scan, struct error *err)
{
    const struct shadow_list *shadows = &scan->scanner->shadows;
    for (struct shadow *shadow = shadows->items; shadow < shadows->items + shadows->count; shadow++) {
        if (shadow->touched && !sqlite_entry_writer_add_changes(&scan->writer, shadow, err)) {
            return false;
        }
        shadow->touched = shadow->compared = false;
    }
    return sqlite_query_numbers(scan->journal, "DELETE FROM temp.touched", NO_NUMBERS, NO_NUMBERS, err);
}
