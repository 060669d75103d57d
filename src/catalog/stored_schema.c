#include "catalog/stored_schema.h"

#include <jansson.h>
#include <stddef.h>
#include <stdlib.h>

#include "model/column_diff.h"

/* A column is stored as an array of these. */
enum column_part {
    PART_NAME,
    PART_TYPE,
    PART_NUMBER,
    PART_NOT_NULL,
    PART_GENERATED,
    PART_KEY_PLACE, /* from 1, or 0; format 1 has 1 for every column of the key */
    PART_KIND,
    PART_FORM,
    PART_SIZE,
    PART_SCALE,
    PART_BOUNDED,
    PART_UNSIGNED,
    PART_TYPE_ID,
    PART_BINARY_VERSION,
    PART_FLAGS,
    PART_FIRST_TEXT
};

/* More fields of struct column, most of them for reading a dropped table or column. They are stored in this order. */
static const size_t flag_offsets[] = {
    offsetof(struct column, built_in),        offsetof(struct column, binary_safe),
    offsetof(struct column, rounds),          offsetof(struct column, loose_equality),
    offsetof(struct column, names_objects),   offsetof(struct column, unchecked_encoding),
    offsetof(struct column, always_identity), offsetof(struct column, is_strict),
    offsetof(struct column, is_rowid_alias)};
static const size_t text_offsets[] = {offsetof(struct column, base_type), offsetof(struct column, staged_type),
                                      offsetof(struct column, charset),   offsetof(struct column, collation),
                                      offsetof(struct column, selector),  offsetof(struct column, compared_as),
                                      offsetof(struct column, equality)};

static json_t *encode_column(const struct table *table, size_t index)
{
    const struct column *column = &table->columns[index];
    const char *fields = (const char *)column;
    int key_place = 0;
    int flags = 0;
    for (size_t i = 0; table_is_keyed(table) && i < table->key_count; i++) {
        key_place = table->key[i] == index ? (int)i + 1 : key_place;
    }
    for (size_t i = 0; i < COUNT_OF(flag_offsets); i++) {
        flags |= *(const bool *)(fields + flag_offsets[i]) << i;
    }
    json_t *parts = json_pack("[s, s, i, i, i, i, i, i, I, i, i, i, I, i, i]", column->name, column->type,
                              column->number, column->not_null, column->generated, key_place, column->kind,
                              column->form, (json_int_t)column->size, column->scale, column->bounded,
                              column->is_unsigned, (json_int_t)column->type_id, column->binary_version, flags);
    for (size_t i = 0; parts != NULL && i < COUNT_OF(text_offsets); i++) {
        json_t *text = json_string(*(const char *const *)(fields + text_offsets[i]));
        json_array_append_new(parts, text != NULL ? text : json_null());
    }
    return parts;
}

/* These tell a table from what it was before a column came, was rewritten, and went. NULL if there are none. */
static json_t *encode_dropped_rewrites(const struct table *table)
{
    json_t *numbers = NULL;
    for (const struct rewrite *rewrite = table->rewrites; rewrite < table->rewrites + table->rewrite_count; rewrite++) {
        int column = table_find_number(table, rewrite->number);
        if (column < 0 || column_is_dropped(&table->columns[column])) {
            numbers = numbers != NULL ? numbers : json_object();
            json_object_set_new(numbers, text_of_integer(rewrite->number).text, json_string(rewrite->type));
        }
    }
    return numbers;
}

const char *stored_schema_encode(const struct table *table, struct arena *arena)
{
    json_t *columns = json_array();
    bool ok = true;
    for (size_t i = 0, count = table_present_count(table); i < count; i++) {
        ok &= json_array_append_new(columns, encode_column(table, i)) == 0;
    }
    json_auto_t *whole = json_pack("{s:I, s:o, s:o*}", "id", (json_int_t)table->id, "columns", columns, "rewrites",
                                   encode_dropped_rewrites(table));
    SCOPED(free_at) char *text = ok ? json_dumps(whole, JSON_COMPACT) : NULL;
    return arena_text(arena, text);
}

static int64_t part_of(const json_t *parts, enum column_part part)
{
    return json_integer_value(json_array_get(parts, part));
}

/* Format 1 ends with PART_KEY_PLACE. */
static struct column decode_column(const json_t *parts, struct arena *arena)
{
    struct column column = {.name = arena_text(arena, json_string_value(json_array_get(parts, PART_NAME))),
                            .type = arena_text(arena, json_string_value(json_array_get(parts, PART_TYPE))),
                            .number = (int)part_of(parts, PART_NUMBER),
                            .not_null = part_of(parts, PART_NOT_NULL),
                            .generated = part_of(parts, PART_GENERATED),
                            .kind = json_array_size(parts) > PART_KIND ? (enum column_kind)part_of(parts, PART_KIND)
                                                                       : KIND_ANY,
                            .form = (enum column_form)part_of(parts, PART_FORM),
                            .size = part_of(parts, PART_SIZE),
                            .scale = (int)part_of(parts, PART_SCALE),
                            .bounded = part_of(parts, PART_BOUNDED),
                            .is_unsigned = part_of(parts, PART_UNSIGNED),
                            .type_id = (uint32_t)part_of(parts, PART_TYPE_ID),
                            .binary_version = (int)part_of(parts, PART_BINARY_VERSION)};
    char *fields = (char *)&column;
    for (size_t i = 0; i < COUNT_OF(flag_offsets); i++) {
        *(bool *)(fields + flag_offsets[i]) = part_of(parts, PART_FLAGS) >> i & 1;
    }
    for (size_t i = 0; i < COUNT_OF(text_offsets); i++) {
        *(const char **)(fields + text_offsets[i]) =
            arena_text(arena, json_string_value(json_array_get(parts, PART_FIRST_TEXT + i)));
    }
    return column;
}

