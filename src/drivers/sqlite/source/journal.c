#include "drivers/sqlite/source/journal.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "db/migration.h"
#include "drivers/sqlite/files.h"
#include "drivers/sqlite/lock.h"
#include "drivers/sqlite/statement.h"

#define LONGEST_DELAY (MINUTE * 60 * 24 * 7)
#define MOST_BYTES_BEHIND (INT64_C(1) << 30)

/* When the application's file was found to have gone back in time, and the ring's last row before that. */
#define REWIND_SQL "CREATE TABLE rewind(noticed_at INTEGER, ring_id INTEGER, ring_nonce INTEGER)"

/* SQL that restores a dropped table; see recovery.h. `log` is empty for the watches, and names an identity's log. */
#define BACKUP_SQL "CREATE TABLE backup(name TEXT, log TEXT, script TEXT, UNIQUE (name, log))"

/* See layout/layout.h. */
#define LAYOUT_SQL                                                                                                     \
    "CREATE TABLE layout(serial INTEGER PRIMARY KEY, table_id INTEGER, name TEXT, columns BLOB);"                      \
    "CREATE INDEX layout_name ON layout(name); CREATE INDEX layout_table ON layout(table_id);"                         \
    "CREATE INDEX shadowed_layout ON shadowed(layout)"

/* entry.total counts the bytes of all entries up to that one. log.acknowledged is NULL once the log is cut off. */
static const char tables_sql[] =
    "CREATE TABLE state(generation, ring_id, ring_nonce, inode, schema_version, schema_hash, newest_object,"
    " compared_at, last_claim);"
    "INSERT INTO state DEFAULT VALUES;" BACKUP_SQL ";"
    "CREATE TABLE shadowed(id INTEGER PRIMARY KEY, name TEXT, signature INTEGER, by_rowid INTEGER,"
    " unique_signature INTEGER, layout INTEGER, column_trigger TEXT, column_trigger_sql TEXT);" LAYOUT_SQL ";"
    "CREATE TABLE entry(number INTEGER PRIMARY KEY, nonce INTEGER, weight INTEGER, total INTEGER, origin INTEGER);"
    "CREATE TABLE claim(origin INTEGER, nonce INTEGER, ring_id INTEGER, ring_nonce INTEGER);"
    "CREATE TABLE claimed(table_id INTEGER, signature INTEGER, key, row BLOB, hashes BLOB);"
    "CREATE TABLE part(id INTEGER PRIMARY KEY, entry INTEGER, place INTEGER, table_id INTEGER, signature INTEGER,"
    " changes BLOB);"
    "CREATE INDEX part_order ON part(entry, place, table_id, signature);"
    "CREATE TABLE log(name TEXT PRIMARY KEY, started INTEGER, acknowledged INTEGER) WITHOUT ROWID;" REWIND_SQL;

static bool read_version(struct db *db, int64_t *version, struct error *err)
{
    return db_number(db, version, err, "PRAGMA main.user_version");
}

static void plan_version(struct db *db, int64_t version, struct plan *plan)
{
    plan_sql(plan, db, "PRAGMA main.user_version = %l", version);
}

/* The next change scan gives the shadows their hashes and layouts. */
static bool plan_format_2(struct db *db, struct plan *plan, struct error *err)
{
    (void)err;
    plan_sql(plan, db, "ALTER TABLE shadowed ADD COLUMN unique_signature INTEGER");
    plan_sql(plan, db, "ALTER TABLE shadowed ADD COLUMN layout INTEGER");
    plan_sql(plan, db, "ALTER TABLE shadowed ADD COLUMN column_trigger TEXT");
    plan_sql(plan, db, "ALTER TABLE shadowed ADD COLUMN column_trigger_sql TEXT");
    plan_sql(plan, db, LAYOUT_SQL);
    plan_sql(plan, db, "ALTER TABLE claimed ADD COLUMN hashes BLOB");
    plan_sql(plan, db, BACKUP_SQL);
    plan_add(plan, STEP_JOINT, db, REWIND_SQL);
    return true;
}

