/*
 * Works out which of our objects a source's file lacks, and installs or removes them.
 *
 * The watches live in the application's file, so that they commit together with the triggers, can be saved as SQL, and
 * outlive the side files. A watch without a table stands for the log itself.
 */
#include "drivers/sqlite/source/install.h"

#include "base/task.h"
#include "drivers/sqlite/files.h"
#include "drivers/sqlite/schema/unparsed.h"
#include "drivers/sqlite/source/journal.h"
#include "drivers/sqlite/source/recovery.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"

#define TRIM_TRIGGER "spillway_trim_" RING_TABLE
/*
 * A ring row without a table tells running readers to inspect the file again. It also keeps the ring from being empty.
 */
#define SIGNAL_SQL "INSERT INTO " RING_TABLE "(nonce) VALUES (random())"
/*
 * IDs start at the current time, above those of any ring that was removed with its journal: lower ones would mean a
 * restore. A saved plan may run this twice in one millisecond, so a ring that already has a row takes its next ID.
 */
#define FIRST_ENTRY_SQL                                                                                                \
    "INSERT INTO " RING_TABLE "(id, nonce) VALUES (CASE WHEN NOT EXISTS (SELECT 1 FROM " RING_TABLE ")"                \
    " THEN CAST((julianday() - 2440587.5) * 86400e6 AS INTEGER) END, random())"
/* Like SIGNAL_SQL, but also names a table that had no triggers. */
#define UNWATCHED_SQL "INSERT INTO " RING_TABLE "(nonce, key1) VALUES (random(), %l)"
#define REPAIR_PAUSE (100 * MILLISECOND)

enum {
    RING_SIZE = 250000,
    TRIM_EVERY = 128, /* more would push the application's statement journal out to disk */
    RING_FIXED_COLUMNS = 3,
    FIRST_KEY_COLUMNS = 2,
    STATEMENTS_PER_STEP = 200
};

struct inspector {
    struct sqlite_db *connection;
    struct arena *arena;
    struct installation *found;
    struct sql step;
    size_t statement_count;
    int64_t schema_version;
    bool *is_added; /* for each object */
};

static struct sql *next_statement(struct inspector *inspector)
{
    sql_add(&inspector->step, "%R", inspector->statement_count++ > 0 ? ";\n" : "");
    return &inspector->step;
}

static void end_step(struct inspector *inspector)
{
    struct installation *found = inspector->found;
    if (inspector->statement_count > 0) {
        *ARENA_PUSH(inspector->arena, found->repairs, found->repair_count) =
            sql_finish(&inspector->step, inspector->arena);
    }
    inspector->statement_count = 0;
}

bool sqlite_check_readable(struct sqlite_db *connection, const struct table_info *info, struct error *err)
{
    const char *name = info->table.name;
    if (!table_require_readable(&info->table, err)) {
        err->cause = CAUSE_BAD_STATEMENT;
        return false;
    }
    if (info->address.count == 0) {
        error_set(err, ERROR_STOP, "the columns rowid, oid and _rowid_ of table %s hide its rowid", name);
        err->cause = CAUSE_BAD_STATEMENT;
        return error_hint(err, "rename one of them, or leave the table out");
    }
    /* A row is read together with its address. */
    size_t most = connection->most_columns - info->address.count;
    if (info->table.column_count > most) {
        error_set(err, ERROR_STOP, "table %s has %zu columns, and SQLite can read only %zu beside its key", name,
                  info->table.column_count, most);
        err->cause = CAUSE_BAD_STATEMENT;
        return error_hint(err, "split the table, or leave it out");
    }
    struct sql sql = {.db = &connection->db};
    sql_add(&sql, "SELECT * FROM main.%N ORDER BY ", name);
    for (size_t i = 0; i < info->address.count; i++) {
        sql_add(&sql, "%,%R", i, info->address.parts[i].term);
    }
    sqlite3_stmt *statement = NULL;
    bool ok = sqlite_prepare_built(connection, &sql, &statement, err);
    sqlite_finalize(connection, statement);
    if (!ok && err->cause == CAUSE_BAD_STATEMENT) {
        error_wrap(err, "table %s cannot be read", name);
        error_hint(err, "it needs a function or a collation that only the application has: leave the table out");
    }
    return ok;
}

