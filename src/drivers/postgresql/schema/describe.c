#include "drivers/postgresql/schema/describe.h"

#include "db/script.h"
#include "db/sqlstate.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/generation.h"
#include "drivers/postgresql/schema/type_traits.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/schema/user_types.h"

static const char tables_sql[] = {
#include "drivers/postgresql/sql/tables.sql.inc"
};
static const char columns_sql[] = {
#include "drivers/postgresql/sql/columns.sql.inc"
};
static const char indexes_sql[] = {
#include "drivers/postgresql/sql/indexes.sql.inc"
};

static enum table_kind kind_named(const char *name)
{
    static const char *const names[] = {
        [TABLE_ORDINARY] = "ordinary", [TABLE_PARTITIONED] = "partitioned", [TABLE_PARTITION] = "partition",
        [TABLE_VIEW] = "view",         [TABLE_VIRTUAL] = "foreign",         [TABLE_UNLOGGED] = "unlogged",
    };
    for (size_t kind = 0; kind < COUNT_OF(names); kind++) {
        if (text_equal(name, names[kind])) {
            return (enum table_kind)kind;
        }
    }
    return TABLE_INTERNAL;
}

static struct column read_column(const struct result *columns, size_t row)
{
    enum {
        TABLE,
        NAME,
        TYPE,
        BASE_TYPE,
        TYPE_ID,
        MODIFIER,
        NOT_NULL,
        ALWAYS_IDENTITY,
        EXPRESSION,
        COLLATION,
        HAS_DEFAULT,
        NUMBER,
        LOOSE_EQUALITY,
        ENVIRONMENT,
        DEFAULT
    };
    struct column column = {
        .name = result_text(columns, row, NAME),
        .type = result_text(columns, row, TYPE),
        .base_type = result_text(columns, row, BASE_TYPE),
        .type_id = (uint32_t)result_integer(columns, row, TYPE_ID),
        .not_null = result_integer(columns, row, NOT_NULL),
        .generated = result_text(columns, row, EXPRESSION) != NULL,
        .always_identity = result_integer(columns, row, ALWAYS_IDENTITY),
        .expression = result_text(columns, row, EXPRESSION),
        .environment = result_text(columns, row, ENVIRONMENT),
        .collation = result_text(columns, row, COLLATION),
        .has_default = result_integer(columns, row, HAS_DEFAULT),
        .loose_equality = result_integer(columns, row, LOOSE_EQUALITY),
        .number = (int)result_integer(columns, row, NUMBER),
    };
    column.default_sql = column.generated ? column.expression : result_text(columns, row, DEFAULT);
    pg_describe_type(&column, result_integer(columns, row, MODIFIER));
    return column;
}

static void read_index_column(const struct result *indexes, size_t row, struct table *table, struct arena *arena)
{
    enum {
        TABLE,
        NAME,
        PRIMARY,
        DEFERRABLE,
        COLUMN,
        UNIQUE
    };
    const char *name = result_text(indexes, row, NAME);
    size_t column = (size_t)table_find_column(table, result_text(indexes, row, COLUMN), false);
    if (table->columns == NULL || column >= table->column_count) {
        return;
    }
    if (result_integer(indexes, row, PRIMARY)) {
        *ARENA_PUSH(arena, table->key, table->key_count) = column;
        table->key_is_loose |= result_integer(indexes, row, DEFERRABLE) || table->columns[column].generated;
        return;
    }
    if (table->index_count == 0 || !text_equal(table->indexes[table->index_count - 1].name, name)) {
        *ARENA_PUSH(arena, table->indexes, table->index_count) =
            (struct index){.name = name,
                           .unique = result_integer(indexes, row, UNIQUE),
                           .is_deferrable = result_integer(indexes, row, DEFERRABLE)};
    }
    struct index *index = &table->indexes[table->index_count - 1];
    *ARENA_PUSH(arena, index->columns, index->column_count) = column;
}

/* All three results are sorted by table. Moves *row to the table's next row, and returns whether there is one. */
static bool seek(const struct result *result, size_t *row, const struct table *table)
{
    while (*row < result->row_count && result_integer(result, *row, 0) < table->id) {
        ++*row;
    }
    return *row < result->row_count && result_integer(result, *row, 0) == table->id;
}

enum {
    TABLES,
    COLUMNS,
    INDEXES,
    RESULT_COUNT
};

/* With no search path, every name in the engine's SQL text comes qualified. */
static bool query_catalog(struct db *db, const char *environment_sql, struct arena *arena, struct result *results,
                          struct error *err)
{
    SCOPED(arena_free) struct arena texts = {0};
    const char *queries[] = {[TABLES] = sql_format(db, &texts, PG_EMPTY_SEARCH_PATH PG_NO_MERGE_JOINS "%R",
                                                   sql_format_template(db, &texts, tables_sql, AWAITS_INDEXES_COMMENT)),
                             [COLUMNS] = sql_format_template(db, &texts, columns_sql, environment_sql),
                             [INDEXES] = sql_format_template(db, &texts, indexes_sql)};
    return script_read(db, queries, RESULT_COUNT, arena, results, err);
}

