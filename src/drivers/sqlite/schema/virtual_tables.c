#include "drivers/sqlite/schema/virtual_tables.h"

#include "drivers/sqlite/tokens.h"

struct virtual_table {
    const char *name;
    const struct module *module; /* NULL for an unknown module */
    bool has_external_content;
};

/* The patterns are for what follows the virtual table's name and an underscore. */
struct module {
    const char *name;
    const char *const *patterns;
};

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NO_PATTERNS ((const char *const[]){NULL})

static const struct module modules[] = {
    {"fts3", PATTERNS("content", "docsize", "segdir", "segments", "stat")},
    {"fts4", PATTERNS("content", "docsize", "segdir", "segments", "stat")},
    {"fts5", PATTERNS("config", "content", "data", "docsize", "idx")},
    {"rtree", PATTERNS("node", "parent", "rowid")},
    {"rtree_i32", PATTERNS("node", "parent", "rowid")},
    {"geopoly", PATTERNS("node", "parent", "rowid")},
    {"vec0",
     PATTERNS("auxiliary", "chunks", "info", "rowids", "metadatachunks__", "metadatatext__", "vector_chunks__")},
    {"dbstat", NO_PATTERNS},
    {"fts3tokenize", NO_PATTERNS},
    {"fts4aux", NO_PATTERNS},
    {"fts5vocab", NO_PATTERNS},
};

static struct virtual_table parse_virtual_table(const struct object *object, struct arena *arena)
{
    struct virtual_table table = {.name = object->name};
    struct tokens call = sqlite_tokens_after(sqlite_tokenize(object->sql, arena), "USING");
    const char *module = call.count > 0 ? token_name(*call.items, arena) : "";
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        table.module = sqlite3_stricmp(modules[i].name, module) == 0 ? &modules[i] : table.module;
    }
    for (size_t i = 0; i < call.count; i++) {
        table.has_external_content |= sqlite_token_is(call, i, "content") && sqlite_token_is(call, i + 1, "=");
    }
    return table;
}

struct virtual_tables sqlite_virtual_tables(struct objects objects, struct arena *arena)
{
    struct virtual_tables tables = {0};
    for (size_t i = 0; i < objects.count; i++) {
        const struct object *object = &objects.items[i];
        if (object_is(object, "table") && !object_is_stored_table(object)) {
            struct virtual_table table = parse_virtual_table(object, arena);
            *ARENA_PUSH(arena, tables.items, tables.count) = table;
        }
    }
    return tables;
}

static enum storage_role role_for(const struct virtual_table *table, const char *name)
{
    size_t length = strlen(table->name);
    if (sqlite3_strnicmp(name, table->name, (int)length) != 0 || name[length] != '_') {
        return STORAGE_NONE;
    }
    if (table->module == NULL) {
        return STORAGE_BY_NAME;
    }
    const char *suffix = name + length + 1;
    for (const char *const *pattern = table->module->patterns; *pattern != NULL; pattern++) {
        if (sqlite3_strlike(*pattern, suffix, 0) == 0) {
            return table->has_external_content && text_equal(*pattern, "content") ? STORAGE_BY_NAME : STORAGE_CERTAIN;
        }
    }
    return STORAGE_NONE;
}

enum storage_role sqlite_storage_role(struct virtual_tables tables, const char *name)
{
    enum storage_role role = STORAGE_NONE;
    for (size_t i = 0; i < tables.count; i++) {
        enum storage_role own = role_for(&tables.items[i], name);
        role = own > role ? own : role;
    }
    return role;
}