static bool add_table(struct inspector *inspector, const char *name, struct error *err)
{
    struct installation *found = inspector->found;
    const struct object *object = sqlite_find_table(found->objects, name);
    if (!object_is_stored_table(object) || inspector->is_added[object - found->objects.items]) {
        return true;
    }
    inspector->is_added[object - found->objects.items] = true;
    struct table_info info;
    if (!sqlite_table_info_read(inspector->connection, found->objects, object, inspector->arena, &info, err)) {
        return false;
    }
    if (!sqlite_check_readable(inspector->connection, &info, err)) {
        return err->cause == CAUSE_BAD_STATEMENT;
    }
    *ARENA_PUSH(inspector->arena, found->tables, found->table_count) = info;
    return true;
}

/* A watch names its table as it was. Until the members have followed a rename, the table is known by its triggers. */
static bool add_renamed_tables(struct inspector *inspector, struct error *err)
{
    struct objects objects = inspector->found->objects;
    for (const struct object *object = objects.items; object < objects.items + objects.count; object++) {
        if (object_is_stored_table(object) && sqlite_insert_trigger(objects, object->name) != NULL &&
            !add_table(inspector, object->name, err)) {
            return false;
        }
    }
    return true;
}

static bool read_watches(struct inspector *inspector, const struct watch *wanted, struct result *rows,
                         struct error *err)
{
    struct installation *found = inspector->found;
    if (sqlite_find_table(found->objects, WATCH_TABLE) != NULL &&
        !db_query(&inspector->connection->db, inspector->arena, rows, err,
                  "SELECT CAST(log AS TEXT), table_name FROM main." WATCH_TABLE " WHERE log IS NOT NULL")) {
        return false;
    }
    bool misses_table = false;
    inspector->is_added = ARENA_NEW(inspector->arena, bool, found->objects.count);
    for (size_t i = 0; i < rows->row_count; i++) {
        const char *table = result_text(rows, i, 1);
        misses_table |= table != NULL && sqlite_find_table(found->objects, table) == NULL;
        if (table == NULL) {
            *ARENA_PUSH(inspector->arena, found->logs, found->log_count) = result_text(rows, i, 0);
        } else if (!add_table(inspector, table, err)) {
            return false;
        }
    }
    for (size_t i = 0; i < wanted->source_table_count; i++) {
        if (!add_table(inspector, wanted->source_tables[i].table->name, err)) {
            return false;
        }
    }
    return !misses_table || add_renamed_tables(inspector, err);
}

/* Makes sure that the trigger is there as wanted, and newer than the object with this rowid. */
static void require_trigger(struct inspector *inspector, struct objects objects, struct trigger wanted, int64_t after)
{
    const struct object *present = sqlite_find_object(objects, "trigger", wanted.name);
    if (present == NULL || !text_equal(present->sql, wanted.sql) || present->rowid < after) {
        sql_add(next_statement(inspector), "DROP TRIGGER IF EXISTS %N", wanted.name);
        sql_add(next_statement(inspector), "%R", wanted.sql);
    }
}

