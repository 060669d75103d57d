#include "db/key_range.h"

struct key_sink {
    struct row_sink sink;
    size_t width;
    struct arena *arena;
    struct value *key;
};

static bool is_numeral(const char *text)
{
    return text[0] != '\0' && text[strspn(text, "-.0123456789")] == '\0';
}

/* MySQL would compare a decimal with a string as two reals. */
static void add_literal(struct sql *sql, const struct column *column, const struct value *value, struct arena *arena)
{
    if (!value_has_bytes(value)) {
        sql_add(sql, "%l", value->integer);
    } else if (value->tag == VALUE_BLOB) {
        sql_add_blob(sql, value->bytes, value->length);
    } else {
        const char *text = arena_copy(arena, value->bytes, value->length);
        if (column->kind == KIND_DECIMAL && is_numeral(text)) {
            sql_add(sql, "%R", text);
        } else {
            sql_add(sql, "%S", text);
        }
    }
}

static void add_key_columns(struct sql *sql, const struct table *table)
{
    for (size_t i = 0; i < table->key_count; i++) {
        sql_add(sql, "%,%N", i, table->columns[table->key[i]].name);
    }
}

/* `strict` is the operator for all columns but the last. */
static void add_bound(struct sql *sql, const struct table *table, const struct value *key, const char *strict,
                      const char *last, struct arena *arena)
{
    sql_add(sql, "(");
    if (sql->db->driver->dialect.seeks_by_row_values) {
        add_key_columns(sql, table);
        sql_add(sql, ") %R (", last);
        for (size_t i = 0; i < table->key_count; i++) {
            sql_add(sql, "%,", i);
            add_literal(sql, &table->columns[table->key[i]], &key[i], arena);
        }
    } else {
        for (size_t deciding = 0; deciding < table->key_count; deciding++) {
            sql_add(sql, "%R", deciding > 0 ? " OR " : "");
            for (size_t i = 0; i <= deciding; i++) {
                const struct column *column = &table->columns[table->key[i]];
                sql_add(sql, "%&%N %R ", i, column->name,
                        i < deciding               ? "="
                        : i + 1 < table->key_count ? strict
                                                   : last);
                add_literal(sql, column, &key[i], arena);
            }
        }
    }
    sql_add(sql, ")");
}

const char *key_range_condition(const struct db *db, const struct table *table, const struct key_range *range,
                                struct arena *arena)
{
    struct sql sql = {.db = db};
    sql_add(&sql, "(%R)", range != NULL && range->condition != NULL ? range->condition : "1 = 1");
    if (range != NULL && range->after != NULL) {
        sql_add(&sql, " AND ");
        add_bound(&sql, table, range->after, ">", ">", arena);
    }
    if (range != NULL && range->until != NULL) {
        const struct column *first = &table->columns[table->key[0]];
        sql_add(&sql, " AND (");
        add_bound(&sql, table, range->until, "<", "<=", arena);
        /* SQLite lets a key be NULL, and such rows must belong to some range. */
        if (range->after == NULL && !first->not_null) {
            sql_add(&sql, " OR %N IS NULL", first->name);
        }
        sql_add(&sql, ")");
    }
    return sql_finish(&sql, arena);
}

static bool take_key(struct row_sink *sink, const struct value *row, struct error *err)
{
    (void)err;
    struct key_sink *found = (struct key_sink *)sink;
    found->key = row_copy(row, found->width, found->arena);
    return true;
}

bool key_range_find_key(struct db *db, const char *relation, const struct key_range *range, int64_t skipped,
                        struct arena *arena, const struct value **key, struct error *err)
{
    const struct table *table = range->table;
    enum encoding encoding = db->driver->dialect.own_encoding;
    SCOPED(arena_free) struct arena scratch = {0};
    struct column *columns = ARENA_NEW(&scratch, struct column, table->key_count);
    struct key_sink found = {{.take = take_key}, table->key_count, .arena = arena};
    struct sql names = {.db = db};
    for (size_t i = 0; i < table->key_count; i++) {
        columns[i] = table->columns[table->key[i]];
    }
    add_key_columns(&names, table);
    const char *list = sql_finish(&names, &scratch);
    const char *query = sql_format(db, &scratch, "SELECT %R FROM %R WHERE %R ORDER BY %R LIMIT 1 OFFSET %l", list,
                                   relation != NULL ? relation : sql_format(db, &scratch, "%O", table),
                                   key_range_condition(db, table, range, &scratch), list, skipped);
    bool ok = db->driver->sql->scan(db, query, columns, table->key_count, encoding, &found.sink, err);
    for (size_t i = 0; found.key != NULL && i < table->key_count; i++) {
        if (columns[i].kind == KIND_INTEGER) {
            found.key[i] = db_model_value(db, encoding, &columns[i], &found.key[i], arena);
        }
    }
    *key = found.key;
    return ok;
}

/* Text sorts alike only by a collation of the engine's own: PostgreSQL's depend on the machine's libraries. */
static bool sorts_alike(const struct column *source, const struct column *target, bool same_engine)
{
    if (source->kind == KIND_INTEGER && target->kind == KIND_INTEGER) {
        return true;
    }
    return same_engine && text_equal(source->type, target->type) && text_equal(source->base_type, target->base_type) &&
           (source->kind != KIND_TEXT || (source->charset != NULL && text_equal(source->collation, target->collation)));
}

bool key_range_fits_target(const struct db *source, const struct db *target, const struct mapping *mapping,
                           const struct table *table)
{
    size_t alike = 0;
    for (size_t place = 0; place < table->key_count && table->key_count == mapping->source->key_count; place++) {
        for (const struct mapped_column *column = mapping->columns; column < mapping->columns + mapping->column_count;
             column++) {
            alike += column->index == mapping->source->key[place] &&
                     column->target == &mapping->target->columns[table->key[place]] &&
                     (table->columns[table->key[place]].not_null || place == 0) &&
                     sorts_alike(column->source, column->target, source->driver == target->driver);
        }
    }
    return alike > 0 && alike == table->key_count;
}
