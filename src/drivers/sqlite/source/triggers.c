#include "drivers/sqlite/source/triggers.h"

#include <inttypes.h>

#include "drivers/sqlite/schema/unique_keys.h"

/* A trigger is named PREFIX, a role without underscores, an underscore, and its table. */
#define PREFIX "spillway_"
#define INSERT_PREFIX PREFIX "insert_"
#define COLUMNS_PREFIX PREFIX "columns_"

#define UPDATED_FLAG (INT64_C(1) << 48)

enum {
    TABLE_ID_BITS = 46 /* SQLite stores that in six bytes */
};

struct builder {
    struct db *db;
    const struct table_info *info;
    struct arena *arena;
    const char *alias;
    int64_t table_id;
    const char *insert; /* the start of a statement that adds to the ring */
    struct triggers triggers;
};

int64_t sqlite_table_id(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (; *name != '\0'; name++) {
        hash = (hash ^ (uint64_t)(*name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : (unsigned char)*name)) *
               0x100000001b3;
    }
    return (int64_t)((hash ^ hash >> TABLE_ID_BITS) & ((UINT64_C(1) << TABLE_ID_BITS) - 1)) + 1;
}

static int64_t stored_id(int64_t table_id, enum ring_event event)
{
    return event == EVENT_UNIQUE_SET ? -table_id : event == EVENT_UPDATED ? table_id | UPDATED_FLAG : table_id;
}

enum ring_event sqlite_ring_event(int64_t stored, int64_t *table_id)
{
    *table_id = (stored < 0 && stored != INT64_MIN ? -stored : stored) & ~UPDATED_FLAG;
    return stored < 0 ? EVENT_UNIQUE_SET : stored != *table_id ? EVENT_UPDATED : EVENT_CHANGED;
}

const char *sqlite_trigger_name(const char *role, const char *table, struct arena *arena)
{
    return arena_format(arena, PREFIX "%s_%s", role, table);
}

bool sqlite_is_column_trigger(const struct object *object)
{
    return object_is(object, "trigger") && text_starts_with(object->name, COLUMNS_PREFIX);
}

bool sqlite_is_our_trigger(const struct object *object)
{
    return sqlite_is_column_trigger(object) ||
           (object_is(object, "trigger") && text_starts_with(object->name, PREFIX) &&
            strstr(object->sql, RING_TABLE) != NULL);
}

bool sqlite_trigger_is_obsolete(const struct object *trigger, struct objects objects)
{
    const char *separator = strchr(trigger->name + strlen(PREFIX), '_');
    return !sqlite_is_column_trigger(trigger) &&
           (separator == NULL || text_starts_with(trigger->name, PREFIX "pre") ||
            (sqlite3_stricmp(separator + 1, trigger->table) != 0 && sqlite_find_table(objects, separator + 1) != NULL));
}

const struct object *sqlite_insert_trigger(struct objects objects, const char *table)
{
    struct objects own = sqlite_objects_of(objects, table);
    for (const struct object *object = own.items; object < own.items + own.count; object++) {
        if (text_starts_with(object->name, INSERT_PREFIX) && sqlite_is_our_trigger(object) &&
            !sqlite_trigger_is_obsolete(object, objects)) {
            return object;
        }
    }
    return NULL;
}

const char *sqlite_trigger_alias(struct objects objects, const char *table)
{
    const struct object *trigger = sqlite_insert_trigger(objects, table);
    return trigger != NULL ? trigger->name + strlen(INSERT_PREFIX) : table;
}

const char *sqlite_column_trigger_sql(struct sqlite_db *connection, const struct table *table, int64_t schema_version,
                                      struct arena *arena)
{
    struct sql sql = {.db = &connection->db};
    sql_add(&sql, "CREATE TRIGGER IF NOT EXISTS %N AFTER UPDATE OF ",
            arena_format(arena, COLUMNS_PREFIX "%" PRId64 "_%s", schema_version, table->name));
    for (size_t i = 0; i < table->column_count; i++) {
        sql_add(&sql, "%,%N", i, table->columns[i].name);
    }
    sql_add(&sql, " ON %N WHEN 0 BEGIN SELECT 0; END", table->name);
    return sql_finish(&sql, arena);
}

const struct object *sqlite_column_trigger(struct objects objects, const char *table)
{
    struct objects own = sqlite_objects_of(objects, table);
    for (const struct object *object = own.items; object < own.items + own.count; object++) {
        if (sqlite_is_column_trigger(object)) {
            return object;
        }
    }
    return NULL;
}

