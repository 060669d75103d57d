/* Runs the change scans around a transaction of Apply's. */
#include "drivers/sqlite/source/origin.h"

#include "base/fail_point.h"
#include "drivers/sqlite/source/change_scan.h"
#include "drivers/sqlite/transaction.h"

struct origin_tagger {
    struct change_scanner scanner;
    int64_t start;
    int64_t nonce;
};

static bool scan_changes(struct origin_tagger *tagger, struct error *err)
{
    struct journal_entry ignored;
    if (sqlite_change_scan(&tagger->scanner, &(struct change_scan_request){0}, &ignored, err)) {
        return true;
    }
    /* The gap is in this file's own log, not in the log that Apply is reading. */
    err->kind = err->kind == ERROR_GAP ? ERROR_RETRY : err->kind;
    return false;
}

bool sqlite_origin_before_begin(struct sqlite_db *connection, struct error *err)
{
    if (connection->db.origin_set_id == NULL) {
        return true;
    }
    if (connection->tagger == NULL) {
        connection->tagger = memory_zeroed(sizeof *connection->tagger);
        if (!sqlite_change_scanner_borrow(&connection->tagger->scanner, connection, err)) {
            sqlite_origin_free(connection);
            err->kind = err->kind == ERROR_GAP ? ERROR_RETRY : err->kind;
            return false;
        }
    }
    return scan_changes(connection->tagger, err);
}

/*
 * Locks the journal before Apply writes: outside WAL mode, another scan that held that lock could not read past our
 * writes.
 */
bool sqlite_origin_set(struct db *db, int64_t *tag, struct error *err)
{
    struct origin_tagger *tagger = sqlite_of(db)->tagger;
    struct sqlite_db *journal = tagger->scanner.context.journal;
    bool ok = scan_changes(tagger, err) && sqlite_transaction_begin_write(journal, FOREVER, err) &&
              sqlite_journal_last_number(journal, &tagger->start, err);
    sqlite3_randomness(sizeof tagger->nonce, &tagger->nonce);
    *tag = tagger->start != 0 ? tagger->nonce : 0;
    return ok;
}

int64_t sqlite_origin_start_entry(const struct sqlite_db *connection)
{
    return connection->tagger != NULL ? connection->tagger->start : 0;
}

void sqlite_origin_note_table(struct sqlite_db *connection, const char *name)
{
    struct shadow *shadow = sqlite_origin_start_entry(connection) != 0
                                ? sqlite_shadow_list_find_named(&connection->tagger->scanner.shadows, name)
                                : NULL;
    if (shadow != NULL) {
        shadow->is_tagged = true;
    }
}

bool sqlite_origin_before_commit(struct sqlite_db *connection, struct error *err)
{
    if (sqlite_origin_start_entry(connection) == 0) {
        return true;
    }
    struct change_scanner *scanner = &connection->tagger->scanner;
    const char *origin_set_id = connection->db.origin_set_id;
    int64_t origin = (int64_t)origin_of_set(origin_set_id, strlen(origin_set_id));
    bool ok = db_end(&scanner->context.journal->db,
                     sqlite_change_scan_tag_rows(scanner, origin, connection->tagger->nonce, err), err);
    fail_point("claim.before_commit");
    return ok;
}

/* Scans at once: a later scan would do too, but not if the table were altered first. */
void sqlite_origin_after_commit(struct sqlite_db *connection)
{
    struct error ignored;
    if (sqlite_origin_start_entry(connection) != 0) {
        fail_point("claim.after_commit");
        connection->tagger->start = 0;
        (void)!scan_changes(connection->tagger, &ignored);
    }
}

void sqlite_origin_after_rollback(struct sqlite_db *connection)
{
    if (sqlite_origin_start_entry(connection) != 0) {
        connection->tagger->start = 0;
        connection->tagger->scanner.has_shadows = false;
        sqlite_transaction_rollback(connection->tagger->scanner.context.journal);
    }
}

void sqlite_origin_free(struct sqlite_db *connection)
{
    if (connection->tagger != NULL) {
        sqlite_change_scanner_close(&connection->tagger->scanner);
        free(connection->tagger);
        connection->tagger = NULL;
    }
}
