/* What the SQLite driver's tests share. Each test runs in a new, empty folder. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/task.h"
#include "db/diagnostics.h"
#include "db/plan.h"
#include "drivers/sqlite/sqlite.h"

static struct error err;
static struct arena arena;
static struct db *connections[16];
static size_t connection_count;

/* abort() tells static analysis that cmocka does not return. */
#define MUST(call) ((call) ? (void)0 : (print_error("%s\n", err.message), _fail(__FILE__, __LINE__), abort()))
#define REFUSED(call, expected_kind, words)                                                                            \
    MUST(!(call) && err.kind == (expected_kind) && strstr(err.message, (words)) != NULL)
#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

static inline int enter_folder(void **state)
{
    static const struct driver *const drivers[] = {&sqlite_driver};
    db_register_drivers(drivers, COUNT_OF(drivers));
    const char *parent = getenv("TMPDIR");
    *state = mkdtemp(arena_format(&arena, "%s/spillway-test-XXXXXX", parent != NULL ? parent : "/tmp"));
    return *state != NULL ? chdir(*state) : -1;
}

static inline void close_connections(void)
{
    while (connection_count > 0) {
        db_close(connections[--connection_count]);
    }
}

static inline int leave_folder(void **state)
{
    close_connections();
    DIR *folder = opendir(".");
    MUST(folder != NULL);
    for (struct dirent *file = readdir(folder); file != NULL; file = readdir(folder)) {
        unlink(file->d_name);
    }
    closedir(folder);
    int result = chdir("/") + rmdir(*state);
    arena_free(&arena);
    return result;
}

static inline bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static inline struct db *connect_to(const char *url, enum db_part part, enum db_access access)
{
    MUST(db_open(url, DEFAULT_CONTROL_SCHEMA, part, access, &connections[connection_count], &err));
    return connections[connection_count++];
}

/* A connection that knows nothing of the driver. */
static inline sqlite3 *open_application(const char *path)
{
    sqlite3 *handle = NULL;
    assert_int_equal(sqlite3_open(path, &handle), SQLITE_OK);
    sqlite3_busy_timeout(handle, 20000);
    sqlite3_exec(handle, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    return handle;
}

static inline void run_on(sqlite3 *handle, const char *script)
{
    MUST(sqlite3_exec(handle, script, NULL, NULL, NULL) == SQLITE_OK ||
         error_set(&err, ERROR_STOP, "%s: %s", sqlite3_errmsg(handle), script));
}

static inline void application(const char *path, const char *script)
{
    sqlite3 *handle = open_application(path);
    run_on(handle, script);
    sqlite3_close(handle);
}

static inline void describe_row(const struct value *row, size_t width, struct buffer *out)
{
    for (size_t i = 0; i < width; i++) {
        buffer_add_text(out, i > 0 ? "," : "(");
        value_describe(&row[i], out);
        buffer_add_text(out, row[i].tag == VALUE_REAL ? "r" : "");
    }
    buffer_add_text(out, ")");
}

static inline const char *rows_of(struct db *db, const char *select)
{
    struct result result;
    MUST(db_query(db, &arena, &result, &err, "%R", select));
    struct buffer text = {0};
    for (size_t i = 0; i < result.row_count; i++) {
        describe_row(result_value(&result, i, 0), result.column_count, &text);
    }
    return buffer_finish(&text, &arena);
}

static inline const struct table *table_of(struct db *db, const char *name)
{
    struct schema schema;
    MUST(db_describe(db, &arena, &schema, &err));
    const struct table *table = schema_find(&schema, "main", name);
    MUST(table != NULL);
    return table;
}

static inline void run_plan(struct plan *plan)
{
    MUST(plan_run(plan, &err));
    plan_free(plan);
}

/* Watches the tables and starts the log. */
static inline struct position start_log(struct db *db, const char *log, const struct source_table *source_tables,
                                        size_t count)
{
    struct plan plan = {0};
    struct position position;
    MUST(sqlite_driver.source->plan_watch(db, log, source_tables, count, &plan, &err));
    run_plan(&plan);
    MUST(sqlite_driver.source->start_log(db, log, 1, &position, &err));
    return position;
}

static inline struct reader *open_log(struct db *db, const char *log, const struct source_table *source_tables,
                                      size_t count, struct position from)
{
    struct reader *reader = NULL;
    const struct log_request request = {
        .name = log, .source_tables = source_tables, .source_table_count = count, .from = from};
    MUST(sqlite_driver.source->open_log(db, &request, &reader, &err));
    return reader;
}
