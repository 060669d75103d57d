#include "drivers/mysql/history/history_update.h"

#include "base/clock.h"
#include "base/fail_point.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/history/ddl_scan.h"
#include "drivers/mysql/history/history_store.h"
#include "drivers/mysql/history/reconcile.h"
#include "drivers/mysql/schema/describe.h"

#define SETTLING_TIMEOUT (30 * SECOND)

struct update {
    struct db *db;
    const struct history_request *request;
    struct schema_history *history;
    bool is_writable;
    struct ddl_scan scan;
    struct arena arena; /* of the reading */
    struct catalog_reading catalog;
};

/* Cascades from a parent are derived from its rows, so it needs a history too. */
static void watch(const struct schema *schema, const char *name, bool *is_watched)
{
    const struct table *table = name != NULL ? reconcile_find_table(schema, name) : NULL;
    if (table == NULL || is_watched[table - schema->tables]) {
        return;
    }
    is_watched[table - schema->tables] = true;
    for (size_t i = 0; i < table->reference_count; i++) {
        watch(schema, table->references[i].parent != NULL ? table->references[i].parent->name : NULL, is_watched);
    }
}

bool history_find_watched(struct db *db, const struct history_request *request, const struct schema *schema,
                          struct arena *arena, bool **is_watched, struct error *err)
{
    struct result registered = {0};
    bool has_register = false;
    if (!db_has_control_table(db, "ibmsnap_register", &has_register, err) ||
        (has_register && !db_query(db, arena, &registered, err,
                                   "SELECT source_table FROM %C WHERE source_structure = 1 AND refresh_only = 'N'",
                                   "ibmsnap_register"))) {
        return false;
    }
    *is_watched = ARENA_NEW(arena, bool, schema->count);
    for (size_t i = 0; i < registered.row_count; i++) {
        watch(schema, result_text(&registered, i, 0), *is_watched);
    }
    for (size_t i = 0; i < request->name_count; i++) {
        watch(schema, request->names[i], *is_watched);
    }
    return true;
}

/*
 * Waits for the table's metadata lock, which DDL holds until both the log and the catalog show it. Before that, either
 * may be ahead of the other, and the table may be missing from the catalog for a moment.
 */
static bool await_ddl(struct db *db, const char *name, bool *exists, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct cursor definition;
    *exists = my_show_table(db, name, &arena, &definition, err);
    return *exists || err->kind == ERROR_STOP;
}

static bool await_logged_ddl(struct update *update, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < update->scan.named_count; i++) {
        const char *name = update->scan.named[i].name;
        ok = schema_history_find(update->history, name) == NULL || await_ddl(update->db, name, &(bool){false}, err);
    }
    ddl_scan_forget(&update->scan);
    return ok;
}

/* Clears *is_whole if the reading lacks a table that exists. */
static bool await_described_ddl(struct update *update, bool *is_whole, struct error *err)
{
    const struct schema *schema = &update->catalog.schema;
    bool ok = true;
    bool exists = false;
    for (size_t i = 0; ok && i < update->history->count; i++) {
        const struct schema_version *head = table_history_head(&update->history->tables[i]);
        const struct table *table =
            head->name != NULL ? schema_find(schema, update->db->driver->dialect.default_schema, head->name) : NULL;
        if (head->name != NULL && !schema_version_describes(head, table)) {
            ok = await_ddl(update->db, head->name, &exists, err);
            *is_whole &= !exists || (table != NULL && (table->kind == TABLE_VIEW || table->column_count > 0));
        }
    }
    return ok;
}

static bool has_seen_watched_table(const struct update *update)
{
    const struct catalog_reading *catalog = &update->catalog;
    bool found = false;
    for (size_t i = 0; !found && i < update->scan.named_count; i++) {
        const struct named_table *named = &update->scan.named[i];
        const struct table *table = reconcile_find_table(&catalog->schema, named->name);
        found = named->had_history || schema_history_find(update->history, named->name) != NULL ||
                (table != NULL && catalog->is_watched[table - catalog->schema.tables]);
    }
    return found;
}

/* Reads the catalog until no DDL for a watched table was logged meanwhile. */
static bool read_settled_catalog(struct update *update, int64_t deadline, struct error *err)
{
    struct catalog_reading *catalog = &update->catalog;
    while (clock_steady() < deadline) {
        bool is_whole = true;
        arena_free(&update->arena);
        if (!await_logged_ddl(update, err) || !catalog_reading_make(update->db, &update->arena, catalog, err) ||
            !history_find_watched(update->db, update->request, &catalog->schema, &update->arena, &catalog->is_watched,
                                  err) ||
            !await_described_ddl(update, &is_whole, err) || !ddl_scan_to_end(&update->scan, err)) {
            return false;
        }
        if (is_whole && !has_seen_watched_table(update)) {
            return true;
        }
    }
    return error_set(err, ERROR_RETRY, "the tables of %s keep changing", update->db->label);
}

