#include "drivers/mysql/schema/describe.h"

#include "db/script.h"
#include "drivers/mysql/connection.h"
#include "drivers/mysql/schema/types.h"

static const char tables_sql[] = {
#include "drivers/mysql/sql/tables.sql.inc"
};
static const char columns_sql[] = {
#include "drivers/mysql/sql/columns.sql.inc"
};
static const char indexes_sql[] = {
#include "drivers/mysql/sql/indexes.sql.inc"
};
static const char actions_sql[] = {
#include "drivers/mysql/sql/actions.sql.inc"
};
static const char references_sql[] = {
#include "drivers/mysql/sql/references.sql.inc"
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct table *)a)->name, ((const struct table *)b)->name);
}

/* NULL for a table that was created after the list of tables was read. */
static struct table *table_named(const struct schema *schema, const char *name)
{
    return bsearch(&(struct table){.name = name}, schema->tables, schema->count, sizeof *schema->tables, compare_names);
}

static enum table_kind kind_of(const char *type, const char *engine)
{
    static const char *const storing[] = {"InnoDB", "MyISAM", "Aria", "MEMORY", "ARCHIVE", "CSV", "ROCKSDB"};
    if (text_equal(type, "VIEW") || text_equal(type, "SEQUENCE")) {
        return text_equal(type, "VIEW") ? TABLE_VIEW : TABLE_INTERNAL;
    }
    for (size_t i = 0; text_equal(type, "BASE TABLE") && i < COUNT_OF(storing); i++) {
        if (text_equal(engine, storing[i])) {
            return TABLE_ORDINARY;
        }
    }
    return TABLE_VIRTUAL;
}

static void take_tables(const struct db *db, const struct result *rows, struct arena *arena, struct schema *schema)
{
    enum {
        NAME,
        TYPE,
        ENGINE,
        ROWS,
        BYTES,
        COMMENT
    };
    schema->count = rows->row_count;
    schema->tables = ARENA_NEW(arena, struct table, schema->count);
    for (size_t i = 0; i < schema->count; i++) {
        schema->tables[i] =
            (struct table){.schema = db->driver->dialect.default_schema,
                           .awaits_indexes = text_equal(result_text(rows, i, COMMENT), AWAITS_INDEXES_COMMENT),
                           .name = result_text(rows, i, NAME),
                           .kind = kind_of(result_text(rows, i, TYPE), result_text(rows, i, ENGINE)),
                           .row_end = text_equal(result_text(rows, i, TYPE), "SYSTEM VERSIONED") ? "row_end" : NULL,
                           .untransactional = !text_equal(result_text(rows, i, ENGINE), "InnoDB"),
                           .estimated_rows = result_integer(rows, i, ROWS),
                           .estimated_bytes = result_integer(rows, i, BYTES)};
    }
    qsort(schema->tables, schema->count, sizeof *schema->tables, compare_names);
}

static void take_column(const struct result *rows, size_t row, struct table *table, struct arena *arena)
{
    enum {
        TABLE,
        NAME,
        DATA_TYPE,
        COLUMN_TYPE,
        LENGTH,
        PRECISION,
        SCALE,
        CHARSET,
        COLLATION,
        NOT_NULL,
        SELF_UPDATING,
        EXPRESSION,
        HAS_DEFAULT,
        IS_ROW_ID,
        DEFAULT
    };
    struct column column = {.name = result_text(rows, row, NAME),
                            .not_null = result_integer(rows, row, NOT_NULL),
                            .has_default = result_integer(rows, row, HAS_DEFAULT),
                            .is_row_id = result_integer(rows, row, IS_ROW_ID),
                            .self_updating = result_integer(rows, row, SELF_UPDATING),
                            .expression = result_text(rows, row, EXPRESSION),
                            .generated = result_text(rows, row, EXPRESSION) != NULL};
    struct my_declaration declared = {result_text(rows, row, DATA_TYPE), result_text(rows, row, COLUMN_TYPE),
                                      result_integer(rows, row, LENGTH), result_integer(rows, row, PRECISION),
                                      result_integer(rows, row, SCALE),  result_text(rows, row, CHARSET),
                                      result_text(rows, row, COLLATION)};
    column.default_sql = column.generated ? column.expression : result_text(rows, row, DEFAULT);
    my_describe_type(&declared, arena, &column);
    table->row_end = text_equal(column.expression, "ROW END") ? column.name : table->row_end;
    *ARENA_PUSH(arena, table->columns, table->column_count) = column;
}

/* An index with a part that is an expression is left out. */
static void take_index_part(const struct result *rows, size_t row, struct table *table, struct arena *arena)
{
    enum {
        TABLE,
        NAME,
        PLACE,
        COLUMN,
        NON_UNIQUE
    };
    const char *name = result_text(rows, row, COLUMN);
    int column = name != NULL ? table_find_column(table, name, true) : -1;
    if (text_equal(result_text(rows, row, NAME), "PRIMARY")) {
        if (column >= 0) {
            *ARENA_PUSH(arena, table->key, table->key_count) = (size_t)column;
            table->key_is_loose |= table->columns[column].generated;
        }
        return;
    }
    if (result_integer(rows, row, PLACE) == 1 && column >= 0) {
        *ARENA_PUSH(arena, table->indexes, table->index_count) =
            (struct index){.name = result_text(rows, row, NAME), .unique = !result_integer(rows, row, NON_UNIQUE)};
    }
    struct index *index = table->index_count > 0 ? &table->indexes[table->index_count - 1] : NULL;
    if (index != NULL && text_equal(index->name, result_text(rows, row, NAME))) {
        if (column >= 0) {
            *ARENA_PUSH(arena, index->columns, index->column_count) = (size_t)column;
        } else {
            table->index_count--;
        }
    }
}

