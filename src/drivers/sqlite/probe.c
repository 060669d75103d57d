#include "drivers/sqlite/probe.h"

#include "drivers/sqlite/statement.h"

struct builder {
    struct db *db;
    const struct shape *shape;
    struct arena *arena;
    struct probe probe;
};

/* Otherwise 'a' may replace 'A', or 1 may replace 1.0. */
static bool equal_keys_are_identical(const struct shape *shape, struct key key)
{
    for (size_t i = 0; i < key.count; i++) {
        if (sqlite3_stricmp(key.parts[i].collation, "BINARY") != 0 ||
            shape->table.columns[key.parts[i].column].type_id == AFFINITY_NONE) {
            return false;
        }
    }
    return true;
}

bool sqlite_needs_probe(const struct shape *shape, const struct index_shape *index)
{
    if (index->primary && shape->without_rowid) {
        return !equal_keys_are_identical(shape, index->key);
    }
    for (size_t i = 0; shape->rowid_column >= 0 && i < index->key.count; i++) {
        if (index->key.parts[i].column == shape->rowid_column) {
            return false;
        }
    }
    return index->unique;
}

/* Whether the token stands where a column could. */
static bool is_operand(struct tokens tokens, size_t index)
{
    enum token_kind kind = tokens.items[index].kind;
    return (kind == TOKEN_WORD || kind == TOKEN_QUOTED_NAME) && !sqlite_token_is(tokens, index + 1, "(") &&
           !sqlite_token_is(tokens, index + 1, ".") && !sqlite_token_is(tokens, index - 1, "COLLATE") &&
           !sqlite_token_is(tokens, index - 1, "AS");
}

static int column_at(const struct builder *builder, struct tokens tokens, size_t index)
{
    if (!is_operand(tokens, index)) {
        return -1;
    }
    return table_find_column(&builder->shape->table, sqlite_token_name(&tokens.items[index], builder->arena), true);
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

static void mark_inputs_of_generated(struct builder *builder)
{
    const struct table *table = &builder->shape->table;
    bool *expanded = ARENA_NEW(builder->arena, bool, table->column_count);
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < table->column_count; i++) {
            if (builder->probe.columns[i] && table->columns[i].generated && !expanded[i]) {
                mark_columns(builder, sqlite_generation_of(builder->shape, i), builder->probe.columns);
                builder->probe.reads_generated = expanded[i] = again = true;
            }
        }
    }
}

static bool names_rowid(const char *name)
{
    return sqlite3_stricmp(name, "rowid") == 0 || sqlite3_stricmp(name, "oid") == 0 ||
           sqlite3_stricmp(name, "_rowid_") == 0;
}

/* Drops the table's name before columns, and respells "strings", which a connection may be set to refuse. */
static const char *portable_text(const struct builder *builder, struct tokens tokens)
{
    struct sql sql = {.db = builder->db};
    for (size_t i = 0; i < tokens.count; i++) {
        const struct token *token = &tokens.items[i];
        const char *name = sqlite_token_name(token, builder->arena);
        sql_add(&sql, "%R", i > 0 && token->spaced ? " " : "");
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

/* NULL if the default calls one of the application's functions, which not every writer need have. */
static const char *usable_default(const struct builder *builder, const char *default_sql)
{
    struct tokens tokens = sqlite_tokenize(default_sql, builder->arena);
    const char *text = portable_text(builder, tokens);
    sqlite3_stmt *statement = NULL;
    struct error ignored;
    bool compiles = sqlite_prepare(sqlite_of(builder->db), sql_format(builder->db, builder->arena, "SELECT %R", text),
                                   &statement, &ignored);
    sqlite3_finalize(statement);
    if (compiles) {
        return text;
    }
    /* A lone name is taken for a string. */
    return tokens.count == 1
               ? sql_format(builder->db, builder->arena, "%S", sqlite_token_name(tokens.items, builder->arena))
               : NULL;
}

/* REPLACE stores the default where NULL is not allowed. */
static const char *new_value(const struct builder *builder, size_t index)
{
    const struct column *column = &builder->shape->table.columns[index];
    const char *default_sql = builder->shape->columns[index].default_sql;
    default_sql = column->not_null && default_sql != NULL ? usable_default(builder, default_sql) : NULL;
    return default_sql != NULL
               ? sql_format(builder->db, builder->arena, "coalesce(NEW.%N, %R)", column->name, default_sql)
               : sql_format(builder->db, builder->arena, "NEW.%N", column->name);
}

/* The index's WHERE guards NEW too, since the expression may fail on rows that the index leaves out. */
static void add_expression(struct builder *builder, struct sql *sql, struct tokens expression, const char *collation,
                           struct tokens where)
{
    const struct table *table = &builder->shape->table;
    expression.count -= sqlite_token_is(expression, expression.count - 1, "ASC") ||
                        sqlite_token_is(expression, expression.count - 1, "DESC");
    bool *inputs = ARENA_NEW(builder->arena, bool, table->column_count);
    mark_columns(builder, expression, inputs);
    mark_columns(builder, where, inputs);
    const char *text = portable_text(builder, expression);
    sql_add(sql, "(%R) COLLATE %N = (SELECT %R FROM (SELECT NULL", text, collation, text);
    for (size_t i = 0; i < table->column_count; i++) {
        if (inputs[i]) {
            builder->probe.columns[i] = true;
            sql_add(sql, ", %R AS %N", new_value(builder, i), table->columns[i].name);
        }
    }
    sql_add(sql, ")%R%R)", where.count > 0 ? " WHERE " : "", portable_text(builder, where));
}

struct probe sqlite_probe_for(struct sqlite_db *connection, const struct shape *shape, const struct index_shape *index,
                              struct arena *arena)
{
    struct builder builder = {.db = &connection->db, .shape = shape, .arena = arena};
    builder.probe.columns = ARENA_NEW(arena, bool, shape->table.column_count);
    struct tokens definition = sqlite_tokenize(index->sql, arena);
    struct tokens where = sqlite_tokens_after(sqlite_tokens_tail(definition), "WHERE");
    struct sql sql = {.db = builder.db};
    if (where.count > 0) {
        mark_columns(&builder, where, builder.probe.columns);
        sql_add(&sql, "(%R) AND ", portable_text(&builder, where));
    }
    for (size_t i = 0; i < index->key.count; i++) {
        const struct key_part *part = &index->key.parts[i];
        sql_add(&sql, "%&", i);
        if (part->column >= 0) {
            builder.probe.columns[part->column] = true;
            sql_add(&sql, "%R = %R", part->term, new_value(&builder, (size_t)part->column));
        } else {
            add_expression(&builder, &sql, sqlite_tokens_item(definition, i), part->collation, where);
        }
    }
    mark_inputs_of_generated(&builder);
    builder.probe.condition = sql_finish(&sql, arena);
    return builder.probe;
}
