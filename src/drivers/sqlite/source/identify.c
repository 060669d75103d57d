/* Only a change scan records layouts, so one is run whenever a table is found to have a new layout. */
#include "drivers/sqlite/source/identify.h"

#include "drivers/sqlite/source/change_scan.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"

enum {
    MOST_SCANS = 5
};

struct identification {
    struct sqlite_db *application;
    struct schema *tables;
    struct arena *arena; /* the description's */
    struct arena scratch;
    struct known_schema known;
    bool has_new_layout;
};

static bool read_known_schema(struct identification *work, struct error *err)
{
    struct sqlite_db *journal = NULL;
    work->known = (struct known_schema){0};
    bool ok = sqlite_journal_open(&work->application->db, false, &journal, err) &&
              db_begin(&journal->db, DB_READ, err) &&
              db_end(&journal->db, sqlite_known_schema_read(journal, &work->scratch, &work->known, err), err);
    sqlite_disconnect(journal);
    if (!ok) {
        work->known = (struct known_schema){0};
    }
    return ok || err->kind == ERROR_GAP;
}

/* False unless the description has a table with this layout. */
static bool adopt_layout(const struct identification *work, const struct layout *layout)
{
    const struct table *found = schema_find(work->tables, "main", layout->table.name);
    if (found == NULL || !sqlite_layout_describes(layout, found)) {
        return false;
    }
    struct table *table = &work->tables->tables[found - work->tables->tables];
    table->id = layout->table.id;
    for (size_t i = 0; i < table->column_count; i++) {
        table->columns[i].number = layout->table.columns[i].number;
        table->columns[i].initial = *row_copy(&layout->table.columns[i].initial, 1, work->arena);
    }
    return true;
}

static bool adopt_records(const struct identification *work)
{
    for (size_t i = 0; i < work->known.count; i++) {
        if (work->known.records[i].layout.serial == 0 || !adopt_layout(work, &work->known.records[i].layout)) {
            return false;
        }
    }
    return true;
}

static bool trace_changes(struct identification *work, int64_t version, struct error *err)
{
    struct arena *scratch = &work->scratch;
    struct table_info *infos = ARENA_NEW(scratch, struct table_info, work->known.count);
    struct objects objects = {0};
    size_t count = 0;
    if (!db_describe(&work->application->db, work->arena, work->tables, err) ||
        !sqlite_read_objects(work->application, NULL, scratch, &objects, err)) {
        return false;
    }
    bool *is_read = ARENA_NEW(scratch, bool, objects.count);
    for (size_t i = 0; i < work->known.count; i++) {
        const struct object *object = sqlite_table_of_record(&work->known.records[i], objects);
        if (object == NULL || is_read[object - objects.items]) {
            continue;
        }
        is_read[object - objects.items] = true;
        if (!sqlite_table_info_read(work->application, objects, object, scratch, &infos[count], err)) {
            return false;
        }
        count += infos[count].table.column_count > 0;
    }
    struct trace trace = sqlite_trace(&work->known, objects, version, infos, count, scratch);
    for (size_t i = 0; i < count; i++) {
        work->has_new_layout |= adopt_layout(work, &trace.tables[i].layout) && trace.tables[i].layout.serial == 0;
    }
    return true;
}

static bool identify_shadowed(struct identification *work, struct error *err)
{
    int64_t version = 0;
    if (!sqlite_schema_version(work->application, &version, err)) {
        return false;
    }
    if (version == work->known.fingerprint.version && adopt_records(work)) {
        return true;
    }
    return trace_changes(work, version, err);
}

/* The journal is read first, so that it cannot be ahead of the schema that it is traced to. */
static bool identify_once(struct identification *work, struct error *err)
{
    struct db *db = &work->application->db;
    work->has_new_layout = false;
    if (!read_known_schema(work, err)) {
        return false;
    }
    if (work->known.count == 0) {
        return true;
    }
    return sqlite_in_transaction(work->application)
               ? identify_shadowed(work, err)
               : db_begin(db, DB_READ, err) && db_end(db, identify_shadowed(work, err), err);
}

static void forget_numbers(struct schema *tables)
{
    for (size_t i = 0; i < tables->count; i++) {
        tables->tables[i].id = 0;
    }
}

bool sqlite_identify_columns(struct db *db, struct schema *tables, bool may_write, struct arena *arena,
                             struct error *err)
{
    struct identification work = {.application = sqlite_of(db), .tables = tables, .arena = arena};
    struct journal_entry ignored;
    bool ok = identify_once(&work, err);
    for (int scans = 0; ok && may_write && work.has_new_layout; scans++) {
        if (scans == MOST_SCANS) {
            ok = error_set(err, ERROR_RETRY, "the schema keeps changing");
        } else if (sqlite_change_scan_once(db, &(struct change_scan_request){0}, &ignored, err)) {
            forget_numbers(tables);
            ok = identify_once(&work, err);
        } else {
            /* The readers report a gap, after which no earlier change is needed. */
            ok = err->kind == ERROR_GAP;
            break;
        }
    }
    for (struct table *table = tables->tables; ok && table < tables->tables + tables->count; table++) {
        if (table->id == 0 && table_is_logged(table)) {
            sqlite_number_new_table(&work.known, table);
        }
    }
    arena_free(&work.scratch);
    return ok;
}

/* A member of release 0.1.0 has no id. Our triggers move with a renamed table, and keep its old name in their own. */
bool sqlite_find_renamed(struct db *db, const struct table *former, struct sequence since, const struct schema *tables,
                         const struct table **found, struct error *err)
{
    (void)since;
    for (*found = tables->tables; former->id != 0 && *found < tables->tables + tables->count; (*found)++) {
        if ((*found)->id == former->id) {
            return true;
        }
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct result rows;
    bool ok = db_query(db, &arena, &rows, err,
                       "SELECT tbl_name FROM main.sqlite_schema WHERE type = 'trigger' AND name = %S COLLATE NOCASE",
                       sqlite_trigger_name("insert", former->name, &arena));
    *found = ok && rows.row_count > 0 ? schema_find(tables, former->schema, result_text(&rows, 0, 0)) : NULL;
    return ok;
}
