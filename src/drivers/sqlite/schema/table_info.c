#include "drivers/sqlite/schema/table_info.h"

#include "drivers/sqlite/idle.h"
#include "drivers/sqlite/schema/unparsed.h"

/* The values of table_xinfo's `hidden`. */
enum {
    HIDDEN_IN_VIRTUAL_TABLE = 1,
    GENERATED_VIRTUAL = 2,
    GENERATED_STORED = 3
};

static bool mentions(const char *type, const char *part)
{
    return strcasestr(type, part) != NULL;
}

/* SQLite's rules for affinity, in SQLite's order. */
void sqlite_classify(struct column *column, bool strict)
{
    const char *type = column->type;
    column->type_id = AFFINITY_NUMERIC;
    if (mentions(type, "INT")) {
        column->kind = KIND_INTEGER;
    } else if (mentions(type, "CHAR") || mentions(type, "CLOB") || mentions(type, "TEXT")) {
        column->kind = KIND_TEXT;
        column->type_id = AFFINITY_TEXT;
    } else if (mentions(type, "BLOB") || type[0] == '\0' || (strict && mentions(type, "ANY"))) {
        column->kind = mentions(type, "BLOB") ? KIND_BLOB : KIND_ANY;
        column->type_id = AFFINITY_NONE;
    } else if (mentions(type, "REAL") || mentions(type, "FLOA") || mentions(type, "DOUB")) {
        column->kind = KIND_REAL;
        column->type_id = AFFINITY_REAL;
    } else if (mentions(type, "NUMERIC") || mentions(type, "DECIMAL")) {
        column->kind = KIND_DECIMAL;
    } else {
        column->kind = sqlite3_strnicmp(type, "BOOL", 4) == 0 ? KIND_BOOLEAN : KIND_ANY;
    }
    /* The same affinity leaves a staged value as it is, and makes it compare as in its own table. */
    static const char *const affinities[] = {
        [AFFINITY_NONE] = "", [AFFINITY_TEXT] = "TEXT", [AFFINITY_REAL] = "REAL", [AFFINITY_NUMERIC] = "NUMERIC"};
    column->staged_type = affinities[column->type_id];
}

static void read_options(struct table_info *info)
{
    struct tokens options = sqlite_tokens_tail(info->definition);
    info->without_rowid = sqlite_tokens_find(options, 0, "WITHOUT") < options.count;
    info->strict = sqlite_tokens_find(options, 0, "STRICT") < options.count;
}

/* An insertion sort, since a key that names a column twice leaves holes in the numbering. */
static void order_key(const struct result *columns, struct table *table)
{
    for (size_t i = 0; i < columns->row_count; i++) {
        int64_t place = result_integer(columns, i, 5);
        if (place > 0) {
            size_t at = table->key_count++;
            for (; at > 0 && result_integer(columns, table->key[at - 1], 5) > place; at--) {
                table->key[at] = table->key[at - 1];
            }
            table->key[at] = i;
        }
    }
}

static bool read_columns(struct db *db, struct arena *scratch, struct arena *arena, struct table_info *info,
                         struct error *err)
{
    struct table *table = &info->table;
    struct result rows = {0};
    /* cid, name, type, notnull, dflt_value, pk, hidden */
    if (!db_query(db, scratch, &rows, err, "PRAGMA main.table_xinfo(%S)", table->name)) {
        return table->kind != TABLE_ORDINARY && err->cause == CAUSE_BAD_STATEMENT;
    }
    if (!sqlite_use(sqlite_of(db), err)) {
        return false;
    }
    table->columns = ARENA_NEW(arena, struct column, rows.row_count);
    table->key = ARENA_NEW(arena, size_t, rows.row_count);
    info->columns = ARENA_NEW(arena, struct column_info, rows.row_count);
    for (size_t i = 0; i < rows.row_count; i++) {
        int64_t hidden = result_integer(&rows, i, 6);
        if (hidden == HIDDEN_IN_VIRTUAL_TABLE) {
            continue;
        }
        size_t index = table->column_count++;
        table->columns[index] = (struct column){.name = arena_text(arena, result_text(&rows, i, 1)),
                                                .type = arena_text(arena, result_text(&rows, i, 2)),
                                                .base_type = "",
                                                .not_null = result_integer(&rows, i, 3) != 0,
                                                .has_default = result_text(&rows, i, 4) != NULL,
                                                .built_in = true,
                                                .is_strict = info->strict,
                                                .generated = hidden >= GENERATED_VIRTUAL};
        sqlite_classify(&table->columns[index], info->strict);
        const char *collation = NULL;
        int autoincrement = 0;
        sqlite3_table_column_metadata(sqlite_of(db)->handle, "main", table->name, table->columns[index].name, NULL,
                                      &collation, NULL, NULL, &autoincrement);
        table->columns[index].collation =
            collation != NULL && sqlite3_stricmp(collation, "BINARY") != 0 ? arena_text(arena, collation) : NULL;
        info->columns[index] = (struct column_info){arena_text(arena, result_text(&rows, i, 4)),
                                                    hidden == GENERATED_STORED, autoincrement != 0};
    }
    sqlite_idle_begin(sqlite_of(db));
    if (table->kind == TABLE_ORDINARY) {
        order_key(&rows, table);
    }
    return true;
}

