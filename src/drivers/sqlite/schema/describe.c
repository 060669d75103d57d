/* A file's tables in the model's terms. */
#include "drivers/sqlite/schema/describe.h"

#include "drivers/sqlite/schema/table_info.h"
#include "drivers/sqlite/schema/virtual_tables.h"
#include "drivers/sqlite/source/names.h"

enum {
    SMALLEST_ROW_BYTES = 6
};

static bool is_plain(const struct index_info *index)
{
    for (size_t i = 0; i < index->key.count; i++) {
        if (index->key.parts[i].column < 0) {
            return false;
        }
    }
    return !index->partial && !index->primary;
}

/* Names that start with sqlite_ are reserved, so the index behind a constraint is named after its columns. */
static const char *usable_name(const struct table *table, const struct index_info *index, struct arena *arena)
{
    if (index->sql[0] != '\0') {
        return arena_text(arena, index->name);
    }
    const char *name = table->name;
    for (size_t i = 0; i < index->key.count; i++) {
        name = arena_format(arena, "%s_%s", name, index->key.parts[i].name);
    }
    return arena_format(arena, "%s_key", name);
}

static void add_plain_indexes(struct table_info *info, struct arena *arena)
{
    struct table *table = &info->table;
    for (size_t i = 0; i < info->index_count; i++) {
        const struct index_info *index = &info->indexes[i];
        if (!is_plain(index)) {
            continue;
        }
        size_t *columns = ARENA_NEW(arena, size_t, index->key.count);
        for (size_t part = 0; part < index->key.count; part++) {
            columns[part] = (size_t)index->key.parts[part].column;
        }
        *ARENA_PUSH(arena, table->indexes, table->index_count) =
            (struct index){usable_name(table, index, arena), columns, index->key.count, .unique = index->unique};
    }
}

/* RENAME COLUMN may put a name in quotes, so all names are. */
static void add_expressions(struct table_info *info, struct arena *arena)
{
    for (size_t i = 0; i < info->table.column_count; i++) {
        if (!info->table.columns[i].generated) {
            continue;
        }
        struct tokens tokens = sqlite_generation_of(info, i);
        struct buffer text = {0};
        for (const struct token *token = tokens.items; token != NULL && token < tokens.items + tokens.count; token++) {
            int column =
                token->kind == TOKEN_LITERAL ? -1 : table_find_column(&info->table, token_name(*token, arena), true);
            if (column >= 0) {
                buffer_add_format(&text, "\"%s\" ", info->table.columns[column].name);
            } else {
                buffer_add_format(&text, "%.*s ", (int)token->length, token->start);
            }
        }
        info->table.columns[i].default_sql = buffer_finish(&text, arena);
    }
}

/* The span of the rowids costs two look-ups, and is taken as the estimate if that many rows would fit in the file. */
static bool estimate_rows(struct db *db, struct table_info *info, int64_t file_bytes, struct error *err)
{
    if (info->without_rowid || info->address.count == 0) {
        return true;
    }
    const char *rowid = info->address.parts[0].term;
    int64_t span = 0;
    if (!db_number(db, &span, err, "SELECT (SELECT max(%R) FROM main.%N) - (SELECT min(%R) FROM main.%N) + 1", rowid,
                   info->table.name, rowid, info->table.name)) {
        return err->cause == CAUSE_BAD_STATEMENT;
    }
    info->table.estimated_rows = span <= file_bytes / SMALLEST_ROW_BYTES ? span : 0;
    return true;
}

/* Hides a virtual table's storage, unless it is already being replicated. */
static bool is_hidden_storage(struct db *db, struct objects objects, struct virtual_tables virtual_tables,
                              const struct table *table, bool *is_hidden, struct error *err)
{
    int64_t is_watched = 0;
    *is_hidden = table->kind == TABLE_ORDINARY && sqlite_storage_role(virtual_tables, table->name) == STORAGE_CERTAIN;
    bool ok = !*is_hidden || sqlite_find_table(objects, WATCH_TABLE) == NULL ||
              db_number(db, &is_watched, err, "SELECT 1 FROM main." WATCH_TABLE " WHERE table_name = %S", table->name);
    *is_hidden &= is_watched == 0;
    return ok;
}

