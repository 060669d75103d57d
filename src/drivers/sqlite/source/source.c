#include "drivers/sqlite/source/source.h"

#include "db/diagnostics.h"
#include "drivers/sqlite/files.h"
#include "drivers/sqlite/lock.h"
#include "drivers/sqlite/source/identify.h"
#include "drivers/sqlite/source/origin.h"
#include "drivers/sqlite/source/reader.h"
#include "drivers/sqlite/source/scan/idle_check.h"
#include "drivers/sqlite/source/snapshot.h"
#include "drivers/sqlite/source/watermark.h"
#include "drivers/sqlite/statement.h"
#include "drivers/sqlite/transaction.h"

static void check_files(const struct db *db, struct arena *arena, struct diagnostics *diagnostics)
{
    static const char *const suffixes[] = {"", CAPTURE_SUFFIX, JOURNAL_SUFFIX, LOCK_SUFFIX};
    struct error problem;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (!sqlite_check_writable(arena_format(arena, "%s%s", db->label, suffixes[i]), &problem)) {
            diagnostics_add_error(diagnostics, &problem);
            return;
        }
    }
}

static bool check_table(struct sqlite_db *connection, struct objects objects, const char *name, struct arena *arena,
                        struct diagnostics *diagnostics, struct error *err)
{
    const struct object *object = sqlite_find_table(objects, name);
    if (!object_is_stored_table(object) || sqlite_is_reserved(name)) {
        diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM,
                        "%s is not an ordinary table of %s, so it cannot have triggers", name, connection->path);
        diagnostics_fix(diagnostics, "leave it out");
        return true;
    }
    struct table_info info;
    if (sqlite_table_info_read(connection, objects, object, arena, &info, err) &&
        sqlite_check_readable(connection, &info, err)) {
        return true;
    }
    if (err->cause != CAUSE_BAD_STATEMENT) {
        return false;
    }
    diagnostics_add_error(diagnostics, err);
    return true;
}

static void check_triggers(struct objects objects, const struct source_table *source_tables, size_t count,
                           struct arena *arena, struct diagnostics *diagnostics)
{
    struct virtual_tables virtual_tables = sqlite_virtual_tables(objects, arena);
    for (size_t i = 0; i < count; i++) {
        if (!sqlite_can_have_triggers(virtual_tables, source_tables[i].table->name)) {
            diagnostics_add(diagnostics, DIAGNOSTIC_NOTICE,
                            "table %s is named like the storage of a virtual table, so it gets no triggers, and is "
                            "compared whole after each commit",
                            source_tables[i].table->name);
            diagnostics_fix(diagnostics, "if it is large, rename it or leave it out");
        }
    }
}

static bool check(struct db *db, const struct source_table *source_tables, size_t count,
                  struct diagnostics *diagnostics, struct error *err)
{
    struct sqlite_db *connection = sqlite_of(db);
    SCOPED(arena_free) struct arena arena = {0};
    struct objects objects = {0};
    bool is_wal = false;
    check_files(db, &arena, diagnostics);
    bool ok = sqlite_read_objects(connection, NULL, &arena, &objects, err) && sqlite_is_wal(connection, &is_wal, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = check_table(connection, objects, source_tables[i].table->name, &arena, diagnostics, err);
    }
    check_triggers(objects, source_tables, count, &arena, diagnostics);
    if (sqlite_find_table(objects, "alembic_version") != NULL) {
        diagnostics_add(
            diagnostics, DIAGNOSTIC_NOTICE,
            "Alembic manages %s, and its autogenerate drops Spillway's tables: the application's writes and "
            "renames then fail until Spillway has put them back",
            db->label);
        diagnostics_fix(diagnostics,
                        "exclude them in env.py, with context.configure(..., include_name=lambda name, type_, parents: "
                        "not (name or \"\").startswith((\"spillway_\", \"ibmsnap_\")))");
    }
    if (ok && !is_wal) {
        diagnostics_add(diagnostics, DIAGNOSTIC_NOTICE,
                        "%s is not in WAL mode, so each of Spillway's short reads blocks the application's writers",
                        db->label);
        diagnostics_fix(diagnostics,
                        "run PRAGMA journal_mode = WAL on it once, or give the application a busy timeout");
    }
    return ok;
}

static bool start_log(struct db *db, const char *log, uint32_t epoch, struct position *position, struct error *err)
{
    const struct change_scan_request request = {.watch = {.log = log}, .forces_entry = true, .starts_log = true};
    struct journal_entry entry = {0};
    bool ok = sqlite_change_scan_once(db, &request, &entry, err);
    *position = sqlite_position_of(&entry, epoch);
    return ok;
}

