#include "drivers/sqlite/source/layout/layout.h"

#include "drivers/sqlite/statement.h"

/* A column is stored as a row of these. */
enum column_part {
    PART_NAME,
    PART_TYPE,
    PART_NUMBER,
    PART_GENERATED,
    PART_IS_KEY,
    PART_INITIAL,
    PART_COUNT
};

int64_t sqlite_signature_of(const struct table *table)
{
    SCOPED(arena_free) struct arena arena = {0};
    int64_t hash = (int64_t)(text_hash(table_signature(table, &arena), 0) | 1);
    return hash;
}

struct table sqlite_table_under(const struct table *table, int64_t signature)
{
    struct table earlier = *table;
    while (earlier.column_count > 0 && sqlite_signature_of(&earlier) != signature) {
        earlier.column_count = table_key_includes(table, earlier.column_count - 1) ? 0 : earlier.column_count - 1;
    }
    return earlier;
}

bool sqlite_layout_describes(const struct layout *layout, const struct table *table)
{
    const struct table *own = &layout->table;
    bool is_same = text_equal(own->name, table->name) && own->column_count == table_present_count(table) &&
                   (table->id == 0 || table->id == own->id) && sqlite_signature_of(own) == sqlite_signature_of(table);
    for (size_t i = 0; is_same && table->id != 0 && i < own->column_count; i++) {
        is_same = own->columns[i].number == table->columns[i].number;
    }
    return is_same;
}

bool sqlite_same_key(const struct table *a, const struct table *b)
{
    bool is_same = a->key_count == b->key_count;
    for (size_t i = 0; is_same && i < a->key_count; i++) {
        int column = table_find_number(b, a->columns[a->key[i]].number);
        is_same = column >= 0 && table_key_includes(b, (size_t)column);
    }
    return is_same;
}

bool sqlite_layout_store(struct sqlite_db *journal, struct layout *layout, struct error *err)
{
    const struct table *table = &layout->table;
    if (!db_number(&journal->db, &layout->serial, err, "SELECT coalesce(max(serial), 0) + 2 FROM layout")) {
        return false;
    }
    SCOPED(buffer_free) struct buffer columns = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        const struct value parts[PART_COUNT] = {value_text(column->name),
                                                value_text(column->type),
                                                value_integer(column->number),
                                                value_integer(column->generated),
                                                value_integer(table_key_includes(table, i)),
                                                column->initial};
        row_encode(parts, PART_COUNT, &columns);
    }
    const struct value row[] = {value_integer(layout->serial), value_integer(table->id), value_text(table->name),
                                value_bytes(VALUE_BLOB, columns.bytes, columns.length)};
    return sqlite_run_cached(journal, "INSERT INTO layout VALUES (?, ?, ?, ?)", row, COUNT_OF(row), err);
}

static bool decode_columns(const struct value *bytes, struct arena *arena, struct table *table)
{
    struct cursor in = cursor_over(bytes->bytes, value_has_bytes(bytes) ? bytes->length : 0);
    struct value parts[PART_COUNT];
    size_t count = 0;
    for (struct cursor rest = in; rest.remaining > 0 && !rest.overrun; count++) {
        row_decode(&rest, parts, PART_COUNT);
    }
    table->columns = ARENA_NEW(arena, struct column, count);
    while (in.remaining > 0) {
        row_decode(&in, parts, PART_COUNT);
        if (in.overrun || parts[PART_NAME].tag != VALUE_TEXT || parts[PART_TYPE].tag != VALUE_TEXT) {
            return false;
        }
        if (parts[PART_IS_KEY].integer != 0) {
            *ARENA_PUSH(arena, table->key, table->key_count) = table->column_count;
        }
        table->columns[table->column_count++] =
            (struct column){.name = arena_copy(arena, parts[PART_NAME].bytes, parts[PART_NAME].length),
                            .type = arena_copy(arena, parts[PART_TYPE].bytes, parts[PART_TYPE].length),
                            .number = (int)parts[PART_NUMBER].integer,
                            .generated = parts[PART_GENERATED].integer != 0,
                            .initial = parts[PART_INITIAL]};
    }
    return table->column_count > 0;
}

static bool decode(const struct sqlite_db *journal, const struct result *rows, size_t row, struct arena *arena,
                   struct layout *layout, struct error *err)
{
    const char *name = row < rows->row_count ? result_text(rows, row, 2) : NULL;
    *layout = (struct layout){.table = {.schema = "main", .name = name, .label = name}};
    if (name == NULL || !decode_columns(result_value(rows, row, 3), arena, &layout->table)) {
        return error_set(err, ERROR_GAP, "the list of columns in %s is damaged", journal->path);
    }
    layout->serial = result_integer(rows, row, 0);
    layout->table.id = (uint32_t)result_integer(rows, row, 1);
    return true;
}

bool sqlite_layout_read(struct sqlite_db *journal, int64_t serial, struct arena *arena, struct layout *layout,
                        struct error *err)
{
    struct result rows = {0};
    return db_query(&journal->db, arena, &rows, err, "SELECT * FROM layout WHERE serial = %l", serial) &&
           decode(journal, &rows, 0, arena, layout, err);
}

bool sqlite_layout_read_first(struct sqlite_db *journal, uint32_t table_id, struct arena *arena, struct layout *layout,
                              struct error *err)
{
    struct result rows = {0};
    return db_query(&journal->db, arena, &rows, err, "SELECT * FROM layout WHERE table_id = %l ORDER BY serial LIMIT 1",
                    (int64_t)table_id) &&
           decode(journal, &rows, 0, arena, layout, err);
}

bool sqlite_layout_find(struct sqlite_db *journal, const struct table *table, struct arena *arena,
                        struct layout *layout, struct error *err)
{
    struct result rows = {0};
    bool ok = db_query(&journal->db, arena, &rows, err, "SELECT * FROM layout WHERE name = %S ORDER BY serial DESC",
                       table->name);
    for (size_t i = 0; ok && i < rows.row_count; i++) {
        ok = decode(journal, &rows, i, arena, layout, err);
        if (ok && sqlite_layout_describes(layout, table)) {
            return true;
        }
    }
    *layout = (struct layout){0};
    return ok;
}
