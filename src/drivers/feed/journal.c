#include "drivers/feed/journal.h"
#include "db/migration.h"

#define SELECT_ENTRIES                                                                                                 \
    "SELECT number, start, length, step.line, digest, time, name "                                                     \
    "FROM spillway_feed_order step CROSS JOIN spillway_feed_log log ON log.id = step.log "

enum {
    ENTRIES_AT_ONCE = 256
};

static const char journal_sql[] = {
#include "drivers/feed/sql/journal.sql.inc"
};

static bool read_version(struct db *store, int64_t *version, struct error *err)
{
    bool exists = false;
    *version = 0;
    return feed_journal_exists(store, &exists, err) &&
           (!exists || db_number(store, version, err, "SELECT version FROM spillway_feed_format"));
}

static void plan_version(struct db *store, int64_t version, struct plan *plan)
{
    plan_sql(plan, store, "UPDATE spillway_feed_format SET version = %l", version);
}

/* A reader of format 1 would not notice units that were trimmed. */
static bool plan_format_2(struct db *store, struct plan *plan, struct error *err)
{
    (void)err;
    plan_sql(plan, store, "ALTER TABLE spillway_feed_reader ADD COLUMN applied INTEGER NOT NULL DEFAULT 0");
    return true;
}

static migration_step *const migrations[] = {plan_format_2, NULL};
static const struct format journal_format = {"a feed's journal", migrations, read_version, plan_version};

bool feed_journal_require_format(struct db *store, struct error *err)
{
    return migration_require(&journal_format, store, err);
}

void feed_journal_create(struct sql *sql)
{
    sql_add_template(sql, journal_sql, migration_latest_version(&journal_format));
    sql_add(sql, ";");
}

void feed_journal_store_progress(struct sql *sql, const struct feed_progress *progress)
{
    sql_add(sql, "REPLACE INTO spillway_feed_log VALUES (%l, %S, %l, %l, %l, %l, %l, %l, %l);", progress->id,
            progress->name, progress->bytes, progress->line, progress->latest, progress->merged, progress->abend_line,
            progress->checksum, progress->stamp);
}

void feed_journal_hold(struct sql *sql, int64_t log, const char *unit, const struct feed_extent *extent)
{
    sql_add(sql, "INSERT INTO spillway_feed_held VALUES (%l, %S, %l, %l, %l, %l);", log, unit, extent->start,
            extent->length, extent->line, extent->digest);
}

void feed_journal_drop(struct sql *sql, int64_t log, const char *unit)
{
    sql_add(sql, "DELETE FROM spillway_feed_held WHERE log = %l", log);
    if (unit != NULL) {
        sql_add(sql, " AND unit = %S", unit);
    }
    sql_add(sql, ";");
}

static void add_end(struct sql *sql, int64_t log, const struct feed_unit *unit, const struct feed_extent *record,
                    const char *ending)
{
    sql_add(sql, "INSERT INTO spillway_feed_order VALUES (%l, %l, 0, %l, %l, %l, %l, %S);", unit->number, record->start,
            record->line, unit->chain, log, unit->time, ending);
}

void feed_journal_commit(struct sql *sql, int64_t log, const char *name, const struct feed_unit *unit,
                         const struct feed_extent *record)
{
    sql_add(sql,
            "INSERT INTO spillway_feed_order SELECT %l, start, length, line, digest, log, %l, NULL"
            " FROM spillway_feed_held WHERE log = %l AND unit = %S;",
            unit->number, unit->time, log, name);
    feed_journal_drop(sql, log, name);
    add_end(sql, log, unit, record, "commit");
}

void feed_journal_abend(struct sql *sql, int64_t log, const struct feed_unit *unit, const struct feed_extent *record)
{
    feed_journal_drop(sql, log, NULL);
    add_end(sql, log, unit, record, "abend");
}

void feed_journal_back_out(struct sql *sql, int64_t log)
{
    sql_add(sql, "UPDATE spillway_feed_order SET ending = 'backout' WHERE ending = 'abend' AND log = %l;", log);
}

void feed_journal_store_applied(struct sql *sql, const char *reader, int64_t number)
{
    sql_add(sql, "UPDATE spillway_feed_reader SET applied = %l WHERE name = %S;", number, reader);
}

/* The unit at a reader's position stays, since it proves that the order continues. So the last unit stays too. */
void feed_journal_trim(struct sql *sql, const char *log)
{
    sql_add(sql,
            "DELETE FROM spillway_feed_order WHERE number < (SELECT min(applied) FROM spillway_feed_reader)"
            " AND log = (SELECT id FROM spillway_feed_log WHERE name = %S);",
            log);
}