static bool mark_internal(struct db *db, struct objects objects, struct arena *arena, struct schema *schema,
                          struct error *err)
{
    struct virtual_tables virtual_tables = sqlite_virtual_tables(objects, arena);
    for (size_t i = 0; i < schema->count; i++) {
        struct table *table = &schema->tables[i];
        bool is_hidden = false;
        if (!is_hidden_storage(db, objects, virtual_tables, table, &is_hidden, err)) {
            return false;
        }
        if (is_hidden || sqlite_is_reserved(table->name) || text_equal(table->name, RING_TABLE) ||
            text_equal(table->name, WATCH_TABLE) || text_equal(table->name, MARKER_VIEW)) {
            table->kind = TABLE_INTERNAL;
        }
    }
    return true;
}

static struct table copy_table(struct table table, struct arena *arena)
{
    table.label = table.name = arena_text(arena, table.name);
    table.unreadable = arena_text(arena, table.unreadable);
    table.key = (void *)arena_copy(arena, table.key, table.key_count * sizeof *table.key);
    table.columns = (void *)arena_copy(arena, table.columns, table.column_count * sizeof *table.columns);
    for (struct column *column = table.columns; column < table.columns + table.column_count; column++) {
        column->name = arena_text(arena, column->name);
        column->type = arena_text(arena, column->type);
        column->collation = arena_text(arena, column->collation);
    }
    return table;
}

/* A description is kept for long, and is a tenth of what is read to make it. */
static bool describe_table(struct db *db, struct objects objects, const struct object *object, int64_t file_bytes,
                           struct arena *arena, struct table *table, struct error *err)
{
    SCOPED(arena_free) struct arena scratch = {0};
    struct table_info info;
    bool ok = sqlite_table_info_read(sqlite_of(db), objects, object, &scratch, &info, err) &&
              estimate_rows(db, &info, file_bytes, err);
    if (ok) {
        add_plain_indexes(&info, arena);
        add_expressions(&info, arena);
        *table = copy_table(info.table, arena);
    }
    return ok;
}

static bool is_table_or_view(const struct object *object)
{
    return object_is(object, "table") || object_is(object, "view");
}

static bool describe_tables(struct db *db, struct arena *scratch, struct arena *arena, struct schema *schema,
                            struct error *err)
{
    struct objects objects = {0};
    int64_t pages = 0;
    int64_t page_size = 0;
    if (!sqlite_read_objects(sqlite_of(db), NULL, scratch, &objects, err) ||
        !db_number(db, &pages, err, "PRAGMA main.page_count") ||
        !db_number(db, &page_size, err, "PRAGMA main.page_size")) {
        return false;
    }
    size_t count = 0;
    for (size_t i = 0; i < objects.count; i++) {
        count += is_table_or_view(&objects.items[i]);
    }
    schema->tables = ARENA_NEW(arena, struct table, count);
    for (size_t i = 0; i < objects.count; i++) {
        if (is_table_or_view(&objects.items[i]) && !describe_table(db, objects, &objects.items[i], pages * page_size,
                                                                   arena, &schema->tables[schema->count++], err)) {
            return false;
        }
    }
    return mark_internal(db, objects, scratch, schema, err);
}

bool sqlite_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err)
{
    SCOPED(arena_free) struct arena scratch = {0};
    return sqlite_in_transaction(sqlite_of(db))
               ? describe_tables(db, &scratch, arena, schema, err)
               : db_begin(db, DB_READ, err) && db_end(db, describe_tables(db, &scratch, arena, schema, err), err);
}
