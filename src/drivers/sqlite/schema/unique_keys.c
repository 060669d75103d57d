#include "drivers/sqlite/schema/unique_keys.h"

#include "drivers/sqlite/statement.h"

enum {
    MOST_HASHES = 64 /* SQLite limits the terms of the query that looks hashes up */
};

struct builder {
    struct db *db;
    const struct table_info *info;
    struct arena *arena;
};

/* If not, 'a' may replace 'A', or 1 may replace 1.0. */
static bool equal_keys_are_identical(const struct table_info *info, struct key key)
{
    for (size_t i = 0; i < key.count; i++) {
        if (sqlite3_stricmp(key.parts[i].collation, "BINARY") != 0 ||
            info->table.columns[key.parts[i].column].type_id == AFFINITY_NONE) {
            return false;
        }
    }
    return true;
}

/* False if a row that conflicts in this index has the new row's address, which is in the ring anyway. */
static bool replaces_elsewhere(const struct table_info *info, const struct index_info *index)
{
    if (index->primary && info->without_rowid) {
        return !equal_keys_are_identical(info, index->key);
    }
    for (size_t i = 0; info->rowid_column >= 0 && i < index->key.count; i++) {
        if (index->key.parts[i].column == info->rowid_column) {
            return false;
        }
    }
    return index->unique;
}

/* Whether the token stands where a column could. */
static bool is_operand(struct tokens tokens, size_t index)
{
    enum token_kind kind = tokens.items[index].kind;
    return (kind == TOKEN_WORD || kind == TOKEN_NAME) && !sqlite_token_is(tokens, index + 1, "(") &&
           !sqlite_token_is(tokens, index + 1, ".") && !sqlite_token_is(tokens, index - 1, "COLLATE") &&
           !sqlite_token_is(tokens, index - 1, "AS");
}

static int column_at(const struct builder *builder, struct tokens tokens, size_t index)
{
    if (!is_operand(tokens, index)) {
        return -1;
    }
    return table_find_column(&builder->info->table, token_name(tokens.items[index], builder->arena), true);
}

static void mark_columns(const struct builder *builder, struct tokens tokens, bool *columns)
{
    for (size_t i = 0; i < tokens.count; i++) {
        int column = column_at(builder, tokens, i);
        if (column >= 0) {
            columns[column] = true;
        }
    }
}

static void mark_inputs_of_generated(const struct builder *builder, bool *columns)
{
    const struct table *table = &builder->info->table;
    bool *expanded = ARENA_NEW(builder->arena, bool, table->column_count);
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < table->column_count; i++) {
            if (columns[i] && table->columns[i].generated && !expanded[i]) {
                mark_columns(builder, sqlite_generation_of(builder->info, i), columns);
                expanded[i] = again = true;
            }
        }
    }
}

static struct tokens condition_of(struct tokens definition)
{
    return sqlite_tokens_after(sqlite_tokens_tail(definition), "WHERE");
}

static struct tokens expression_of(struct tokens definition, size_t part)
{
    struct tokens expression = sqlite_tokens_item(definition, part);
    expression.count -= sqlite_token_is(expression, expression.count - 1, "ASC") ||
                        sqlite_token_is(expression, expression.count - 1, "DESC");
    return expression;
}

static void mark_inputs_of_index(const struct builder *builder, const struct index_info *index, bool *columns)
{
    struct tokens definition = sqlite_tokenize(index->sql, builder->arena);
    mark_columns(builder, condition_of(definition), columns);
    for (size_t i = 0; i < index->key.count; i++) {
        if (index->key.parts[i].column >= 0) {
            columns[index->key.parts[i].column] = true;
        } else {
            mark_columns(builder, expression_of(definition, i), columns);
        }
    }
    mark_inputs_of_generated(builder, columns);
}

bool *sqlite_unique_columns(const struct table_info *info, struct arena *arena)
{
    const struct builder builder = {.info = info, .arena = arena};
    bool *columns = info->has_unparsed_index ? ARENA_NEW(arena, bool, info->table.column_count) : NULL;
    for (size_t i = 0; columns != NULL && i < info->table.column_count; i++) {
        columns[i] = true;
    }
    for (size_t i = 0; i < info->index_count; i++) {
        if (replaces_elsewhere(info, &info->indexes[i])) {
            columns = columns != NULL ? columns : ARENA_NEW(arena, bool, info->table.column_count);
            mark_inputs_of_index(&builder, &info->indexes[i], columns);
        }
    }
    return columns;
}

static bool names_rowid(const char *name)
{
    return sqlite3_stricmp(name, "rowid") == 0 || sqlite3_stricmp(name, "oid") == 0 ||
           sqlite3_stricmp(name, "_rowid_") == 0;
}

/*
 * Drops the table's name before columns, and single-quotes "strings", since our connections refuse double-quoted ones.
 */
static const char *portable_text(const struct builder *builder, struct tokens tokens)
{
    struct sql sql = {.db = builder->db};
    for (size_t i = 0; i < tokens.count; i++) {
        const struct token *token = &tokens.items[i];
        const char *name = token_name(*token, builder->arena);
        sql_add(&sql, "%R", i > 0 && token->follows_space ? " " : "");
        if (sqlite_token_is(tokens, i + 1, ".")) {
            sql_add(&sql, " ");
            i++;
        } else if (token->start[0] == '"' && is_operand(tokens, i) && column_at(builder, tokens, i) < 0 &&
                   !names_rowid(name)) {
            sql_add(&sql, " %S ", name);
        } else {
            buffer_add(&sql.text, token->start, token->length);
        }
    }
    return sql_finish(&sql, builder->arena);
}

