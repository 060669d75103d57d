/* A snapshot is one read transaction on the shadows, so a load never touches the application's file. */
#include "drivers/sqlite/source/snapshot.h"

#include "drivers/sqlite/source/change_scan.h"
#include "drivers/sqlite/source/shadow/shadow_rows.h"
#include "drivers/sqlite/statement.h"

/* A snapshot, or a range reader. */
struct sqlite_snapshot {
    struct range_reader reader;
    struct sqlite_db *journal;
};

static bool fail_as_changed(const struct table *table, struct error *err)
{
    return error_set(err, ERROR_RESTART, "table %s has changed its structure", table->name);
}

/* A table has ranges only if its key is its rowid, which is also the key of its shadow. */
static void add_range(struct sql *sql, const struct key_range *range)
{
    if (range != NULL) {
        sql_add(sql, " WHERE key %R %l AND key <= %l",
                range->after != NULL ? ">" : ">=", range->after != NULL ? range->after->integer : INT64_MIN,
                range->until != NULL ? range->until->integer : INT64_MAX);
    }
}

static bool read_table(struct snapshot *snapshot, const struct source_table *source_table, size_t part,
                       size_t part_count, struct row_sink *sink, struct error *err)
{
    (void)part;
    (void)part_count;
    struct sqlite_db *journal = ((struct sqlite_snapshot *)snapshot)->journal;
    SCOPED(sql_free) struct sql where = {.db = &journal->db};
    int64_t id = 0;
    add_range(&where, source_table->range);
    return sqlite_shadow_find(journal, source_table->table, &id, err) &&
           (id != 0 || fail_as_changed(source_table->table, err)) &&
           sqlite_shadow_read_rows(journal, id, source_table->table, sql_text(&where), sink, err);
}

static void close_snapshot(struct snapshot *snapshot)
{
    sqlite_disconnect(((struct sqlite_snapshot *)snapshot)->journal);
    free(snapshot);
}

/* A restart helps only if the table still exists and is readable. */
static bool explain_missing_shadow(struct sqlite_db *application, const struct table *table, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct table_info info;
    return sqlite_table_info_read_named(application, table->name, &arena, &info, err) &&
           sqlite_check_readable(application, &info, err) && fail_as_changed(table, err);
}

static bool begin_snapshot(const struct shadow_context *context, const struct watch *watch, int64_t *entry_number,
                           struct error *err)
{
    bool ok = db_begin(&context->journal->db, DB_READ, err) &&
              sqlite_journal_last_number(context->journal, entry_number, err) &&
              sqlite_journal_require_log(context->journal, watch->log, *entry_number, err);
    for (size_t i = 0; ok && i < watch->source_table_count; i++) {
        int64_t id = 0;
        ok = sqlite_shadow_find(context->journal, watch->source_tables[i].table, &id, err) &&
             (id != 0 || explain_missing_shadow(context->application, watch->source_tables[i].table, err));
    }
    return ok;
}

bool sqlite_snapshot_open(struct db *db, const struct snapshot_request *request, struct snapshot **snapshot,
                          struct error *err)
{
    const struct change_scan_request forced = {
        .watch = {request->log, request->source_tables, request->source_table_count}, .forces_entry = true};
    struct change_scanner scanner;
    struct journal_entry entry;
    int64_t entry_number = 0;
    bool ok = sqlite_change_scanner_open(&scanner, db, false, err) &&
              sqlite_journal_require_log(scanner.context.journal, request->log, INT64_MAX, err) &&
              sqlite_change_scan(&scanner, &forced, &entry, err) &&
              begin_snapshot(&scanner.context, &forced.watch, &entry_number, err);
    if (ok) {
        struct sqlite_snapshot *opened = memory_zeroed(sizeof *opened);
        opened->reader.snapshot = (struct snapshot){.position = sequence_at(request->epoch, (uint64_t)entry_number),
                                                    .read = read_table,
                                                    .close = close_snapshot};
        opened->journal = scanner.context.journal;
        scanner.context.journal = NULL;
        *snapshot = &opened->reader.snapshot;
    }
    sqlite_change_scanner_close(&scanner);
    return ok;
}

/* SQLite keeps no sizes of tables, so their rows are counted. */
bool sqlite_measure_table(struct db *db, const struct table *table, int64_t enough, struct table_extent *extent,
                          struct error *err)
{
    enum {
        USUAL_ROW_BYTES = 128
    };
    int64_t rows = 0;
    int64_t file_bytes = 0;
    bool ok =
        db_number(db, &file_bytes, err, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") &&
        (file_bytes < enough || db_number(db, &rows, err, "SELECT count(*) FROM (SELECT 1 FROM %T LIMIT %l)", table,
                                          enough / USUAL_ROW_BYTES + 1));
    *extent = (struct table_extent){rows * USUAL_ROW_BYTES, .has_ranges = table->key_count == 1 &&
                                                                          table->columns[table->key[0]].is_rowid_alias};
    return ok;
}

/* A table that was rebuilt WITHOUT ROWID keeps its signature, but its shadow has other keys. */
static bool begin_range(struct sqlite_db *journal, const struct table *table, int64_t *id, struct error *err)
{
    int64_t by_rowid = 0;
    return db_begin(&journal->db, DB_READ, err) && sqlite_shadow_find(journal, table, id, err) &&
           sqlite_query_numbers(journal, "SELECT by_rowid FROM shadowed WHERE id = ?", NUMBERS(*id),
                                INTO_ONE(&by_rowid), err) &&
           (by_rowid || fail_as_changed(table, err));
}

static bool read_range(struct snapshot *snapshot, const struct source_table *source_table, size_t part,
                       size_t part_count, struct row_sink *sink, struct error *err)
{
    struct sqlite_db *journal = ((struct sqlite_snapshot *)snapshot)->journal;
    int64_t id = 0;
    return db_end(&journal->db,
                  begin_range(journal, source_table->table, &id, err) &&
                      read_table(snapshot, source_table, part, part_count, sink, err),
                  err);
}

static bool find_key(struct range_reader *reader, const struct key_range *range, int64_t skipped, struct arena *arena,
                     const struct value **key, struct error *err)
{
    struct sqlite_db *journal = ((struct sqlite_snapshot *)reader)->journal;
    struct db *db = &journal->db;
    SCOPED(sql_free) struct sql where = {.db = db};
    struct result found = {0};
    int64_t id = 0;
    add_range(&where, range);
    bool ok = db_end(db,
                     begin_range(journal, range->table, &id, err) &&
                         db_query(db, arena, &found, err, "SELECT key FROM shadow_%l%R ORDER BY key LIMIT 1 OFFSET %l",
                                  id, sql_text(&where), skipped),
                     err);
    *key = ok && found.row_count > 0 ? found.values : NULL;
    return ok;
}

bool sqlite_open_range_reader(struct db *db, struct range_reader **reader, struct error *err)
{
    struct sqlite_db *journal = NULL;
    if (!sqlite_journal_open(db, false, &journal, err)) {
        return false;
    }
    struct sqlite_snapshot *opened = memory_zeroed(sizeof *opened);
    *opened = (struct sqlite_snapshot){{{.read = read_range, .close = close_snapshot}, find_key}, journal};
    *reader = &opened->reader;
    return true;
}
