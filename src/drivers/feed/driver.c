/* The feed driver. It describes the feed's segments itself, and passes all SQL and locks on to the store. */
#include "drivers/feed/feed.h"

#include <errno.h>
#include <limits.h>

#include "drivers/feed/description.h"
#include "drivers/feed/folder.h"
#include "drivers/feed/journal.h"
#include "drivers/feed/source.h"

#define PREFIX "feed:"
#define STORE_ENDING "-spillway.db"

static struct db *store_of(struct db *db)
{
    return feed_of(db)->store;
}

static const char *file_stem(const struct db *db, struct arena *arena)
{
    return arena_format(arena, "%s/feed", db->label + strlen(PREFIX));
}

static bool parse_url(const char *url, struct arena *arena, const char **label, struct error *err)
{
    const char *folder = url + strlen(PREFIX);
    char real[PATH_MAX];
    folder += text_starts_with(folder, "//") ? 2 : 0;
    if (folder[0] == '\0') {
        error_set(err, ERROR_USAGE, "\"%s\" names no folder", url);
        return error_hint(err, "write feed:FOLDER, such as feed:/var/spool/orders");
    }
    /* open_feed reports a folder that does not exist. */
    *label = arena_format(arena, PREFIX "%s", realpath(folder, real) != NULL ? real : folder);
    return true;
}

static bool open_feed(struct db *db, enum db_access access, struct error *err)
{
    struct feed_db *feed = feed_of(db);
    (void)access;
    feed->folder = db->label + strlen(PREFIX);
    if (feed_folder_stamp(feed->folder, FEED_DESCRIPTION) == 0) {
        error_set(err, ERROR_STOP, "cannot find %s/" FEED_DESCRIPTION ": %s", feed->folder, strerror(errno));
        return error_hint(
            err, "give the folder that holds a feed's description and logs; docs/guides/feeds.md has the format");
    }
    if (!db_open(arena_format(&db->arena, "%s" STORE_ENDING, file_stem(db, &db->arena)), db->control_schema, db->part,
                 DB_DEFERRED, &feed->store, err) ||
        (db->part == DB_DATA && !feed_journal_require_format(feed->store, err))) {
        return false;
    }
    db->location = feed->store->location;
    db->fingerprint = arena_format(&db->arena, "%d %s", (int)db->part, db->label);
    return true;
}

static void close_feed(struct db *db)
{
    db_close(store_of(db));
}

static bool describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err)
{
    struct feed_description description = {0};
    struct schema own;
    if ((db->part == DB_DATA && !feed_description_read(feed_of(db)->folder, arena, &description, err)) ||
        !db_describe(store_of(db), arena, &own, err)) {
        return false;
    }
    schema->count = description.count + own.count;
    schema->tables = ARENA_NEW(arena, struct table, schema->count);
    for (size_t i = 0; i < description.count; i++) {
        struct table *table = &schema->tables[i];
        *table = description.tables[i];
        for (size_t j = 0; j < table->reference_count; j++) {
            table->references[j].parent = schema->tables + (table->references[j].parent - description.tables);
        }
    }
    for (size_t i = 0; i < own.count; i++) {
        own.tables[i].kind = db->part == DB_DATA ? TABLE_INTERNAL : own.tables[i].kind;
        schema->tables[description.count + i] = own.tables[i];
    }
    return true;
}

static bool describe_results(struct db *db, const char *const *expressions, size_t count, const char *from,
                             struct arena *arena, struct column *columns, struct error *err)
{
    return db->part == DB_DATA ? feed_fail_without_rows(err)
                               : store_of(db)->driver->introspection->describe_results(store_of(db), expressions, count,
                                                                                       from, arena, columns, err);
}

static bool scan(struct db *db, const char *select, const struct column *columns, size_t count, enum encoding encoding,
                 struct row_sink *sink, struct error *err)
{
    return db->part == DB_DATA
               ? feed_fail_without_rows(err)
               : store_of(db)->driver->sql->scan(store_of(db), select, columns, count, encoding, sink, err);
}