/* The index's WHERE guards each part, since an expression may fail on rows that the index leaves out. */
static const char *terms_of(const struct builder *builder, const struct index_info *index)
{
    struct tokens definition = sqlite_tokenize(index->sql, builder->arena);
    const char *condition = portable_text(builder, condition_of(definition));
    struct sql sql = {.db = builder->db};
    for (size_t i = 0; i < index->key.count; i++) {
        const char *term = index->key.parts[i].column >= 0
                               ? sql_format(builder->db, builder->arena, "%N", index->key.parts[i].name)
                               : portable_text(builder, expression_of(definition, i));
        if (index->partial) {
            sql_add(&sql, ", CASE WHEN (%R) THEN (%R) END", condition, term);
        } else {
            sql_add(&sql, ", (%R)", term);
        }
    }
    return sql_finish(&sql, builder->arena);
}

static bool can_evaluate(const struct builder *builder, struct key key, const char *terms)
{
    for (size_t i = 0; i < key.count; i++) {
        if (!sqlite_is_built_in_collation(key.parts[i].collation)) {
            return false;
        }
    }
    struct sql sql = {.db = builder->db};
    sql_add(&sql, "SELECT NULL%R FROM main.%N", terms, builder->info->table.name);
    return sqlite_compiles(sqlite_of(builder->db), &sql);
}

/* A virtual column is computed by whoever reads it, so it counts as an expression. */
static struct key key_to_hash(const struct builder *builder, struct key key)
{
    struct key_part *parts = ARENA_NEW(builder->arena, struct key_part, key.count);
    for (size_t i = 0; i < key.count; i++) {
        parts[i] = key.parts[i];
        int column = parts[i].column;
        if (column >= 0 && builder->info->table.columns[column].generated && !builder->info->columns[column].stored) {
            parts[i].column = -1;
        }
    }
    return (struct key){parts, key.count};
}

struct unique_keys sqlite_unique_keys(struct sqlite_db *connection, const struct table_info *info, struct arena *arena)
{
    const struct builder builder = {&connection->db, info, arena};
    struct unique_keys unique = {.terms = "", .has_opaque = info->has_unparsed_index};
    size_t width = info->address.count + info->table.column_count;
    uint64_t signature = info->has_unparsed_index;
    for (size_t number = 0; number < info->index_count; number++) {
        const struct index_info *index = &info->indexes[number];
        if (!replaces_elsewhere(info, index)) {
            continue;
        }
        const char *terms = terms_of(&builder, index);
        bool is_hashed = unique.count < MOST_HASHES && width + index->key.count <= connection->most_columns &&
                         can_evaluate(&builder, index->key, terms);
        signature = text_hash(terms, signature + is_hashed) | 1;
        for (size_t i = 0; i < index->key.count; i++) {
            signature = text_hash(index->key.parts[i].collation, signature) | 1;
        }
        unique.has_opaque |= !is_hashed;
        if (is_hashed) {
            *ARENA_PUSH(arena, unique.keys, unique.count) = key_to_hash(&builder, index->key);
            unique.terms = arena_format(arena, "%s%s", unique.terms, terms);
            width += index->key.count;
        }
    }
    unique.signature = (int64_t)signature;
    return unique;
}

static bool is_ascii(struct value text)
{
    for (size_t i = 0; i < text.length; i++) {
        if ((text.bytes[i] & 0x80) != 0) {
            return false;
        }
    }
    return true;
}

/* NOCASE compares no bytes after a NUL. */
static uint64_t hash_without_case(struct value text, uint64_t hash)
{
    for (size_t i = 0; i < text.length && text.bytes[i] != '\0'; i++) {
        char letter = text.bytes[i];
        hash = (hash ^ (unsigned char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter)) * 0x100000001b3;
    }
    return hash;
}

static uint64_t hash_part(struct value value, const char *collation, uint64_t hash)
{
    if (value.tag == VALUE_REAL && value.real >= -0x1p63 && value.real < 0x1p63) {
        value = (double)(int64_t)value.real == value.real ? value_integer((int64_t)value.real) : value;
    } else if (value.tag == VALUE_TEXT && sqlite3_stricmp(collation, "NOCASE") == 0) {
        return hash_without_case(value, hash);
    } else if (value.tag == VALUE_TEXT && sqlite3_stricmp(collation, "RTRIM") == 0) {
        while (value.length > 0 && value.bytes[value.length - 1] == ' ') {
            value.length--;
        }
    }
    return value_hash(&value, hash);
}

bool sqlite_hash_unique_keys(const struct unique_keys *unique, sqlite3_stmt *select, int column, int64_t *hashes)
{
    bool is_certain = !unique->has_opaque;
    for (size_t i = 0; i < unique->count; i++) {
        const struct key *key = &unique->keys[i];
        uint64_t hash = 0xcbf29ce484222325;
        bool has_null = false;
        for (const struct key_part *part = key->parts; part < key->parts + key->count; part++) {
            struct value value = sqlite_column(select, column++);
            bool may_be_folded = part->column < 0 || sqlite3_stricmp(part->collation, "BINARY") != 0;
            is_certain &= value.tag != VALUE_TEXT || !may_be_folded || is_ascii(value);
            has_null |= value.tag == VALUE_NULL;
            hash = hash_part(value, part->collation, hash);
        }
        hashes[i] = has_null ? NO_HASH : (int64_t)(hash | 1);
    }
    return is_certain;
}