/* The journal's format version also covers the shadows, and the encoding of rows and changes. */
static migration_step *const migrations[] = {plan_format_2, NULL};
static const struct format journal_format = {"a journal", migrations, read_version, plan_version};

static bool create_tables(struct db *db, struct error *err)
{
    int64_t version = 0;
    return db_begin(db, DB_WRITE, err) &&
           db_end(db,
                  read_version(db, &version, err) &&
                      (version != 0 || db_run(db, err, "%R; PRAGMA user_version = %l", tables_sql,
                                              migration_latest_version(&journal_format))),
                  err);
}

bool sqlite_journal_open(const struct db *db, bool create, struct sqlite_db **journal, struct error *err)
{
    struct sqlite_db *opened = NULL;
    int64_t version = 0;
    bool ok = sqlite_connect(db, JOURNAL_SUFFIX, &opened, err) && read_version(&opened->db, &version, err);
    if (ok && version == 0) {
        ok = create ? create_tables(&opened->db, err) : error_set(err, ERROR_GAP, "%s is missing", opened->path);
    }
    if (!ok || !migration_require(&journal_format, &opened->db, err)) {
        sqlite_disconnect(opened);
        return false;
    }
    *journal = opened;
    return true;
}

struct position sqlite_position_of(const struct journal_entry *entry, uint32_t epoch)
{
    struct position position = {.sequence = sequence_at(epoch, (uint64_t)entry->number)};
    (void)snprintf(position.token, sizeof position.token, "%016" PRIx64, (uint64_t)entry->nonce);
    return position;
}

bool sqlite_journal_last_number(struct sqlite_db *journal, int64_t *number, struct error *err)
{
    return sqlite_query_numbers(journal, "SELECT max(number) FROM entry", NO_NUMBERS, INTO_ONE(number), err);
}

bool sqlite_journal_next_entry(struct sqlite_db *journal, struct journal_entry *entry, struct error *err)
{
    int64_t last = 0;
    if (!sqlite_journal_last_number(journal, &last, err)) {
        return false;
    }
    int64_t now = clock_utc();
    *entry = (struct journal_entry){.number = now > last ? now : last + 1};
    sqlite3_randomness(sizeof entry->nonce, &entry->nonce);
    return true;
}

bool sqlite_journal_append(struct sqlite_db *journal, const struct journal_entry *entry, struct error *err)
{
    return sqlite_query_numbers(journal,
                                "INSERT INTO entry VALUES (?, ?, ?, "
                                "? + coalesce((SELECT total FROM entry ORDER BY number DESC LIMIT 1), 0), ?)",
                                NUMBERS(entry->number, entry->nonce, entry->weight, entry->bytes, entry->origin),
                                NO_NUMBERS, err);
}

/* A log's last acknowledged entry is kept without its parts, so that the log's position can be recognised. */
static bool trim(struct sqlite_db *journal, struct error *err)
{
    int64_t oldest = 0;
    return sqlite_query_numbers(journal, "SELECT coalesce(min(acknowledged), (SELECT max(number) FROM entry)) FROM log",
                                NO_NUMBERS, INTO_ONE(&oldest), err) &&
           sqlite_query_numbers(journal, "DELETE FROM part WHERE entry <= ?", NUMBERS(oldest), NO_NUMBERS, err) &&
           sqlite_query_numbers(journal, "DELETE FROM entry WHERE number < ?", NUMBERS(oldest), NO_NUMBERS, err);
}

bool sqlite_journal_start_log(struct sqlite_db *journal, const char *log, int64_t number, struct error *err)
{
    return db_run(&journal->db, err, "REPLACE INTO log VALUES (%S, %l, %l)", log, number, number) && trim(journal, err);
}