static bool append_empty_entry(struct sqlite_db *journal, struct journal_entry *entry, struct error *err)
{
    return sqlite_transaction_begin_write(journal, FOREVER, err) &&
           db_end(&journal->db,
                  sqlite_journal_next_entry(journal, entry, err) && sqlite_journal_append(journal, entry, err), err);
}

/*
 * Gaps are left for the readers to report. Without a journal the current time will do, since entries are numbered by
 * time.
 */
static bool mark_present(struct db *db, uint32_t epoch, struct sequence *present, struct error *err)
{
    if (sqlite_origin_start_entry(sqlite_of(db)) != 0) {
        *present = sequence_at(epoch, (uint64_t)sqlite_origin_start_entry(sqlite_of(db)));
        return true;
    }
    struct journal_entry entry = {0};
    if (sqlite_idle_check_mark(sqlite_of(db), &entry)) {
        *present = sequence_at(epoch, (uint64_t)entry.number);
        return true;
    }
    struct change_scanner scanner;
    entry = (struct journal_entry){.number = clock_utc()};
    bool ok = sqlite_change_scanner_open(&scanner, db, false, err) &&
              sqlite_change_scan(&scanner, &(struct change_scan_request){.forces_entry = true}, &entry, err);
    if (!ok && err->kind == ERROR_GAP) {
        ok = scanner.context.journal == NULL || append_empty_entry(scanner.context.journal, &entry, err);
    }
    sqlite_change_scanner_close(&scanner);
    *present = sequence_at(epoch, (uint64_t)entry.number);
    return ok;
}

static bool recheck(struct db *db, struct error *err)
{
    struct journal_entry entry;
    return sqlite_change_scan_once(db, &(struct change_scan_request){.compare_interval = 1, .forces_entry = true},
                                   &entry, err);
}

/*
 * The journal's list of logs is used only if the watches are lost, since the journal learns late that a log was
 * dropped.
 */
static bool read_log_names(struct db *db, struct sqlite_db *journal, struct arena *arena, struct result *names,
                           struct error *err)
{
    bool has_watches = false;
    if (!sqlite_has_table(sqlite_of(db), WATCH_TABLE, &has_watches, err)) {
        return false;
    }
    if (has_watches) {
        return db_query(db, arena, names, err, "SELECT DISTINCT log FROM main." WATCH_TABLE " ORDER BY 1");
    }
    return journal == NULL || db_query(&journal->db, arena, names, err, "SELECT name FROM log ORDER BY 1");
}

static bool list_logs(struct db *db, struct arena *arena, struct log_state **logs, size_t *count, struct error *err)
{
    struct sqlite_db *journal = NULL;
    struct result names = {0};
    bool ok = (sqlite_journal_open(db, false, &journal, err) || err->kind == ERROR_GAP) &&
              read_log_names(db, journal, arena, &names, err);
    *logs = ARENA_NEW(arena, struct log_state, names.row_count);
    *count = names.row_count;
    for (size_t i = 0; ok && i < names.row_count; i++) {
        struct log_state *log = &(*logs)[i];
        log->name = result_text(&names, i, 0);
        ok = sqlite_log_is_active(sqlite_of(db), log->name, &log->active, err) &&
             (journal == NULL || sqlite_journal_retained_bytes(journal, log->name, &log->retained_bytes, err));
        log->is_lost = ok && (journal == NULL || !sqlite_journal_require_log(journal, log->name, INT64_MAX, err));
        ok = ok && (journal == NULL || !log->is_lost || err->kind == ERROR_GAP);
    }
    sqlite_disconnect(journal);
    return ok;
}

const struct source_driver sqlite_source = {
    .ordered = false,
    .check = check,
    .plan_watch = sqlite_install_plan_watch,
    .plan_unwatch = sqlite_install_plan_unwatch,
    .start_log = start_log,
    .open_log = sqlite_reader_open,
    .read_watermark = sqlite_watermark_read,
    .mark_present = mark_present,
    .set_origin = sqlite_origin_set,
    .open_snapshot = sqlite_snapshot_open,
    .measure_table = sqlite_measure_table,
    .open_range_reader = sqlite_open_range_reader,
    .identify_columns = sqlite_identify_columns,
    .find_renamed = sqlite_find_renamed,
    .recheck = recheck,
    .list_logs = list_logs,
};