bool feed_journal_exists(struct db *store, bool *exists, struct error *err)
{
    return db_flag(store, exists, err, "SELECT 1 FROM sqlite_schema WHERE name = 'spillway_feed_order'");
}

bool feed_journal_read_progress(struct db *store, struct arena *arena, struct feed_progress **stored, size_t *count,
                                struct error *err)
{
    struct result rows;
    if (!db_query(store, arena, &rows, err,
                  "SELECT id, name, bytes, line, latest, merged, abend_line, seal, stamp FROM spillway_feed_log"
                  " ORDER BY id")) {
        return false;
    }
    *count = rows.row_count;
    *stored = ARENA_NEW(arena, struct feed_progress, *count);
    for (size_t i = 0; i < *count; i++) {
        (*stored)[i] = (struct feed_progress){
            result_integer(&rows, i, 0), result_text(&rows, i, 1),    result_integer(&rows, i, 2),
            result_integer(&rows, i, 3), result_integer(&rows, i, 4), result_integer(&rows, i, 5),
            result_integer(&rows, i, 6), result_integer(&rows, i, 7), result_integer(&rows, i, 8)};
    }
    return true;
}

/* In the row for a unit's end, the digest column holds the unit's chain. */
static struct feed_entry entry_in(const struct result *rows, size_t row)
{
    if (row >= rows->row_count) {
        return (struct feed_entry){0};
    }
    const struct feed_extent extent = {result_integer(rows, row, 1), result_integer(rows, row, 2),
                                       result_integer(rows, row, 3), result_integer(rows, row, 4)};
    return (struct feed_entry){
        {result_integer(rows, row, 0), extent.digest, result_integer(rows, row, 5)}, result_text(rows, row, 6), extent};
}

bool feed_journal_unit(struct db *store, int64_t number, struct feed_unit *unit, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result rows = {0};
    bool ok = db_query(store, &arena, &rows, err,
                       SELECT_ENTRIES "WHERE number <= %l ORDER BY number DESC, start DESC LIMIT 1", number);
    *unit = ok ? entry_in(&rows, 0).unit : (struct feed_unit){0};
    return ok;
}

bool feed_journal_entries(struct db *store, int64_t number, int64_t start, struct arena *arena,
                          struct feed_entry **entries, size_t *count, struct error *err)
{
    struct result rows;
    if (!db_query(store, arena, &rows, err,
                  SELECT_ENTRIES "WHERE (number, start) > (%l, %l) ORDER BY number, start LIMIT %d", number, start,
                  ENTRIES_AT_ONCE)) {
        return false;
    }
    *count = rows.row_count;
    *entries = ARENA_NEW(arena, struct feed_entry, *count);
    for (size_t i = 0; i < *count; i++) {
        (*entries)[i] = entry_in(&rows, i);
    }
    return true;
}

bool feed_journal_next_abend(struct db *store, int64_t number, struct arena *arena, struct feed_entry *abend,
                             struct error *err)
{
    struct result rows = {0};
    bool ok = db_query(store, arena, &rows, err,
                       SELECT_ENTRIES "WHERE ending = 'abend' AND number > %l ORDER BY number LIMIT 1", number);
    *abend = ok ? entry_in(&rows, 0) : (struct feed_entry){0};
    return ok;
}

bool feed_journal_count_open(struct db *store, int64_t *units, struct error *err)
{
    return db_number(store, units, err, "SELECT count(*) FROM (SELECT DISTINCT log, unit FROM spillway_feed_held)");
}

bool feed_journal_readers(struct db *store, struct arena *arena, struct result *names, struct error *err)
{
    bool exists = false;
    *names = (struct result){0};
    return feed_journal_exists(store, &exists, err) &&
           (!exists || db_query(store, arena, names, err, "SELECT name FROM spillway_feed_reader ORDER BY 1"));
}

void feed_journal_plan_reader(struct db *db, const char *name, bool is_wanted, struct plan *plan)
{
    struct sql sql = {.db = db};
    if (is_wanted) {
        feed_journal_create(&sql);
        sql_add(&sql, "\nREPLACE INTO spillway_feed_reader (name) VALUES (%S)", name);
    } else {
        sql_add(&sql, "DELETE FROM spillway_feed_reader WHERE name = %S", name);
    }
    plan_take(plan, STEP_JOINT, db, &sql);
}