bool sqlite_journal_require_log(struct sqlite_db *journal, const char *log, int64_t number, struct error *err)
{
    sqlite3_stmt *select = NULL;
    bool found = false;
    if (!sqlite_cached(journal, "SELECT started, acknowledged IS NULL FROM log WHERE name = ?", &select, err)) {
        return false;
    }
    sqlite3_bind_text(select, 1, log, -1, SQLITE_STATIC);
    if (!sqlite_step(journal, select, &found, err)) {
        return false;
    }
    const char *problem = !found                                     ? "was dropped, or never started"
                          : sqlite3_column_int64(select, 0) > number ? "was started afresh"
                          : sqlite3_column_int(select, 1) != 0 ? "fell more than 7 days or 1 GB behind, and was cut off"
                                                               : NULL;
    sqlite3_reset(select);
    return problem == NULL || error_set(err, ERROR_GAP, "the log %s in %s %s", log, journal->path, problem);
}

bool sqlite_journal_resume_log(struct sqlite_db *journal, const char *log, const struct position *from,
                               struct journal_entry *entry, struct error *err)
{
    int64_t number = (int64_t)from->sequence.low;
    int64_t found[2];
    if (!sqlite_journal_require_log(journal, log, number, err) ||
        !sqlite_query_numbers(journal, "SELECT 1, nonce FROM entry WHERE number = ?", NUMBERS(number), INTO(found),
                              err)) {
        return false;
    }
    *entry = (struct journal_entry){.number = number, .nonce = found[1]};
    if (found[0] == 0 || (from->token[0] != '\0' && !text_equal(from->token, sqlite_position_of(entry, 0).token))) {
        return error_set(err, ERROR_GAP, "%s no longer holds the changes that follow position %s", journal->path,
                         sequence_text(from->sequence).text);
    }
    return db_run(&journal->db, err, "UPDATE log SET acknowledged = %l WHERE name = %S AND acknowledged > %l", number,
                  log, number);
}

/* The newest entry does not count, so that one large transaction cuts no log off. */
static bool is_far_behind(struct sqlite_db *journal, int64_t acknowledged, bool *behind, struct error *err)
{
    int64_t found[2];
    bool ok = sqlite_query_numbers(journal,
                                   "SELECT (SELECT total FROM entry ORDER BY number DESC LIMIT 1 OFFSET 1) - total, "
                                   "(SELECT min(entry) FROM part WHERE entry > ?1) FROM entry WHERE number = ?1",
                                   NUMBERS(acknowledged), INTO(found), err);
    *behind = ok && (found[0] > MOST_BYTES_BEHIND || (found[0] > 0 && found[1] < clock_utc() - LONGEST_DELAY));
    return ok;
}

static bool cut_off_if_due(struct sqlite_db *journal, const char *log, int64_t acknowledged, struct error *err)
{
    bool behind = false;
    bool active = false;
    if (!is_far_behind(journal, acknowledged, &behind, err) ||
        (behind && !sqlite_log_is_active(journal, log, &active, err))) {
        return false;
    }
    if (!behind || active) {
        return true;
    }
    log_warning("the log %s of %s is too far behind and was cut off: its tables will be loaded afresh", log,
                journal->db.label);
    return db_run(&journal->db, err, "UPDATE log SET acknowledged = NULL WHERE name = %S", log);
}

bool sqlite_journal_acknowledge(struct sqlite_db *journal, const char *log, int64_t number, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result others = {0};
    bool ok = db_query(&journal->db, &arena, &others, err,
                       "UPDATE log SET acknowledged = %l WHERE name = %S AND acknowledged < %l;"
                       "SELECT name, acknowledged FROM log WHERE name <> %S AND acknowledged IS NOT NULL",
                       number, log, number, log);
    for (size_t i = 0; ok && i < others.row_count; i++) {
        ok = cut_off_if_due(journal, result_text(&others, i, 0), result_integer(&others, i, 1), err);
    }
    return ok && trim(journal, err);
}

bool sqlite_journal_retained_bytes(struct sqlite_db *journal, const char *log, int64_t *bytes, struct error *err)
{
    return db_number(&journal->db, bytes, err,
                     "SELECT (SELECT total FROM entry ORDER BY number DESC LIMIT 1) - total "
                     "FROM log JOIN entry ON number = acknowledged WHERE name = %S",
                     log);
}