/* The ring has no constraints, since the conflict policy of the application's statement would apply to them. */
static bool require_ring(struct inspector *inspector, const struct watch *wanted, struct error *err)
{
    const struct installation *found = inspector->found;
    struct db *db = &inspector->connection->db;
    struct objects objects = sqlite_objects_of(found->objects, RING_TABLE);
    int64_t columns = RING_FIXED_COLUMNS + FIRST_KEY_COLUMNS;
    int64_t has_entries = 0;
    if (objects.count > 0 &&
        !(db_number(db, &columns, err, "SELECT count(*) FROM pragma_table_info('" RING_TABLE "', 'main')") &&
          db_number(db, &has_entries, err, "SELECT 1 FROM main." RING_TABLE " LIMIT 1"))) {
        return false;
    }
    size_t keys = (size_t)columns - RING_FIXED_COLUMNS;
    size_t widest = keys;
    for (size_t i = 0; i < found->table_count; i++) {
        widest = found->tables[i].address.count > widest ? found->tables[i].address.count : widest;
    }
    if (objects.count == 0) {
        sql_add(next_statement(inspector), "CREATE TABLE IF NOT EXISTS " RING_TABLE "(" RING_FIXED_COLUMNS_SQL);
        /* An earlier plan may create a narrower ring first. */
        for (keys = 0; keys < (wanted->follows_deferred ? FIRST_KEY_COLUMNS : widest); keys++) {
            sql_add(&inspector->step, ", key%z", keys + 1);
        }
        sql_add(&inspector->step, ")");
    }
    while (keys < widest) {
        sql_add(next_statement(inspector), "ALTER TABLE " RING_TABLE " ADD COLUMN key%z", ++keys);
    }
    const char *trim =
        sql_format(db, inspector->arena,
                   "CREATE TRIGGER " TRIM_TRIGGER " AFTER INSERT ON " RING_TABLE " WHEN NEW.id %% %d = 0 "
                   "BEGIN DELETE FROM " RING_TABLE " WHERE id <= NEW.id - %d; END",
                   TRIM_EVERY, RING_SIZE);
    require_trigger(inspector, objects, (struct trigger){TRIM_TRIGGER, trim}, 0);
    if (sqlite_find_table(found->objects, MARKER_VIEW) == NULL) {
        sql_add(next_statement(inspector), "CREATE VIEW IF NOT EXISTS " MARKER_VIEW " AS SELECT 1 AS is_source");
    }
    if (has_entries == 0) {
        sql_add(next_statement(inspector), "%R", sqlite_has_journal(db->label) ? SIGNAL_SQL : FIRST_ENTRY_SQL);
    }
    return true;
}

static bool require_watch(struct inspector *inspector, const struct result *rows, const struct name_index *index,
                          const char *log, const char *table)
{
    for (size_t i = name_index_start(index, log, table); i < rows->row_count; i++) {
        if (sqlite3_stricmp(result_text(rows, i, 1), table) == 0 && text_equal(result_text(rows, i, 0), log)) {
            return false;
        }
    }
    sql_add(next_statement(inspector),
            "INSERT INTO " WATCH_TABLE
            "(log, table_name) SELECT %S, %S\n    WHERE NOT EXISTS (SELECT 1 FROM " WATCH_TABLE
            " WHERE log = %S AND table_name IS %S)",
            log, table, log, table);
    return true;
}

static void require_watches(struct inspector *inspector, const struct result *rows, const struct watch *wanted)
{
    if (sqlite_find_table(inspector->found->objects, WATCH_TABLE) == NULL) {
        sql_add(next_statement(inspector), "CREATE TABLE IF NOT EXISTS " WATCH_TABLE
                                           "(log TEXT, table_name TEXT COLLATE NOCASE, UNIQUE (log, table_name))");
    }
    struct name_index index = name_index_make(CASE_FOLDS_ASCII, rows->row_count, inspector->arena);
    for (size_t i = 0; i < rows->row_count; i++) {
        name_index_add(&index, result_text(rows, i, 0), result_text(rows, i, 1));
    }
    bool added = require_watch(inspector, rows, &index, wanted->log, NULL);
    for (size_t i = 0; i < wanted->source_table_count; i++) {
        added = require_watch(inspector, rows, &index, wanted->log, wanted->source_tables[i].table->name) || added;
    }
    if (added) {
        sql_add(next_statement(inspector), SIGNAL_SQL);
    }
}

/* SQLite accepts a trigger that names a missing column, and then fails every write. Saved SQL must fail instead. */
static void require_columns(struct inspector *inspector, const struct table *table, size_t key_count)
{
    struct sql *sql = next_statement(inspector);
    sql_add(sql, "SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        sql_add(sql, "%,t.%N", i, table->columns[i].name);
    }
    sql_add(sql, " FROM %N t WHERE (SELECT key%z FROM " RING_TABLE ") LIMIT 0", table->name, key_count);
}