/* Drops the versions that ended before the place, and the tables that were gone by then. */
static void prune(struct schema_history *history, uint64_t place)
{
    size_t kept = 0;
    for (size_t i = 0; i < history->count; i++) {
        struct table_history table = history->tables[i];
        const struct schema_version *first = table_history_at(&table, place);
        if (first != NULL && first->name == NULL && first == table_history_head(&table)) {
            continue;
        }
        if (first != NULL && first != table.versions) {
            table.confirmed = table.count -= (size_t)(first - table.versions);
            memmove(table.versions, first, table.count * sizeof *first);
            table.is_unsaved = true;
        }
        history->tables[kept++] = table;
    }
    history->count = kept;
}

/* The heads keep their identities, as the first versions in the new log. */
static void restart_at(struct schema_history *history, uint64_t place)
{
    prune(history, UINT64_MAX);
    for (size_t i = 0; i < history->count; i++) {
        history->tables[i].versions[0].place = place;
        history->tables[i].is_unsaved = true;
    }
    history->is_unsaved = history->is_restarted = true;
}

/* Discards whatever was replayed before the log turned out to be lost. */
static bool skip_to_end(struct update *update, struct error *err)
{
    struct schema_history *history = update->history;
    int64_t revision = history->revision;
    ddl_scan_close(&update->scan);
    ddl_scan_init(&update->scan, update->db, history, false);
    if (!history_store_load(update->db, false, history, err)) {
        return false;
    }
    history->revision = revision;
    history->checkpoint = (struct binlog_position){0};
    return ddl_scan_start_at_end(&update->scan, update->is_writable, err);
}

static bool replay_and_reconcile(struct update *update, struct error *err)
{
    struct schema_history *history = update->history;
    struct ddl_scan *scan = &update->scan;
    struct binlog_files files;
    bool is_lost = history->revision == 0;
    if (!is_lost && !ddl_scan_resume(scan, UINT64_MAX, &is_lost, err)) {
        return false;
    }
    if ((is_lost && !skip_to_end(update, err)) ||
        !read_settled_catalog(update, clock_steady() + SETTLING_TIMEOUT, err) ||
        !dump_list_files(update->db, &update->arena, &files, err)) {
        return false;
    }
    uint64_t place = scan->stream.decoder.place;
    if (is_lost) {
        restart_at(history, place);
    }
    reconcile_history(history, &update->catalog, place);
    prune(history, place_at(files.first, 0));
    history->checkpoint = stream_position(&scan->stream);
    return true;
}

/* Clears *is_done if another process has changed the stored history meanwhile. */
static bool attempt(struct update *update, bool *is_done, struct error *err)
{
    struct schema_history *history = update->history;
    *is_done = true;
    if (!history_store_load(update->db, false, history, err)) {
        return false;
    }
    if (!history->has_storage || (history->revision == 0 && !update->is_writable)) {
        return true;
    }
    ddl_scan_init(&update->scan, update->db, history, true);
    bool ok = replay_and_reconcile(update, err);
    ddl_scan_close(&update->scan);
    if (!ok || !update->is_writable) {
        return ok;
    }
    if (!history->is_unsaved) {
        return history_store_advance(update->db, history, is_done, err);
    }
    fail_point("mysql.before_history_save");
    ok = history_store_save(update->db, history, err);
    *is_done = !history->is_unsaved;
    return ok;
}

bool history_update(struct db *db, const struct history_request *request, struct schema_history *history,
                    struct error *err)
{
    struct db *own = NULL;
    if (my_of(db)->in_transaction && !db_open_again(db, DB_DATA, &own, err)) {
        return false;
    }
    struct update update = {own != NULL ? own : db, request, history, .is_writable = false};
    update.is_writable = request->may_write && history_store_is_writable(update.db);
    bool ok = true;
    for (bool is_done = false; ok && !is_done;) {
        ok = attempt(&update, &is_done, err);
    }
    arena_free(&update.arena);
    db_close(own);
    /* The log changed while it was read, which says nothing of any reader's position. */
    err->kind = !ok && err->kind == ERROR_GAP ? ERROR_RETRY : err->kind;
    return ok;
}
