#include "drivers/sqlite/source/shadow/shadow_rows.h"

#include "drivers/sqlite/source/layout/converter.h"
#include "drivers/sqlite/statement.h"

bool sqlite_shadow_find(struct sqlite_db *journal, const struct table *table, int64_t *id, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct layout layout = {0};
    return sqlite_layout_find(journal, table, &arena, &layout, err) &&
           sqlite_query_numbers(journal, "SELECT id FROM shadowed WHERE layout = ?", NUMBERS(layout.serial),
                                INTO_ONE(id), err);
}

bool sqlite_shadow_read_rows(struct sqlite_db *journal, int64_t id, const struct table *table, const char *where,
                             struct row_sink *sink, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct converter converter = {.journal = journal, .arena = &arena};
    sqlite3_stmt *select = NULL;
    int64_t serial = 0;
    bool has_row = false;
    bool ok =
        db_number(&journal->db, &serial, err, "SELECT layout FROM shadowed WHERE id = %l", id) &&
        sqlite_layout_read(journal, serial, &arena, &converter.to, err) &&
        sqlite_prepare(journal, sql_format(&journal->db, &arena, "SELECT layout, row FROM shadow_%l%R", id, where),
                       &select, err);
    size_t width = converter.to.table.column_count + table->column_count - table_present_count(table);
    struct value *row = ARENA_NEW(&arena, struct value, width);
    for (size_t i = converter.to.table.column_count; i < width; i++) {
        row[i] = NULL_VALUE;
    }
    while (ok && (ok = sqlite_step(journal, select, &has_row, err)) && has_row) {
        ok = sqlite_converter_decode(&converter, sqlite3_column_int64(select, 0), sqlite_column(select, 1), row, err) &&
             sink->take(sink, row, err);
    }
    sqlite3_finalize(select);
    return ok;
}
