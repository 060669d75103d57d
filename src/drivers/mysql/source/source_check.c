#include "drivers/mysql/source/source_check.h"

#include "base/clock.h"
#include "db/diagnostics.h"
#include "db/script.h"
#include "db/sqlstate.h"
#include "drivers/mysql/binlog/binlog_filter.h"
#include "drivers/mysql/binlog/dump.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/grants.h"
#include "drivers/mysql/role.h"
#include "drivers/mysql/schema/describe.h"
#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/tokens.h"

static bool read_settings(struct db *db, struct arena *arena, struct result *settings, struct error *err)
{
    return db_query(db, arena, settings, err,
                    "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'binlog_row_image',"
                    " 'binlog_row_metadata', 'binlog_row_value_options', 'binlog_order_commits', 'sync_binlog',"
                    " 'log_slave_updates', 'wsrep_on', 'binlog_expire_logs_seconds')");
}

static bool check_settings(struct db *db, struct diagnostics *diagnostics, struct error *err)
{
    static const struct {
        const char *name;
        const char *value;
    } needed[] = {{"binlog_format", "ROW"},
                  {"binlog_row_image", "FULL"},
                  {"binlog_row_metadata", "FULL"},
                  {"binlog_row_value_options", ""},
                  {"binlog_order_commits", "ON"}};
    struct result settings;
    bool is_replica = false;
    if (!read_settings(db, &diagnostics->arena, &settings, err) ||
        (my_of(db)->allows_replica && !role_is_replica(db, &is_replica, err))) {
        return false;
    }
    if (is_replica && text_equal(my_variable(&settings, "log_slave_updates"), "OFF")) {
        diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM, "%s does not log what it receives as a replica", db->label);
        diagnostics_fix(
            diagnostics,
            "put log_slave_updates in the server's configuration, and restart it; or give the primary as the source");
    }
    if (text_equal(my_variable(&settings, "wsrep_on"), "ON") &&
        text_equal(my_variable(&settings, "log_slave_updates"), "OFF")) {
        diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM,
                        "%s does not log what the other nodes of its Galera cluster write", db->label);
        diagnostics_fix(diagnostics, "put log_slave_updates in the server's configuration, and restart it");
    }
    if (!text_equal(my_variable(&settings, "log_bin"), "ON")) {
        diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM, "log_bin is off at %s, so it keeps no binary log", db->label);
        diagnostics_fix(
            diagnostics,
            "put log_bin = binlog and server_id = 1 under [mysqld] in the server's configuration, and restart it");
    }
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        const char *value = my_variable(&settings, needed[i].name);
        if (value != NULL && !text_equal(value, needed[i].value)) {
            const char *wanted = needed[i].value[0] != '\0' ? needed[i].value : "''";
            diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM, "%s is %s at %s, and reading changes needs %s",
                            needed[i].name, value, db->label, wanted);
            diagnostics_fix(
                diagnostics,
                "run SET GLOBAL %s = %s; put the same in the server's configuration, and have the application "
                "connect anew",
                needed[i].name, wanted);
        }
    }
    return true;
}

bool my_require_settings(struct db *db, struct error *err)
{
    SCOPED(diagnostics_free) struct diagnostics diagnostics = {0};
    return check_settings(db, &diagnostics, err) && diagnostics_require_none(&diagnostics, err);
}

static bool is_listed(struct db *db, const char *list, struct arena *arena)
{
    bool found = false;
    for (char *rest = arena_text(arena, list); !found && rest != NULL;) {
        found = name_compare(db->name_case, strsep(&rest, ","), my_of(db)->database) == 0;
    }
    return found;
}

static void check_filters(struct db *db, const struct result *status, struct diagnostics *diagnostics)
{
    const char *only = result_text(status, 0, 2);
    const char *ignored = result_text(status, 0, 3);
    if ((only[0] != '\0' && !is_listed(db, only, &diagnostics->arena)) || is_listed(db, ignored, &diagnostics->arena)) {
        diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM,
                        "binlog_do_db or binlog_ignore_db keeps %s out of the binary log", db->label);
        diagnostics_fix(diagnostics, "take those options out of the server's configuration, and restart it");
    } else if (only[0] != '\0' || ignored[0] != '\0') {
        diagnostics_add(diagnostics, DIAGNOSTIC_WARNING,
                        "under binlog_do_db or binlog_ignore_db, TRUNCATE and DDL on %s are not logged if they are run "
                        "from another database",
                        db->label);
        diagnostics_fix(diagnostics, "take those options out of the server's configuration, and restart it");
    }
}