/*
 * The newest trigger fires first. Ours must be newest, since an application's trigger can end the statement or skip the
 * rest.
 */
static void require_triggers(struct inspector *inspector, const struct table_info *info)
{
    struct objects objects = sqlite_objects_of(inspector->found->objects, info->table.name);
    SCOPED(arena_free) struct arena scratch = {0};
    const char *alias = sqlite_trigger_alias(inspector->found->objects, info->table.name);
    struct triggers wanted = sqlite_triggers_for(inspector->connection, info, alias, &scratch);
    int64_t newest_foreign = 0;
    bool is_watched = false;
    for (const struct object *object = objects.items; object < objects.items + objects.count; object++) {
        if (!sqlite_is_our_trigger(object)) {
            newest_foreign = object_is(object, "trigger") ? object->rowid : newest_foreign;
            continue;
        }
        bool is_wanted = false;
        for (size_t i = 0; i < wanted.count; i++) {
            is_wanted = is_wanted || text_equal(wanted.items[i].name, object->name);
        }
        is_watched |= is_wanted;
        if (!is_wanted && !sqlite_is_column_trigger(object)) {
            sqlite_add_drop_trigger(inspector->connection, object, next_statement(inspector));
        }
    }
    size_t earlier = inspector->statement_count;
    for (size_t i = 0; i < wanted.count; i++) {
        require_trigger(inspector, objects, wanted.items[i], newest_foreign);
    }
    if (sqlite_column_trigger(objects, info->table.name) == NULL) {
        sql_add(next_statement(inspector), "%R",
                sqlite_column_trigger_sql(inspector->connection, &info->table, inspector->schema_version, &scratch));
    }
    if (inspector->statement_count > earlier) {
        require_columns(inspector, &info->table, info->address.count);
    }
    if (!is_watched) {
        sql_add(next_statement(inspector), UNWATCHED_SQL, sqlite_table_id(alias));
    }
}

/* A column trigger goes with the last of its table's other triggers. */
static bool is_left_over(const struct installation *found, const struct object *trigger)
{
    bool is_left = sqlite_is_column_trigger(trigger) && sqlite_insert_trigger(found->objects, trigger->table) == NULL;
    for (size_t i = 0; is_left && i < found->table_count; i++) {
        is_left = sqlite3_stricmp(found->tables[i].table.name, trigger->table) != 0;
    }
    return is_left;
}

static void require_all_triggers(struct inspector *inspector)
{
    const struct installation *found = inspector->found;
    for (size_t i = 0; i < found->objects.count; i++) {
        const struct object *object = &found->objects.items[i];
        if (sqlite_is_our_trigger(object) &&
            (sqlite_trigger_is_obsolete(object, found->objects) || is_left_over(found, object) ||
             !sqlite_can_have_triggers(found->virtual_tables, object->table))) {
            sqlite_add_drop_trigger(inspector->connection, object, next_statement(inspector));
        }
    }
    for (size_t i = 0; i < found->table_count; i++) {
        /* Each step keeps the application's writers waiting. */
        if (inspector->statement_count >= STATEMENTS_PER_STEP) {
            end_step(inspector);
        }
        if (sqlite_can_have_triggers(found->virtual_tables, found->tables[i].table.name)) {
            require_triggers(inspector, &found->tables[i]);
        }
    }
}

bool sqlite_install_inspect(struct sqlite_db *connection, const struct watch *wanted, struct arena *arena,
                            struct installation *installation, struct error *err)
{
    *installation = (struct installation){0};
    struct inspector inspector = {
        .connection = connection, .arena = arena, .found = installation, .step = {.db = &connection->db}};
    struct result watches = {0};
    if (!sqlite_read_objects(connection, NULL, arena, &installation->objects, err) ||
        !sqlite_schema_version(connection, &inspector.schema_version, err) ||
        !read_watches(&inspector, wanted, &watches, err)) {
        return false;
    }
    installation->virtual_tables = sqlite_virtual_tables(installation->objects, arena);
    if (wanted->log == NULL && installation->log_count == 0) {
        return true;
    }
    if (!require_ring(&inspector, wanted, err)) {
        sql_free(&inspector.step);
        return false;
    }
    if (wanted->log != NULL) {
        require_watches(&inspector, &watches, wanted);
    }
    require_all_triggers(&inspector);
    end_step(&inspector);
    return true;
}