struct listed_columns sqlite_listed_columns(const char *column_trigger_sql, struct arena *arena)
{
    struct listed_columns listed = {0};
    SCOPED(arena_free) struct arena scratch = {0};
    struct tokens tokens = sqlite_tokenize(column_trigger_sql, &scratch);
    size_t at = sqlite_tokens_find(tokens, 0, "OF");
    for (; at + 1 < tokens.count && (listed.count == 0 || sqlite_token_is(tokens, at, ",")); at += 2) {
        *ARENA_PUSH(arena, listed.names, listed.count) = token_name(tokens.items[at + 1], arena);
    }
    return listed;
}

static const char *ring_insert(const struct builder *builder)
{
    struct sql sql = {.db = builder->db};
    sql_add(&sql, "INSERT INTO " RING_TABLE "(table_id, nonce");
    for (size_t i = 0; i < builder->info->address.count; i++) {
        sql_add(&sql, ", key%z", i + 1);
    }
    sql_add(&sql, ")");
    return sql_finish(&sql, builder->arena);
}

/* The qualifier is "NEW." or "OLD.". */
static const char *ring_values(const struct builder *builder, enum ring_event event, const char *qualifier)
{
    struct sql sql = {.db = builder->db};
    sql_add(&sql, "%l, random()", stored_id(builder->table_id, event));
    for (size_t i = 0; i < builder->info->address.count; i++) {
        sql_add(&sql, ", %R%N", qualifier, builder->info->address.parts[i].name);
    }
    return sql_finish(&sql, builder->arena);
}

/*
 * An update that sets none of these columns does not even compile the trigger. Columns in UPDATE OF can still be
 * dropped.
 */
static const char *update_of(const struct builder *builder, const bool *columns)
{
    const struct table_info *info = builder->info;
    struct sql sql = {.db = builder->db};
    size_t count = 0;
    sql_add(&sql, "UPDATE OF ");
    if (!info->without_rowid) {
        sql_add(&sql, "rowid, oid, _rowid_");
        count++;
    }
    for (size_t i = 0; i < info->table.column_count; i++) {
        if (columns[i]) {
            sql_add(&sql, "%,%N", count++, info->table.columns[i].name);
        }
    }
    return sql_finish(&sql, builder->arena);
}

static void add_trigger(struct builder *builder, const char *role, const char *operation, enum ring_event event,
                        const char *qualifier)
{
    const char *table = builder->info->table.name;
    const char *name = sqlite_trigger_name(role, builder->alias, builder->arena);
    *ARENA_PUSH(builder->arena, builder->triggers.items, builder->triggers.count) = (struct trigger){
        name, sql_format(builder->db, builder->arena, "CREATE TRIGGER %N AFTER %R ON %N BEGIN %R VALUES (%R); END",
                         name, operation, table, builder->insert, ring_values(builder, event, qualifier))};
}

static bool *mark_address(const struct table_info *info, bool *columns)
{
    for (size_t i = 0; i < info->table.key_count; i++) {
        columns[info->table.key[i]] |= info->without_rowid || info->rowid_column >= 0;
    }
    return columns;
}

struct triggers sqlite_triggers_for(struct sqlite_db *connection, const struct table_info *info, const char *alias,
                                    struct arena *arena)
{
    struct builder builder = {
        .db = &connection->db, .info = info, .arena = arena, .alias = alias, .table_id = sqlite_table_id(alias)};
    builder.insert = ring_insert(&builder);
    bool *address = mark_address(info, ARENA_NEW(arena, bool, info->table.column_count));
    bool *unique = sqlite_unique_columns(info, arena);
    add_trigger(&builder, "insert", "INSERT", unique != NULL ? EVENT_UNIQUE_SET : EVENT_CHANGED, "NEW.");
    add_trigger(&builder, "update", "UPDATE", sqlite_has_collated_address(info) ? EVENT_UPDATED : EVENT_CHANGED,
                "NEW.");
    add_trigger(&builder, "move", update_of(&builder, address), EVENT_CHANGED, "OLD.");
    add_trigger(&builder, "delete", "DELETE", EVENT_CHANGED, "OLD.");
    /*
     * A change of address fires this trigger too, or a row could be mistaken for the one that had its address before.
     */
    if (unique != NULL) {
        add_trigger(&builder, "unique", update_of(&builder, mark_address(info, unique)), EVENT_UNIQUE_SET, "NEW.");
    }
    return builder.triggers;
}
