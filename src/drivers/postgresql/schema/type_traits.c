#include "drivers/postgresql/schema/type_traits.h"

#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/types.h"

enum {
    HAS_INFINITE_INTERVALS = 170000
};

enum {
    TYPE_ID,
    TYPE_IS_ENUM,
    TYPE_ELEMENT,
    TYPE_HAS_MONEY,
    TYPE_NAMES_OBJECTS,
    TYPE_EQUALITY
};

static const char type_traits_sql[] = {
#include "drivers/postgresql/sql/type_traits.sql.inc"
};

/* spillway_watch has an array column but is never replicated, and would cost every source this query. */
static bool needs_catalog(const struct table *table, const struct column *column)
{
    bool is_ours = table->kind == TABLE_INTERNAL && table_name_is_ours(table->name);
    return !is_ours && (!column->binary_safe || column->type_id == PG_MONEY_TYPE);
}

static bool is_domain(const struct column *column)
{
    size_t length = strlen(column->base_type);
    return strchr(column->type, '.') != NULL && (!text_starts_with(column->type, column->base_type) ||
                                                 (column->type[length] != '\0' && column->type[length] != '('));
}

bool pg_has_plain_row_type(const struct table *table)
{
    bool is_plain = table->id != 0;
    for (size_t i = 0; is_plain && i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        is_plain = (column->binary_safe || column->wire_format != WIRE_OTHER) && !is_domain(column);
    }
    return is_plain;
}

static bool is_binary_array(uint32_t element_type)
{
    struct column element = {.type_id = element_type};
    pg_describe_type(&element, -1);
    return element.binary_safe && element.form != FORM_DURATION && element_type != PG_MONEY_TYPE;
}

/* A target takes arrays in binary only inside records. */
static void limit_binary_arrays(const struct table *table)
{
    bool is_plain = pg_has_plain_row_type(table);
    for (struct column *column = table->columns; column < table->columns + table->column_count; column++) {
        column->wire_format = column->wire_format == WIRE_ARRAY && !is_plain ? WIRE_OTHER : column->wire_format;
    }
}

static void add_session_traits(const struct pg *pg, struct column *column)
{
    column->unchecked_encoding = text_equal(PQparameterStatus(pg->connection, "server_encoding"), "SQL_ASCII");
    /* The largest finite interval of older servers has the bytes of the infinite one. */
    column->binary_version = column->form == FORM_DURATION && pg->version >= HAS_INFINITE_INTERVALS;
    /* A domain over an enum has no equality, and an application may have given a domain or varchar one of its own. */
    column->compared_as = column->type_id == PG_VARCHAR_TYPE ? "text" : is_domain(column) ? column->base_type : NULL;
}

static void add_catalog_traits(const struct pg *pg, const struct result *traits, struct column *column,
                               struct arena *arena)
{
    size_t row = 0;
    while (row < traits->row_count && result_integer(traits, row, TYPE_ID) != column->type_id) {
        row++;
    }
    if (row == traits->row_count) {
        return;
    }
    column->wire_format = result_integer(traits, row, TYPE_IS_ENUM)                              ? WIRE_LABEL
                          : is_binary_array((uint32_t)result_integer(traits, row, TYPE_ELEMENT)) ? WIRE_ARRAY
                                                                                                 : WIRE_OTHER;
    column->equality = result_text(traits, row, TYPE_EQUALITY);
    column->names_objects = result_integer(traits, row, TYPE_NAMES_OBJECTS);
    /* The object may be gone by the time that Capture stages its name. */
    column->staged_type = column->names_objects ? "text" : NULL;
    if (result_integer(traits, row, TYPE_HAS_MONEY)) {
        column->currency = arena_text(arena, pg->currency);
        column->scale = pg->currency_scale;
    }
}

bool pg_add_type_traits(struct db *db, const struct table *tables, size_t count, struct arena *arena, struct error *err)
{
    struct sql ids = {.db = db};
    for (const struct table *table = tables; table < tables + count; table++) {
        for (size_t i = 0; i < table->column_count; i++) {
            add_session_traits(pg_of(db), &table->columns[i]);
            if (needs_catalog(table, &table->columns[i])) {
                sql_add(&ids, "%,%l", ids.text.length, (int64_t)table->columns[i].type_id);
            }
        }
    }
    struct result traits = {0};
    bool ok = ids.text.length == 0 || pg_query_catalog(db, arena, &traits, err, type_traits_sql, sql_text(&ids));
    sql_free(&ids);
    for (const struct table *table = tables; ok && table < tables + count; table++) {
        for (size_t i = 0; i < table->column_count; i++) {
            if (needs_catalog(table, &table->columns[i])) {
                add_catalog_traits(pg_of(db), &traits, &table->columns[i], arena);
            }
        }
        limit_binary_arrays(table);
    }
    return ok;
}