/* The store plans no deletions while another Capture schema uses it. If it plans any, its own file goes too. */
static bool plan_cleanup(struct db *db, const char *const *control_tables, struct plan *plan, struct error *err)
{
    static const char *const endings[] = {"", "-wal", "-shm"};
    SCOPED(plan_free) struct plan deletions = {0};
    bool ok = store_of(db)->driver->storage->plan_cleanup(store_of(db), control_tables, &deletions, err);
    size_t count = deletions.count + (db->part == DB_DATA && deletions.count > 0 ? COUNT_OF(endings) : 0);
    for (size_t i = 0; ok && i < count; i++) {
        const char *ending = i < deletions.count ? deletions.steps[i].text : endings[i - deletions.count];
        plan_add(plan, STEP_DELETE_FILE, db, arena_format(&plan->arena, STORE_ENDING "%s", ending));
    }
    return ok;
}

static bool execute(struct db *db, const char *sql, struct arena *arena, struct result *result, struct error *err)
{
    return store_of(db)->driver->sql->execute(store_of(db), sql, arena, result, err);
}

static bool begin(struct db *db, enum db_transaction kind, struct error *err)
{
    return db_begin(store_of(db), kind, err);
}

static bool commit(struct db *db, const char *last_sql, struct error *err)
{
    return store_of(db)->driver->sql->commit(store_of(db), last_sql, err);
}

static void rollback(struct db *db)
{
    store_of(db)->driver->sql->rollback(store_of(db));
}

static bool try_lock(struct db *db, const char *name, bool *taken, struct error *err)
{
    return store_of(db)->driver->locks->try_lock(store_of(db), name, taken, err);
}

static bool is_locked(struct db *db, const char *name, bool *locked, struct error *err)
{
    return store_of(db)->driver->locks->is_locked(store_of(db), name, locked, err);
}

static bool await_commit(struct db *db, int wakeup, int64_t timeout, struct error *err)
{
    return store_of(db)->driver->locks->await_commit(store_of(db), wakeup, timeout, err);
}

static bool has_control_table(struct db *db, const char *name, bool *found, struct error *err)
{
    return store_of(db)->driver->introspection->has_control_table(store_of(db), name, found, err);
}

static bool open_loader(struct db *db, const struct mapping *mapping, struct loader **loader, struct error *err)
{
    return store_of(db)->driver->sql->open_loader(store_of(db), mapping, loader, err);
}

static bool prune(struct db *db, const char *control_table, const char *condition, struct error *err)
{
    return store_of(db)->driver->storage->prune(store_of(db), control_table, condition, err);
}

static const struct sql_driver sql_role = {
    .execute = execute,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .scan = scan,
    .open_loader = open_loader,
};

static const struct lock_driver locks_role = {
    .try_lock = try_lock,
    .is_locked = is_locked,
    .await_commit = await_commit,
    .notify_sql = "",
};

static const struct introspection_driver introspection_role = {
    .describe = describe,
    .describe_results = describe_results,
    .has_control_table = has_control_table,
};

static struct storage_driver storage_role = {
    .prune = prune,
    .plan_cleanup = plan_cleanup,
};

struct driver feed_driver = {
    .name = "feed",
    .prefixes = (const char *const[]){PREFIX, NULL},
    .url_form = PREFIX "FOLDER",
    .connection_size = sizeof(struct feed_db),
    .parse_url = parse_url,
    .open = open_feed,
    .close = close_feed,
    .file_stem = file_stem,
    .sql = &sql_role,
    .locks = &locks_role,
    .introspection = &introspection_role,
    .storage = &storage_role,
    .source = &feed_source,
};

void feed_set_store_driver(const struct driver *store)
{
    feed_driver.dialect = store->dialect;
    storage_role.add_staged = store->storage->add_staged;
}