static bool read_key(struct db *db, struct arena *arena, struct index_info *index, struct error *err)
{
    struct result rows = {0};
    /* seqno, cid, name, desc, coll, key */
    if (!db_query(db, arena, &rows, err, "PRAGMA main.index_xinfo(%S)", index->name)) {
        return false;
    }
    index->key.parts = ARENA_NEW(arena, struct key_part, rows.row_count);
    for (size_t i = 0; i < rows.row_count && result_integer(&rows, i, 5) != 0; i++) {
        struct key_part *part = &index->key.parts[index->key.count++];
        *part = (struct key_part){.column = (int)result_integer(&rows, i, 1),
                                  .name = result_text(&rows, i, 2),
                                  .descending = result_integer(&rows, i, 3) != 0,
                                  .collation = result_text(&rows, i, 4)};
        part->term = part->name != NULL ? sql_format(db, arena, "%N COLLATE %N", part->name, part->collation) : NULL;
    }
    return true;
}

static bool read_indexes(struct db *db, struct objects objects, struct arena *arena, struct table_info *info,
                         struct error *err)
{
    struct result rows = {0};
    /* seq, name, unique, origin, partial; the newest comes first */
    if (!db_query(db, arena, &rows, err, "PRAGMA main.index_list(%S)", info->table.name)) {
        return false;
    }
    info->indexes = ARENA_NEW(arena, struct index_info, rows.row_count);
    for (size_t i = rows.row_count; i-- > 0;) {
        const struct object *object = sqlite_find_object(objects, "index", result_text(&rows, i, 1));
        struct index_info *index = &info->indexes[info->index_count++];
        *index = (struct index_info){.name = result_text(&rows, i, 1),
                                     .sql = object != NULL ? object->sql : "",
                                     .unique = result_integer(&rows, i, 2) != 0,
                                     .primary = text_equal(result_text(&rows, i, 3), "pk"),
                                     .partial = result_integer(&rows, i, 4) != 0};
        info->primary = index->primary ? index : info->primary;
        if (!read_key(db, arena, index, err)) {
            return false;
        }
    }
    size_t defined = 0;
    for (size_t i = 0; i < objects.count; i++) {
        defined += object_is(&objects.items[i], "index") && objects.items[i].sql[0] != '\0';
    }
    for (size_t i = 0; i < info->index_count; i++) {
        defined -= info->indexes[i].sql[0] != '\0';
    }
    info->has_unparsed_index = defined > 0;
    return true;
}

static struct key single_part(int column, const char *name, const char *term, struct arena *arena)
{
    struct key_part *part = ARENA_NEW(arena, struct key_part, 1);
    *part = (struct key_part){.column = column, .name = name, .collation = "BINARY", .term = term};
    return (struct key){part, 1};
}

struct key sqlite_rowid_address(const struct table *table, struct arena *arena)
{
    static const char *const names[] = {"_rowid_", "rowid", "oid"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (table_find_column(table, names[i], true) < 0) {
            return single_part(-1, names[i], names[i], arena);
        }
    }
    return (struct key){0};
}

static void choose_address(struct db *db, struct arena *arena, struct table_info *info)
{
    const struct table *table = &info->table;
    if (info->without_rowid && info->primary != NULL) {
        info->address = info->primary->key;
        return;
    }
    info->address = sqlite_rowid_address(table, arena);
    if (table->key_count == 1 && info->primary == NULL) {
        info->rowid_column = (int)table->key[0];
        table->columns[info->rowid_column].is_rowid_alias = true;
        const char *name = table->columns[info->rowid_column].name;
        if (info->address.count == 0) {
            info->address = single_part(info->rowid_column, name, sql_format(db, arena, "%N", name), arena);
        }
    }
}