static void add_to_key(struct table *table, const json_t *columns, size_t column, struct arena *arena)
{
    int64_t place = part_of(json_array_get(columns, column), PART_KEY_PLACE);
    size_t *slot = ARENA_PUSH(arena, table->key, table->key_count);
    for (; slot > table->key && part_of(json_array_get(columns, slot[-1]), PART_KEY_PLACE) > place; slot--) {
        *slot = slot[-1];
    }
    *slot = column;
}

struct table *stored_schema_decode(const char *text, const char *schema, const char *name, struct arena *arena)
{
    json_auto_t *whole = text != NULL ? json_loads(text, 0, NULL) : NULL;
    json_t *columns = json_object_get(whole, "columns");
    struct table *table = ARENA_NEW(arena, struct table, 1);
    *table = (struct table){.schema = schema,
                            .name = name,
                            .label = name,
                            .id = (uint32_t)json_integer_value(json_object_get(whole, "id"))};
    bool ok = json_array_size(columns) > 0;
    for (size_t i = 0; ok && i < json_array_size(columns); i++) {
        json_t *parts = json_array_get(columns, i);
        ok = json_is_string(json_array_get(parts, PART_NAME)) && json_is_string(json_array_get(parts, PART_TYPE));
        *ARENA_PUSH(arena, table->columns, table->column_count) = decode_column(parts, arena);
        if (part_of(parts, PART_KEY_PLACE)) {
            add_to_key(table, columns, i, arena);
        }
    }
    const char *number = NULL;
    json_t *type = NULL;
    json_object_foreach(json_object_get(whole, "rewrites"), number, type)
    {
        *ARENA_PUSH(arena, table->rewrites, table->rewrite_count) =
            (struct rewrite){(int)strtol(number, NULL, 10), arena_text(arena, json_string_value(type))};
    }
    return ok ? table : NULL;
}

bool stored_schema_is_format_1(const char *text)
{
    json_auto_t *whole = text != NULL ? json_loads(text, 0, NULL) : NULL;
    return json_array_size(json_array_get(json_object_get(whole, "columns"), 0)) <= PART_KIND;
}

bool stored_schema_is_dropped(const struct schema *tables, const char *text, const char *schema, const char *name)
{
    if (schema_find(tables, schema, name) != NULL) {
        return false;
    }
    SCOPED(arena_free) struct arena arena = {0};
    const struct table *former = stored_schema_decode(text, schema, name, &arena);
    return former != NULL && former->id != 0 && schema_find_renamed(tables, former) == NULL;
}

bool stored_schema_can_read(const struct column *column)
{
    return !text_equal(column->base_type, "money");
}

bool stored_schema_add_dropped(const struct db *source, struct schema *tables, const char *text, const char *schema,
                               const char *name, struct arena *arena)
{
    struct table *dropped = stored_schema_decode(text, schema, name, arena);
    /* Format 1 lacks the types' details, and a schema that notes an interrupted ALTER no longer fits its target. */
    bool is_readable = dropped != NULL && text_equal(stored_schema_encode(dropped, arena), text);
    /* The expressions of generated columns are gone with the table. */
    for (size_t i = 0; is_readable && i < dropped->column_count; i++) {
        is_readable = !dropped->columns[i].generated && stored_schema_can_read(&dropped->columns[i]);
    }
    if (!is_readable) {
        return false;
    }
    struct table *all = ARENA_NEW(arena, struct table, tables->count + 1);
    for (size_t i = 0; i < tables->count; i++) {
        all[i] = tables->tables[i];
        for (struct reference *reference = all[i].references; reference < all[i].references + all[i].reference_count;
             reference++) {
            reference->parent = reference->parent != NULL ? &all[reference->parent - tables->tables] : NULL;
        }
    }
    dropped->label = db_table_label(source, schema, name, arena);
    dropped->is_dropped = true;
    all[tables->count++] = *dropped;
    tables->tables = all;
    return true;
}

bool stored_schema_require_same(struct db *source, const struct source_table *source_tables, size_t count,
                                struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct schema tables;
    bool ok = db_describe_source(source, false, &arena, &tables, err);
    for (size_t i = 0; ok && i < count; i++) {
        const struct table *known = source_tables[i].table;
        const struct table *table = schema_find(&tables, known->schema, known->name);
        ok = (table != NULL && text_equal(stored_schema_encode(table, &arena), stored_schema_encode(known, &arena))) ||
             error_set(err, ERROR_RESTART, "table %s was altered", known->label);
    }
    return ok;
}