/* Only an attempt to read the log accounts for roles, and the different names that these privileges have had. */
static bool check_log_access(struct db *db, struct diagnostics *diagnostics, struct error *err)
{
    struct binlog_files files;
    struct result status;
    struct dump *dump = NULL;
    struct cursor event = {0};
    const char *user = NULL;
    bool ok = dump_find_end(db, &diagnostics->arena, &files, &status, err) &&
              dump_open(db, files.stem, files.end, &dump, err);
    while (ok && (ok = dump_next(dump, &event, err)) && event.at == NULL) {
        ok = dump_wait(dump, -1, SECOND, err);
    }
    dump_close(dump);
    if (ok) {
        check_filters(db, &status, diagnostics);
    }
    if (ok || err->kind != ERROR_STOP) {
        return ok;
    }
    bool is_denied = err->cause == CAUSE_NO_PRIVILEGE || sqlstate_matches(err, "28000");
    if (!grants_user(db, &diagnostics->arena, &user, err)) {
        return false;
    }
    if (is_denied) {
        diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM, "user %s lacks the privileges to read the binary log of %s",
                        user, db->label);
        diagnostics_fix(diagnostics, "run GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s;", user);
    }
    return true;
}

static bool check_retention(struct db *db, struct diagnostics *diagnostics, struct error *err)
{
    enum {
        DAY = 24 * 60 * 60
    };
    struct result settings;
    if (!read_settings(db, &diagnostics->arena, &settings, err)) {
        return false;
    }
    if (text_equal(my_variable(&settings, "log_bin"), "ON") &&
        !text_equal(my_variable(&settings, "sync_binlog"), "1")) {
        diagnostics_add(diagnostics, DIAGNOSTIC_WARNING,
                        "a power cut at %s could lose the end of its binary log: a set that had read that part "
                        "stops, and after any other crash there it is reloaded",
                        db->label);
        diagnostics_fix(diagnostics, "run SET GLOBAL sync_binlog = 1; and put the same in the server's configuration");
    }
    const char *expiry = my_variable(&settings, "binlog_expire_logs_seconds");
    long seconds = expiry != NULL ? strtol(expiry, NULL, 10) : 0;
    if (seconds > 0 && seconds < DAY) {
        diagnostics_add(diagnostics, DIAGNOSTIC_WARNING,
                        "%s purges its binary log after %s, so a set that is stopped for longer is reloaded", db->label,
                        text_of_duration(seconds * SECOND).text);
        diagnostics_fix(diagnostics, "run SET GLOBAL binlog_expire_logs_seconds = %d;", 7 * DAY);
    }
    return true;
}

static const struct reference *find_foreign_parent(const struct table *table, const struct table **seen, size_t *count)
{
    for (size_t i = 0; i < *count; i++) {
        if (text_equal(seen[i]->name, table->name)) {
            return NULL;
        }
    }
    seen[(*count)++] = table;
    for (size_t i = 0; i < table->reference_count; i++) {
        const struct reference *found = table->references[i].parent == NULL
                                            ? &table->references[i]
                                            : find_foreign_parent(table->references[i].parent, seen, count);
        if (found != NULL) {
            return found;
        }
    }
    return NULL;
}