static bool restore_tables(struct sqlite_db *connection, struct sqlite_db *journal, struct arena *arena,
                           struct error *err)
{
    for (;;) {
        struct objects objects = {0};
        const char *recovery_sql = "";
        if (!sqlite_read_objects(connection, NULL, arena, &objects, err) ||
            !sqlite_recovery_plan(connection, journal, objects, arena, &recovery_sql, err) ||
            !db_run(&connection->db, err, "%R", recovery_sql)) {
            return false;
        }
        if (recovery_sql[0] == '\0') {
            return true;
        }
    }
}

/* Inspects again under the write lock, since a trigger that names a former key would fail every write. */
static bool repair_one_step(struct sqlite_db *connection, struct sqlite_db *journal, const struct watch *wanted,
                            bool *done, struct error *err)
{
    struct db *db = &connection->db;
    if (!db_begin(db, DB_DEFINE, err)) {
        return false;
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct installation found = {0};
    bool ok = restore_tables(connection, journal, &arena, err) &&
              sqlite_install_inspect(connection, wanted, &arena, &found, err) &&
              (found.repair_count == 0 || db_run(db, err, "%R", found.repairs[0]));
    ok = db_end(db, ok, err);
    *done = ok && found.repair_count <= 1;
    return ok;
}

bool sqlite_install_repair(struct sqlite_db *connection, struct sqlite_db *journal, const struct watch *wanted,
                           struct error *err)
{
    int64_t deadline = clock_steady() + WRITE_TIMEOUT;
    for (bool done = false; !done;) {
        if (!repair_one_step(connection, journal, wanted, &done, err) &&
            (err->cause != CAUSE_LOCK_TIMEOUT || clock_steady() > deadline)) {
            return error_wrap(err, "installing triggers in %s", connection->path);
        }
        if (!done && !task_sleep(REPAIR_PAUSE, err)) {
            return false;
        }
    }
    return true;
}

bool sqlite_install_restore_dropped(struct sqlite_db *application, struct error *err)
{
    struct db *db = &application->db;
    SCOPED(arena_free) struct arena arena = {0};
    struct sqlite_db *journal = NULL;
    struct objects objects = {0};
    const char *recovery_sql = "";
    int64_t present = 0;
    bool ok =
        db_number(db, &present, err,
                  "SELECT count(*) FROM main.sqlite_schema WHERE name IN ('" RING_TABLE "', '" WATCH_TABLE "', %S)",
                  control_schema_table(db, IDENTITY_TABLE, &arena)) &&
        (present == 3 || (sqlite_journal_open(db, false, &journal, err) &&
                          sqlite_read_objects(application, NULL, &arena, &objects, err) &&
                          sqlite_recovery_plan(application, journal, objects, &arena, &recovery_sql, err))) &&
        (recovery_sql[0] == '\0' || sqlite_install_repair(application, journal, &(struct watch){0}, err));
    sqlite_disconnect(journal);
    return ok;
}

bool sqlite_install_plan_watch(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                               struct plan *plan, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct installation found = {0};
    struct watch wanted = {log, source_tables, count, plan->follows_deferred};
    bool ok = sqlite_in_transaction(sqlite_of(db))
                  ? sqlite_install_inspect(sqlite_of(db), &wanted, &arena, &found, err)
                  : db_begin(db, DB_READ, err) &&
                        db_end(db, sqlite_install_inspect(sqlite_of(db), &wanted, &arena, &found, err), err);
    for (size_t i = 0; ok && i < found.repair_count; i++) {
        plan_add(plan, STEP_ALONE, db, found.repairs[i]);
    }
    return ok;
}

static bool is_listed(const struct result *tables, const char *name)
{
    for (size_t i = 0; i < tables->row_count; i++) {
        if (sqlite3_stricmp(result_text(tables, i, 0), name) == 0) {
            return true;
        }
    }
    return false;
}

/* `kept` lists the tables that other logs watch, with a NULL for each of those logs. */
static void add_unwatch_sql(struct inspector *inspector, struct objects objects, const struct result *kept,
                            const char *log, const char *name)
{
    bool is_last = name == NULL && kept->row_count == 0;
    for (size_t i = 0; i < objects.count; i++) {
        const struct object *object = &objects.items[i];
        if (sqlite_is_our_trigger(object) && !text_equal(object->name, TRIM_TRIGGER) &&
            !is_listed(kept, object->table)) {
            sqlite_add_drop_trigger(inspector->connection, object, next_statement(inspector));
        }
    }
    if (is_last) {
        sql_add(next_statement(inspector), "DROP VIEW IF EXISTS " MARKER_VIEW);
        sql_add(next_statement(inspector), "DROP TABLE IF EXISTS " RING_TABLE);
        sql_add(next_statement(inspector), "DROP TABLE IF EXISTS " WATCH_TABLE);
        return;
    }
    sql_add(next_statement(inspector), "DELETE FROM " WATCH_TABLE " WHERE log = %S", log);
    if (name != NULL) {
        sql_add(&inspector->step, " AND table_name = %S", name);
    }
}

/* Reads `kept`, and tells whether earlier steps of the plan have already ended the last log. */
static bool read_kept(struct db *db, const char *log, struct plan *plan, struct result *kept, bool *all_ended,
                      struct error *err)
{
    struct sql list = {.db = db};
    for (size_t i = 0; i < plan->ended_log_count; i++) {
        sql_add(&list, "%,%S", i, plan->ended_logs[i]);
    }
    const char *ended = sql_finish(&list, &plan->arena);
    int64_t left = 0;
    bool ok = db_number(db, &left, err, "SELECT count(*) FROM main." WATCH_TABLE " WHERE log NOT IN (%R)", ended) &&
              db_query(db, &plan->arena, kept, err,
                       "SELECT table_name FROM main." WATCH_TABLE " WHERE log <> %S AND log NOT IN (%R)", log, ended);
    *all_ended = plan->ended_log_count > 0 && left == 0;
    return ok;
}

bool sqlite_install_plan_unwatch(struct db *db, const char *log, const char *schema, const char *name,
                                 struct plan *plan, struct error *err)
{
    (void)schema;
    SCOPED(arena_free) struct arena arena = {0};
    struct inspector inspector = {.connection = sqlite_of(db), .step = {.db = db}};
    struct objects objects = {0};
    struct result kept = {0};
    bool has_watches = false;
    bool has_ring = false;
    bool all_ended = false;
    bool ok = sqlite_has_table(sqlite_of(db), WATCH_TABLE, &has_watches, err) &&
              sqlite_has_table(sqlite_of(db), RING_TABLE, &has_ring, err) &&
              sqlite_read_objects(sqlite_of(db), name, &arena, &objects, err) &&
              (!has_watches || read_kept(db, log, plan, &kept, &all_ended, err));
    bool is_last = name == NULL && kept.row_count == 0;
    /* The journal goes first: until the watches are gone, an interrupted removal can be run again. */
    if (ok && !all_ended && is_last) {
        sqlite_plan_deletion(db, JOURNAL_SUFFIX, plan);
    }
    if (ok && !all_ended && (has_watches || (is_last && (has_ring || sqlite_recovery_is_source(objects))))) {
        add_unwatch_sql(&inspector, objects, &kept, log, name);
        if (has_ring && !is_last) {
            sql_add(next_statement(&inspector), SIGNAL_SQL);
        }
        plan_take(plan, STEP_ALONE, db, &inspector.step);
    }
    if (name == NULL) {
        plan_end_log(plan, log);
    }
    return ok;
}
