#include "drivers/sqlite/source/target_triggers.h"

#include "drivers/sqlite/schema/unparsed.h"
#include "drivers/sqlite/source/triggers.h"
#include "drivers/sqlite/statement.h"

static bool drop_copies(struct db *db, struct arena *arena, struct error *err)
{
    struct result names = {0};
    bool ok = db_query(db, arena, &names, err, "SELECT name FROM temp.sqlite_schema WHERE type = 'trigger'");
    for (size_t i = 0; ok && i < names.row_count; i++) {
        ok = db_run(db, err, "DROP TRIGGER IF EXISTS temp.%N", result_text(&names, i, 0));
    }
    return ok;
}

/* A copy whose table was dropped cannot be dropped itself, so names are never used twice. */
static bool create_copy(struct db *db, const struct object *trigger, struct arena *arena, struct error *err)
{
    struct tokens tokens = sqlite_tokenize(trigger->sql, arena);
    const size_t after_name = 3;
    return tokens.count <= after_name ||
           db_run(db, err, "CREATE TEMP TRIGGER %N %R", arena_format(arena, "spillway_copy_%s", text_random(16).text),
                  tokens.items[after_name].start);
}

static bool refresh_copies(struct sqlite_db *connection, struct arena *arena, struct error *err)
{
    struct objects objects = {0};
    if (!sqlite_read_objects(connection, NULL, arena, &objects, err) ||
        !sqlite_require_parsed(connection, objects, err)) {
        return false;
    }
    objects.count = connection->fires_triggers ? 0 : objects.count;
    uint64_t hash = 0;
    for (size_t i = 0; i < objects.count; i++) {
        const struct object *object = &objects.items[i];
        hash = sqlite_is_our_trigger(object) ? text_hash(object->sql, hash) : hash;
    }
    if (connection->copies.current && hash == connection->copies.hash) {
        return true;
    }
    connection->copies.hash = hash;
    bool ok = drop_copies(&connection->db, arena, err);
    for (size_t i = 0; ok && i < objects.count; i++) {
        ok = !sqlite_is_our_trigger(&objects.items[i]) || sqlite_is_column_trigger(&objects.items[i]) ||
             !sqlite_is_parsed(connection, &objects.items[i]) ||
             create_copy(&connection->db, &objects.items[i], arena, err);
    }
    return ok;
}

bool sqlite_target_triggers_refresh(struct sqlite_db *connection, struct error *err)
{
    if (!connection->is_target || connection->missing) {
        return true;
    }
    struct trigger_copies *copies = &connection->copies;
    int64_t version = 0;
    if (!sqlite_schema_version(connection, &version, err)) {
        return false;
    }
    if (copies->current && version == copies->schema_version) {
        return true;
    }
    SCOPED(arena_free) struct arena arena = {0};
    copies->current = refresh_copies(connection, &arena, err);
    copies->schema_version = version;
    return copies->current;
}