/* Planning the query for the environment of generated columns takes longer than all the rest, and few have any. */
static bool query_tables(struct db *db, struct arena *arena, struct result *results, struct error *err)
{
    if (!query_catalog(db, "NULL::text", arena, results, err)) {
        return false;
    }
    for (size_t row = 0; row < results[COLUMNS].row_count; row++) {
        if (read_column(&results[COLUMNS], row).generated) {
            return query_catalog(db, pg_generation_environment_sql(db, arena), arena, results, err);
        }
    }
    return true;
}

static bool describe_tables(struct db *db, struct arena *arena, struct schema *schema, struct error *err)
{
    struct result results[RESULT_COUNT];
    if (!query_tables(db, arena, results, err)) {
        return false;
    }
    const struct result tables = results[TABLES];
    const struct result columns = results[COLUMNS];
    const struct result indexes = results[INDEXES];
    schema->count = tables.row_count;
    schema->tables = ARENA_NEW(arena, struct table, schema->count);
    for (size_t i = 0, column = 0, index = 0; i < schema->count; i++) {
        struct table *table = &schema->tables[i];
        *table = (struct table){.id = (uint32_t)result_integer(&tables, i, 0),
                                .schema = result_text(&tables, i, 1),
                                .name = result_text(&tables, i, 2),
                                .kind = kind_named(result_text(&tables, i, 3)),
                                .estimated_rows = result_integer(&tables, i, 4),
                                .estimated_bytes = result_integer(&tables, i, 5),
                                .has_partitions = result_integer(&tables, i, 6) != 0,
                                .awaits_indexes = result_integer(&tables, i, 7) != 0};
        for (; seek(&columns, &column, table); column++) {
            *ARENA_PUSH(arena, table->columns, table->column_count) = read_column(&columns, column);
        }
        for (; seek(&indexes, &index, table); index++) {
            read_index_column(&indexes, index, table, arena);
        }
    }
    return pg_add_type_traits(db, schema->tables, schema->count, arena, err) &&
           pg_add_user_types(db, schema, arena, err);
}

/* Printing a default fails if its table and its type have been dropped since the query began. */
bool pg_describe(struct db *db, struct arena *arena, struct schema *schema, struct error *err)
{
    if (describe_tables(db, arena, schema, err)) {
        return true;
    }
    if (sqlstate_matches(err, "XX000") || sqlstate_matches(err, "22P03")) {
        err->kind = ERROR_RETRY;
    }
    return false;
}

bool pg_describe_results(struct db *db, const char *const *expressions, size_t count, const char *from,
                         struct arena *arena, struct column *columns, struct error *err)
{
    struct sql sql = {.db = db};
    for (size_t i = 0; i < count; i++) {
        sql_add(&sql, "%,%R", i, expressions[i]);
    }
    PGresult *empty = NULL;
    if (!pg_send(db, sql_format(db, arena, "SELECT %R %R LIMIT 0", sql_finish(&sql, arena), from), err) ||
        !pg_collect(db, &empty, err)) {
        return false;
    }
    bool ok =
        (size_t)PQnfields(empty) == count || error_set(err, ERROR_STOP, "the expression gives more than one column");
    for (int i = 0; ok && (size_t)i < count; i++) {
        columns[i] = (struct column){.type_id = PQftype(empty, i)};
        pg_describe_type(&columns[i], PQfmod(empty, i));
        sql_add(&sql, "%,format_type(%l, %d), format_type(%l, -1)", (size_t)i, (int64_t)columns[i].type_id,
                PQfmod(empty, i), (int64_t)columns[i].type_id);
    }
    PQclear(empty);
    struct result names;
    ok = ok && db_query(db, arena, &names, err, "SET LOCAL search_path = ''; SELECT %R", sql_finish(&sql, arena));
    for (size_t i = 0; ok && i < count; i++) {
        columns[i].type = result_text(&names, 0, 2 * i);
        columns[i].base_type = result_text(&names, 0, 2 * i + 1);
    }
    return ok && pg_add_type_traits(db, &(struct table){.columns = columns, .column_count = count}, 1, arena, err);
}

void pg_add_staged(struct sql *sql, const char *name, const struct column *source)
{
    sql_add(sql, "CAST(%N AS %R)", name, source->base_type);
    if (source->collation != NULL) {
        sql_add(sql, " COLLATE %R", source->collation);
    }
}