static void check_table(const struct table *table, size_t watched_count, struct diagnostics *diagnostics)
{
    for (const struct column *column = table->columns; column < table->columns + table->column_count; column++) {
        bool is_old_time = column->scale > 0 && strstr(column->type, "mariadb-5.3") != NULL;
        if (is_old_time || my_type_of(column) == MY_UNKNOWN) {
            diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM,
                            "column %s of table %s has the type %s, which cannot be read from the binary log",
                            column->name, table->label, column->type);
            diagnostics_fix(diagnostics, "%s, or leave the table out with --exclude",
                            is_old_time ? "rebuild it with ALTER TABLE ... FORCE" : "change the type");
        }
    }
    const struct table **seen = memory_zeroed(watched_count * sizeof(const struct table *));
    const struct reference *foreign = find_foreign_parent(table, seen, &(size_t){0});
    free((void *)seen);
    if (foreign != NULL) {
        diagnostics_add(
            diagnostics, DIAGNOSTIC_PROBLEM,
            "foreign key %s can change table %s from another database, and the binary log leaves out what it does",
            foreign->name, table->label);
        diagnostics_fix(diagnostics, "make its actions RESTRICT, or leave the table out with --exclude");
    }
}

/* Writes through a MERGE table are logged under the MERGE table's name. */
static bool check_merges(struct db *db, const struct source_table *source_tables, size_t count,
                         struct diagnostics *diagnostics, struct error *err)
{
    struct result merges;
    if (!db_query(db, &diagnostics->arena, &merges, err,
                  "SELECT table_name FROM information_schema.tables WHERE table_schema = database() AND upper(engine) "
                  "= 'MRG_MYISAM'")) {
        return false;
    }
    for (size_t i = 0; i < merges.row_count; i++) {
        struct cursor shown;
        if (!my_show_table(db, result_text(&merges, i, 0), &diagnostics->arena, &shown, err)) {
            return false;
        }
        const char *parts = strstr(shown.at, " UNION=");
        for (size_t j = 0; parts != NULL && j < count; j++) {
            if (token_mentions_name(cursor_over(parts, strlen(parts)), source_tables[j].table->name)) {
                diagnostics_add(
                    diagnostics, DIAGNOSTIC_PROBLEM,
                    "table %s can be written through the MERGE table %s, which the binary log does not show",
                    source_tables[j].table->label, result_text(&merges, i, 0));
                diagnostics_fix(diagnostics, "drop the MERGE table, or leave the table out with --exclude");
            }
        }
    }
    return true;
}

bool my_check_source(struct db *db, const struct source_table *source_tables, size_t count,
                     struct diagnostics *diagnostics, struct error *err)
{
    struct binlog_filter filter;
    bool needs_locks = !my_of(db)->is_mariadb;
    binlog_filter_init(&filter, source_tables, count, my_of(db)->database, db->name_case);
    for (size_t i = 0; i < count; i++) {
        check_table(source_tables[i].table, filter.count, diagnostics);
        needs_locks |= source_tables[i].table->untransactional;
    }
    binlog_filter_free(&filter);
    return role_check(db, true, diagnostics, err) && check_settings(db, diagnostics, err) &&
           check_log_access(db, diagnostics, err) && check_retention(db, diagnostics, err) &&
           check_merges(db, source_tables, count, diagnostics, err) &&
           grants_check(db,
                        needs_locks ? "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, LOCK TABLES"
                                    : "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP",
                        diagnostics, err);
}

bool my_require_columns(struct db *db, const struct source_table *source_tables, size_t count, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char **queries = ARENA_NEW(&arena, const char *, count);
    struct result *names = ARENA_NEW(&arena, struct result, count);
    for (size_t i = 0; i < count; i++) {
        if (source_tables[i].table->id != 0) {
            queries[i] = sql_format(db, &arena,
                                    "SELECT column_name FROM information_schema.columns"
                                    " WHERE table_schema = database() AND table_name = %S ORDER BY ordinal_position",
                                    source_tables[i].table->name);
        }
    }
    bool ok = script_query(db, queries, count, &arena, names, err);
    for (size_t i = 0; ok && i < count; i++) {
        const struct table *table = source_tables[i].table;
        bool same = names[i].row_count == table_present_count(table);
        for (size_t j = 0; same && j < names[i].row_count; j++) {
            same = text_equal(result_text(&names[i], j, 0), table->columns[j].name);
        }
        ok = same || table->id == 0 ||
             error_set(err, ERROR_RESTART, "the columns of table %s have changed", table->label);
    }
    return ok;
}
