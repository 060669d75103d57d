#include "drivers/sqlite/schema/objects.h"

static int compare_objects(const void *left, const void *right)
{
    const struct object *a = left;
    const struct object *b = right;
    int order = sqlite3_stricmp(a->table, b->table);
    return order != 0 ? order : (a->rowid > b->rowid) - (a->rowid < b->rowid);
}

static const char *text_or_empty(const struct result *result, size_t row, size_t column)
{
    const char *text = result_text(result, row, column);
    return text != NULL ? text : "";
}

bool sqlite_read_objects(struct sqlite_db *connection, const char *table, struct arena *arena, struct objects *objects,
                         struct error *err)
{
    struct result rows = {0};
    if (!db_query(&connection->db, arena, &rows, err,
                  "SELECT rowid, rootpage, type, name, tbl_name, sql FROM main.sqlite_schema "
                  "WHERE %S IS NULL OR tbl_name = %S COLLATE NOCASE",
                  table, table)) {
        return false;
    }
    struct object *items = ARENA_NEW(arena, struct object, rows.row_count);
    for (size_t i = 0; i < rows.row_count; i++) {
        items[i] = (struct object){.rowid = result_integer(&rows, i, 0),
                                   .root_page = result_integer(&rows, i, 1),
                                   .type = text_or_empty(&rows, i, 2),
                                   .name = text_or_empty(&rows, i, 3),
                                   .table = text_or_empty(&rows, i, 4),
                                   .sql = text_or_empty(&rows, i, 5)};
    }
    qsort(items, rows.row_count, sizeof *items, compare_objects);
    *objects = (struct objects){items, rows.row_count};
    return true;
}

struct objects sqlite_objects_of(struct objects objects, const char *table)
{
    size_t first = 0;
    for (size_t limit = objects.count; first < limit;) {
        size_t middle = first + (limit - first) / 2;
        if (sqlite3_stricmp(objects.items[middle].table, table) < 0) {
            first = middle + 1;
        } else {
            limit = middle;
        }
    }
    size_t end = first;
    while (end < objects.count && sqlite3_stricmp(objects.items[end].table, table) == 0) {
        end++;
    }
    return end > first ? (struct objects){objects.items + first, end - first} : (struct objects){0};
}

const struct object *sqlite_find_object(struct objects objects, const char *type, const char *name)
{
    for (size_t i = 0; i < objects.count; i++) {
        if (object_is(&objects.items[i], type) && sqlite3_stricmp(objects.items[i].name, name) == 0) {
            return &objects.items[i];
        }
    }
    return NULL;
}

const struct object *sqlite_find_table(struct objects objects, const char *name)
{
    objects = sqlite_objects_of(objects, name);
    const struct object *table = sqlite_find_object(objects, "table", name);
    return table != NULL ? table : sqlite_find_object(objects, "view", name);
}
