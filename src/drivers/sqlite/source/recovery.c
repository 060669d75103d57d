#include "drivers/sqlite/source/recovery.h"

#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"

/* A new ring starts this far after the last row that was read, so that the old ring appears to have overflowed. */
#define RING_ID_JUMP (INT64_C(1) << 32)

static bool back_up_table(struct sqlite_db *application, struct sqlite_db *journal, const struct object *table,
                          const char *log, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result rows = {0};
    SCOPED(sql_free) struct sql sql = {.db = &application->db};
    bool ok = db_query(&application->db, &arena, &rows, err, "SELECT * FROM main.%N", table->name);
    sql_add(&sql, "%R", table->sql);
    for (size_t row = 0; row < rows.row_count; row++) {
        sql_add(&sql, ";\nINSERT INTO %N VALUES (", table->name);
        for (size_t i = 0; i < rows.column_count; i++) {
            if (result_value(&rows, row, i)->tag == VALUE_INTEGER) {
                sql_add(&sql, "%,%l", i, result_integer(&rows, row, i));
            } else {
                sql_add(&sql, "%,%S", i, result_text(&rows, row, i));
            }
        }
        sql_add(&sql, ")");
    }
    return ok && db_run(&journal->db, err,
                        "INSERT INTO backup VALUES (%S, %S, %S) "
                        "ON CONFLICT DO UPDATE SET script = excluded.script WHERE script <> excluded.script",
                        table->name, log, sql_finish(&sql, &arena));
}

bool sqlite_recovery_back_up(struct sqlite_db *application, struct sqlite_db *journal, struct objects objects,
                             const char *log, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct object *identity =
        sqlite_find_table(objects, control_schema_table(&application->db, IDENTITY_TABLE, &arena));
    return back_up_table(application, journal, sqlite_find_table(objects, WATCH_TABLE), "", err) &&
           (log == NULL || identity == NULL || back_up_table(application, journal, identity, log, err));
}

bool sqlite_recovery_is_source(struct objects objects)
{
    bool found = sqlite_find_table(objects, MARKER_VIEW) != NULL;
    for (size_t i = 0; !found && i < objects.count; i++) {
        found = sqlite_is_our_trigger(&objects.items[i]);
    }
    return found;
}

static bool is_watched(struct sqlite_db *application, const char *log, bool *watched, struct error *err)
{
    return db_flag(&application->db, watched, err, "SELECT 1 FROM main." WATCH_TABLE " WHERE log = %S", log);
}

/* Finds one table at a time, the watches first: an identity is restored only while its log is watched. */
static bool find_missing_table(struct sqlite_db *application, struct sqlite_db *journal, struct objects objects,
                               struct arena *arena, const char **recovery_sql, struct error *err)
{
    struct result saved = {0};
    bool ok = db_query(&journal->db, arena, &saved, err, "SELECT name, log, script FROM backup ORDER BY log");
    bool is_missing = false;
    for (size_t i = 0; ok && !is_missing && i < saved.row_count; i++) {
        const char *log = result_text(&saved, i, 1);
        is_missing = sqlite_find_table(objects, result_text(&saved, i, 0)) == NULL;
        ok = !is_missing || log[0] == '\0' || is_watched(application, log, &is_missing, err);
        *recovery_sql = is_missing ? result_text(&saved, i, 2) : "";
    }
    return ok;
}

bool sqlite_recovery_plan(struct sqlite_db *application, struct sqlite_db *journal, struct objects objects,
                          struct arena *arena, const char **recovery_sql, struct error *err)
{
    int64_t known[2] = {0};
    int64_t version = 0;
    *recovery_sql = "";
    if (!sqlite_query_numbers(journal, "SELECT schema_version, ring_id FROM state", NO_NUMBERS, INTO(known), err) ||
        !sqlite_schema_version(application, &version, err)) {
        return false;
    }
    /* Recover only the file that the journal knows, and only if its schema has changed since. */
    if (version <= known[0] || known[1] == 0 || !sqlite_recovery_is_source(objects)) {
        return true;
    }
    if (sqlite_find_table(objects, RING_TABLE) != NULL) {
        return find_missing_table(application, journal, objects, arena, recovery_sql, err);
    }
    *recovery_sql = sql_format(&application->db, arena,
                               "CREATE TABLE " RING_TABLE "(" RING_FIXED_COLUMNS_SQL ", key1, key2);\n"
                               "INSERT INTO " RING_TABLE "(id, nonce) VALUES (%l, random())",
                               known[1] + RING_ID_JUMP);
    return true;
}