bool sqlite_table_info_read(struct sqlite_db *connection, struct objects objects, const struct object *table,
                            struct arena *arena, struct table_info *info, struct error *err)
{
    struct db *db = &connection->db;
    *info =
        (struct table_info){.table = {.schema = "main", .name = table->name, .label = table->name}, .rowid_column = -1};
    if (object_is_stored_table(table)) {
        info->definition = sqlite_tokenize(table->sql, arena);
        read_options(info);
    } else {
        info->table.kind = object_is(table, "view") ? TABLE_VIEW : TABLE_VIRTUAL;
    }
    SCOPED(arena_free) struct arena scratch = {0};
    bool ok = read_columns(db, &scratch, arena, info, err);
    if (!ok || !object_is_stored_table(table)) {
        return ok;
    }
    if (!read_indexes(db, sqlite_objects_of(objects, table->name), arena, info, err)) {
        return false;
    }
    if (info->table.column_count == 0) {
        info->table.unreadable = sqlite_syntax_problem(table, arena);
        return true;
    }
    choose_address(db, arena, info);
    return true;
}

bool sqlite_table_info_read_named(struct sqlite_db *connection, const char *name, struct arena *arena,
                                  struct table_info *info, struct error *err)
{
    struct objects objects = {0};
    return sqlite_read_objects(connection, name, arena, &objects, err) &&
           sqlite_table_info_find(connection, objects, name, arena, info, err);
}

bool sqlite_table_info_find(struct sqlite_db *connection, struct objects objects, const char *name, struct arena *arena,
                            struct table_info *info, struct error *err)
{
    const struct object *table = sqlite_find_table(objects, name);
    if (!object_is_stored_table(table)) {
        error_set(err, ERROR_STOP, "%s has no ordinary table named %s", connection->path, name);
        return error_hint(err, "create the table again, or drop its member from the set");
    }
    return sqlite_table_info_read(connection, objects, table, arena, info, err);
}

struct tokens sqlite_generation_of(const struct table_info *info, size_t column)
{
    if (!info->table.columns[column].generated) {
        return (struct tokens){0};
    }
    return sqlite_tokens_item(sqlite_tokens_after(sqlite_tokens_item(info->definition, column), "AS"), 0);
}

static bool is_among(struct tokens tokens, size_t at, const char *const *texts)
{
    while (*texts != NULL && !sqlite_token_is(tokens, at, *texts)) {
        texts++;
    }
    return *texts != NULL;
}

static bool calls_function(struct tokens tokens, size_t at)
{
    static const char *const operators[] = {"LIKE", "GLOB", "REGEXP", "MATCH", NULL};
    static const char *const keywords[] = {"AND", "BETWEEN", "CASE", "CAST", "ELSE", "IN",
                                           "IS",  "NOT",     "OR",   "THEN", "WHEN", NULL};
    bool is_name = tokens.items[at].kind != TOKEN_SYMBOL && tokens.items[at].kind != TOKEN_LITERAL &&
                   !is_among(tokens, at, keywords);
    return (is_name && sqlite_token_is(tokens, at + 1, "(")) || is_among(tokens, at, operators) ||
           (sqlite_token_is(tokens, at, "-") && sqlite_token_is(tokens, at + 1, ">"));
}

bool sqlite_generation_may_vary(const struct table_info *info, size_t column)
{
    static const char *const comparisons[] = {"<", "=", ">", "BETWEEN", "CASE", "IN", "IS", NULL};
    SCOPED(arena_free) struct arena arena = {0};
    struct tokens tokens = sqlite_generation_of(info, column);
    bool calls = false;
    bool compares = false;
    bool is_collated = false;
    for (size_t at = 0; at < tokens.count; at++) {
        int input = table_find_column(&info->table, token_name(tokens.items[at], &arena), true);
        calls |= calls_function(tokens, at) || (input >= 0 && info->table.columns[input].generated);
        compares |= is_among(tokens, at, comparisons);
        is_collated |=
            sqlite_token_is(tokens, at, "COLLATE") || (input >= 0 && info->table.columns[input].collation != NULL);
    }
    return calls || (compares && is_collated);
}

bool sqlite_is_built_in_collation(const char *collation)
{
    return sqlite3_stricmp(collation, "BINARY") == 0 || sqlite3_stricmp(collation, "NOCASE") == 0 ||
           sqlite3_stricmp(collation, "RTRIM") == 0;
}

bool sqlite_has_collated_address(const struct table_info *info)
{
    for (size_t i = 0; i < info->address.count; i++) {
        if (sqlite3_stricmp(info->address.parts[i].collation, "BINARY") != 0) {
            return true;
        }
    }
    return false;
}
