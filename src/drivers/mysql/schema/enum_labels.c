#include "drivers/mysql/schema/enum_labels.h"

#include "drivers/mysql/schema/types.h"
#include "drivers/mysql/tokens.h"

bool enum_labels_may_be_hidden(const struct column *column)
{
    static const char *const wide[] = {"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", NULL};
    return column->form == FORM_LABELS && column->charset != NULL && text_find_word(column->charset, wide, -1) >= 0 &&
           strchr(column->type, '?') != NULL;
}

/* A label can be written by its number, or in a SET by its bit, and then read back. */
static bool read_labels(struct db *db, const struct table *table, const struct column *column, struct arena *arena,
                        struct result *labels, struct error *err)
{
    struct sql numbers = {.db = db};
    struct cursor type = cursor_over(column->type, strlen(column->type));
    size_t count = 0;
    for (struct token token; (token = token_next(&type)).kind != TOKEN_END;) {
        if (token_is(token, "(") || token_is(token, ",")) {
            sql_add(&numbers, "%,(1 %R %z)", count, my_type_of(column) == MY_SET ? "<<" : "+", count);
            count++;
        }
    }
    return db_run(db, err,
                  "DROP TEMPORARY TABLE IF EXISTS spillway_labels;"
                  "CREATE TEMPORARY TABLE spillway_labels (%R) SELECT %N AS label FROM %T LIMIT 0;"
                  "INSERT INTO spillway_labels (label) VALUES %R",
                  db->driver->dialect.hidden_key, column->name, table, sql_finish(&numbers, arena)) &&
           db_query(db, arena, labels, err,
                    "SELECT CONVERT(label USING utf8mb4) FROM spillway_labels ORDER BY spillway_row") &&
           db_run(db, err, "DROP TEMPORARY TABLE spillway_labels");
}

static const char *type_with(struct db *db, const struct column *column, const struct result *labels,
                             struct arena *arena)
{
    struct sql type = {.db = db};
    sql_add(&type, "%R(", my_type_of(column) == MY_SET ? "set" : "enum");
    for (size_t i = 0; i < labels->row_count; i++) {
        sql_add(&type, "%,%S", i, result_text(labels, i, 0));
    }
    sql_add(&type, ")");
    return sql_finish(&type, arena);
}

bool enum_labels_restore(struct db *db, const struct table *table, size_t column, struct arena *arena,
                         const char **definition, struct error *err)
{
    const struct column *source = &table->columns[column];
    struct result labels;
    if (!enum_labels_may_be_hidden(source)) {
        return true;
    }
    bool is_revealed = read_labels(db, table, source, arena, &labels, err);
    if (!is_revealed && err->cause != CAUSE_NO_PRIVILEGE) {
        return false;
    }
    const char *type =
        is_revealed ? type_with(db, source, &labels, arena) : sql_format(db, arena, "varchar(%l)", source->size);
    struct cursor rest = cursor_over(*definition, strlen(*definition));
    (void)token_take_list(&rest, arena);
    /* The default has question marks too, and would then match no label. */
    struct cursor ahead = rest;
    struct token keyword = token_find(&ahead, "DEFAULT");
    struct token value = token_next(&ahead);
    bool drops_default = value.kind == TOKEN_STRING && memchr(value.start, '?', value.length) != NULL &&
                         strstr(type, arena_copy(arena, value.start, value.length)) == NULL;
    *definition =
        sql_format(db, arena, "%N %R%R%R", source->name, type,
                   arena_copy(arena, rest.at, drops_default ? (size_t)(keyword.start - rest.at) : rest.remaining),
                   drops_default ? ahead.at : "");
    return true;
}