static enum action action_named(const char *rule)
{
    return text_equal(rule, "CASCADE") ? ACTION_CASCADE : text_equal(rule, "SET NULL") ? ACTION_SET_NULL : ACTION_NONE;
}

static void take_action(const struct result *rows, size_t row, struct table *table, struct arena *arena)
{
    enum {
        TABLE,
        NAME,
        ON_DELETE,
        ON_UPDATE
    };
    *ARENA_PUSH(arena, table->references, table->reference_count) =
        (struct reference){.name = result_text(rows, row, NAME),
                           .on_delete = action_named(result_text(rows, row, ON_DELETE)),
                           .on_update = action_named(result_text(rows, row, ON_UPDATE))};
}

/* A placeholder with no column that the log could match, so any write to a new table of that name causes a gap. */
static const struct table *missing_parent(const char *name, struct arena *arena)
{
    struct table *table = ARENA_NEW(arena, struct table, 1);
    *table = (struct table){.name = name, .label = name};
    *ARENA_PUSH(arena, table->columns, table->column_count) = (struct column){.name = ""};
    return table;
}

/* The server compares stored bytes, so equal bytes mean equal values only if the two types are this similar. */
static bool are_stored_alike(const struct column *child, const struct column *parent)
{
    enum my_type type = my_type_of(child);
    return text_equal(child->type, parent->type) ||
           (child->type_id == parent->type_id && (type == MY_INTEGER || type == MY_VARCHAR));
}

/* If the parent is in another database, the reference's `parent` stays NULL. */
static void take_reference_part(const struct result *rows, size_t row, const struct schema *schema, struct table *table,
                                struct arena *arena)
{
    enum {
        TABLE,
        NAME,
        COLUMN,
        IS_LOCAL,
        PARENT,
        PARENT_COLUMN
    };
    for (size_t i = 0; i < table->reference_count; i++) {
        struct reference *reference = &table->references[i];
        if (!text_equal(reference->name, result_text(rows, row, NAME)) || !result_integer(rows, row, IS_LOCAL)) {
            continue;
        }
        reference->parent = schema_find(schema, table->schema, result_text(rows, row, PARENT));
        int column = table_find_column(table, result_text(rows, row, COLUMN), true);
        int parent_column = reference->parent != NULL
                                ? table_find_column(reference->parent, result_text(rows, row, PARENT_COLUMN), true)
                                : -1;
        if (column < 0) {
            continue;
        }
        if (parent_column < 0) {
            reference->parent = missing_parent(result_text(rows, row, PARENT), arena);
            parent_column = 0;
        }
        reference->spells_otherwise |=
            !are_stored_alike(&table->columns[column], &reference->parent->columns[parent_column]);
        size_t count = reference->column_count;
        *ARENA_PUSH(arena, reference->columns, count) = (size_t)column;
        *ARENA_PUSH(arena, reference->parent_columns, reference->column_count) = (size_t)parent_column;
    }
}

typedef void row_taker(const struct result *rows, size_t row, struct table *table, struct arena *arena);

static void take_each(const struct result *rows, row_taker *take, struct arena *arena, struct schema *schema)
{
    for (size_t row = 0; row < rows->row_count; row++) {
        struct table *table = table_named(schema, result_text(rows, row, 0));
        if (table != NULL) {
            take(rows, row, table, arena);
        }
    }
}

bool my_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err)
{
    enum {
        TABLES,
        COLUMNS,
        INDEXES,
        ACTIONS,
        REFERENCES
    };
    const char *queries[] = {tables_sql, columns_sql, indexes_sql, actions_sql, references_sql};
    struct result results[COUNT_OF(queries)] = {0};
    size_t count = my_of(db)->logs_cascades ? ACTIONS : COUNT_OF(queries);
    for (size_t i = 0; i < count; i++) {
        queries[i] = sql_format_template(db, arena, queries[i]);
    }
    if (!script_query(db, queries, count, arena, results, err)) {
        return false;
    }
    take_tables(db, &results[TABLES], arena, schema);
    take_each(&results[COLUMNS], take_column, arena, schema);
    take_each(&results[INDEXES], take_index_part, arena, schema);
    take_each(&results[ACTIONS], take_action, arena, schema);
    for (size_t row = 0; row < results[REFERENCES].row_count; row++) {
        struct table *table = table_named(schema, result_text(&results[REFERENCES], row, 0));
        if (table != NULL) {
            take_reference_part(&results[REFERENCES], row, schema, table, arena);
        }
    }
    return true;
}

bool my_show_table(struct db *db, const char *name, struct arena *arena, struct cursor *definition, struct error *err)
{
    struct result shown;
    if (!db_query(db, arena, &shown, err, "SHOW CREATE TABLE %N", name)) {
        return false;
    }
    *definition = cursor_over(result_value(&shown, 0, 1)->bytes, result_value(&shown, 0, 1)->length);
    return true;
}
