#include "drivers/sqlite/triggers.h"

#include <inttypes.h>

#include "drivers/sqlite/probe.h"

/* A trigger is named PREFIX, a role without underscores, an underscore, and its table. */
#define PREFIX "spillway_"

enum {
    TABLE_ID_BITS = 46 /* SQLite stores that in six bytes */
};

struct builder {
    struct db *db;
    const struct shape *shape;
    struct arena *arena;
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

bool sqlite_is_our_trigger(const struct object *object)
{
    return object_is(object, "trigger") && text_starts_with(object->name, PREFIX) &&
           strstr(object->sql, RING_TABLE) != NULL;
}

bool sqlite_trigger_has_strayed(const struct object *trigger, struct objects objects)
{
    const char *separator = strchr(trigger->name + strlen(PREFIX), '_');
    /* While its old name is free, it is the only proof that its table was renamed. */
    return separator == NULL ||
           (sqlite3_stricmp(separator + 1, trigger->table) != 0 && sqlite_find_table(objects, separator + 1) != NULL);
}

static const char *ring_insert(const struct builder *builder)
{
    struct sql sql = {.db = builder->db};
    sql_add(&sql, "INSERT INTO " RING_TABLE "(table_id, nonce");
    for (size_t i = 0; i < builder->shape->address.count; i++) {
        sql_add(&sql, ", key%z", i + 1);
    }
    sql_add(&sql, ")");
    return sql_finish(&sql, builder->arena);
}

/* The qualifier is "NEW.", "OLD." or nothing. */
static const char *ring_values(const struct builder *builder, const char *qualifier)
{
    struct sql sql = {.db = builder->db};
    sql_add(&sql, "%l, random()", builder->table_id);
    for (size_t i = 0; i < builder->shape->address.count; i++) {
        sql_add(&sql, ", %R%N", qualifier, builder->shape->address.parts[i].name);
    }
    return sql_finish(&sql, builder->arena);
}

/* An update that sets none of these columns does not even compile the trigger. */
static const char *update_of(const struct builder *builder, const bool *columns, bool rowid)
{
    const struct shape *shape = builder->shape;
    struct sql sql = {.db = builder->db};
    size_t count = 0;
    sql_add(&sql, "UPDATE OF ");
    if (rowid || (shape->rowid_column >= 0 && columns[shape->rowid_column])) {
        sql_add(&sql, "rowid, oid, _rowid_");
        count++;
    }
    for (size_t i = 0; i < shape->table.column_count; i++) {
        if (columns[i]) {
            sql_add(&sql, "%,%N", count++, shape->table.columns[i].name);
        }
    }
    const char *event = sql_finish(&sql, builder->arena);
    return count > 0 ? event : "UPDATE";
}

static void add_trigger(struct builder *builder, const char *role, const char *timing, const char *event,
                        const char *action)
{
    const char *table = builder->shape->table.name;
    const char *name = arena_format(builder->arena, PREFIX "%s_%s", role, table);
    *ARENA_PUSH(builder->arena, builder->triggers.items, builder->triggers.count) =
        (struct trigger){name, sql_format(builder->db, builder->arena, "CREATE TRIGGER %N %R %R ON %N %R", name, timing,
                                          event, table, action)};
}

static void add_logger(struct builder *builder, const char *role, const char *event, const char *qualifier)
{
    add_trigger(builder, role, "AFTER", event,
                sql_format(builder->db, builder->arena, "BEGIN %R VALUES (%R); END", builder->insert,
                           ring_values(builder, qualifier)));
}

static void add_loggers(struct builder *builder)
{
    const struct shape *shape = builder->shape;
    bool *address = ARENA_NEW(builder->arena, bool, shape->table.column_count);
    for (size_t i = 0; i < shape->table.key_count; i++) {
        address[shape->table.key[i]] = shape->without_rowid || shape->rowid_column >= 0;
    }
    add_logger(builder, "insert", "INSERT", "NEW.");
    add_logger(builder, "update", "UPDATE", "NEW.");
    add_logger(builder, "move", update_of(builder, address, !shape->without_rowid), "OLD.");
    add_logger(builder, "delete", "DELETE", "OLD.");
}

/* Before an update, SQLite computes NEW's generated columns from only those unchanged ones that a trigger names. */
static const char *mention_of_inputs(const struct builder *builder, const struct probe *probe)
{
    const struct table *table = &builder->shape->table;
    if (!probe->reads_generated) {
        return "";
    }
    struct sql sql = {.db = builder->db};
    sql_add(&sql, "SELECT NULL");
    for (size_t i = 0; i < table->column_count; i++) {
        if (probe->columns[i]) {
            sql_add(&sql, ", NEW.%N", table->columns[i].name);
        }
    }
    sql_add(&sql, "; ");
    return sql_finish(&sql, builder->arena);
}

/* INSERT ... SELECT opens a temporary table each time it runs, so WHEN keeps it for real conflicts. */
static const char *probe_action(const struct builder *builder, const char *condition, const char *preamble)
{
    /* The alias keeps a table named "new" or "old" from hiding the trigger's rows. */
    const char *rows = sql_format(builder->db, builder->arena, "FROM %N AS spillway_row WHERE %R",
                                  builder->shape->table.name, condition);
    return sql_format(builder->db, builder->arena, "WHEN EXISTS (SELECT 1 %R) BEGIN %R%R SELECT %R %R; END", rows,
                      preamble, builder->insert, ring_values(builder, ""), rows);
}

static void add_probes(struct builder *builder, const struct index_shape *index)
{
    struct arena *arena = builder->arena;
    const struct shape *shape = builder->shape;
    struct probe probe = sqlite_probe_for(sqlite_of(builder->db), shape, index, arena);
    uint32_t tag = (uint32_t)sqlite_table_id(index->name);
    add_trigger(builder, arena_format(arena, "preinsert%08" PRIx32, tag), "BEFORE", "INSERT",
                probe_action(builder, probe.condition, ""));
    const char *rowid = shape->address.parts[0].name;
    const char *others = shape->without_rowid
                             ? probe.condition
                             : sql_format(builder->db, arena, "%R AND %N <> OLD.%N", probe.condition, rowid, rowid);
    add_trigger(builder, arena_format(arena, "preupdate%08" PRIx32, tag), "BEFORE",
                update_of(builder, probe.columns, false),
                probe_action(builder, others, mention_of_inputs(builder, &probe)));
}

struct triggers sqlite_triggers_for(struct sqlite_db *connection, const struct shape *shape, struct arena *arena)
{
    struct builder builder = {
        .db = &connection->db, .shape = shape, .arena = arena, .table_id = sqlite_table_id(shape->table.name)};
    builder.insert = ring_insert(&builder);
    add_loggers(&builder);
    for (size_t i = 0; i < shape->index_count; i++) {
        if (sqlite_needs_probe(shape, &shape->indexes[i])) {
            add_probes(&builder, &shape->indexes[i]);
        }
    }
    return builder.triggers;
}
