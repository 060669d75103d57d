#include "drivers/mysql/history/reconcile.h"

#include "drivers/mysql/history/column_type.h"
#include "drivers/mysql/history/partitioning.h"
#include "drivers/mysql/schema/describe.h"

static const char table_details_sql[] = {
#include "drivers/mysql/sql/table_details.sql.inc"
};

enum detail {
    DETAIL_CHARSET,
    DETAIL_AUTO_INCREMENT,
    DETAIL_PARTITIONED
};

static const char *detail_of(const struct catalog_reading *catalog, const struct table *table, enum detail detail)
{
    for (size_t i = 0; i < catalog->details.row_count; i++) {
        if (result_integer(&catalog->details, i, 2) == detail &&
            text_equal(result_text(&catalog->details, i, 0), table->name)) {
            return result_text(&catalog->details, i, 1);
        }
    }
    return NULL;
}

/* A table that has just been dropped stays without a definition. */
bool catalog_reading_make(struct db *db, struct arena *arena, struct catalog_reading *catalog, struct error *err)
{
    bool ok = db_describe(db, arena, &catalog->schema, err) &&
              db_query_template(db, arena, &catalog->details, err, table_details_sql);
    catalog->definitions = ARENA_NEW(arena, struct cursor, catalog->schema.count);
    for (size_t i = 0; ok && i < catalog->details.row_count; i++) {
        const struct table *table = result_integer(&catalog->details, i, 2) == DETAIL_PARTITIONED
                                        ? reconcile_find_table(&catalog->schema, result_text(&catalog->details, i, 0))
                                        : NULL;
        ok = table == NULL ||
             my_show_table(db, table->name, arena, &catalog->definitions[table - catalog->schema.tables], err) ||
             err->kind == ERROR_STOP;
    }
    return ok;
}

static void adopt_partitioning(struct schema_version *version, const struct catalog_reading *catalog,
                               const struct table *table, struct arena *arena)
{
    struct cursor definition = catalog->definitions[table - catalog->schema.tables];
    partitioning_read(version, definition.at != NULL ? definition : cursor_over("", 0), arena);
}

const struct table *reconcile_find_table(const struct schema *schema, const char *name)
{
    const struct table *table = schema->count > 0 ? schema_find(schema, schema->tables[0].schema, name) : NULL;
    return table != NULL && table_can_have_history(table) ? table : NULL;
}

/* Columns keep their numbers by name. */
static void adopt(struct schema_version *version, const struct catalog_reading *catalog, const struct table *table,
                  bool keeps_initials, struct arena *arena)
{
    struct version_column *columns = ARENA_NEW(arena, struct version_column, table->column_count);
    const char *counter = detail_of(catalog, table, DETAIL_AUTO_INCREMENT);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        const struct version_column *known = schema_version_find(version, column->name);
        columns[i] =
            (struct version_column){.name = arena_text(arena, column->name),
                                    .type = arena_text(arena, column->type),
                                    .charset = arena_text(arena, column->charset),
                                    .collation = arena_text(arena, column->collation),
                                    .initial = known != NULL && keeps_initials ? known->initial : (struct value){0},
                                    .number = known != NULL ? known->number : ++version->last_number,
                                    .not_null = column->not_null,
                                    .is_key = table_key_includes(table, i),
                                    .generated = column->generated,
                                    .auto_increment = text_equal(column->name, counter)};
    }
    version->name = arena_text(arena, table->name);
    version->columns = columns;
    version->column_count = table->column_count;
    version->default_charset = arena_text(arena, detail_of(catalog, table, DETAIL_CHARSET));
    version->is_transactional = !table->untransactional;
    version->has_actions = table->reference_count > 0;
    adopt_partitioning(version, catalog, table, arena);
}

/* A new collation changes no value, but it may make keys equal that earlier changes held apart. */
static bool is_predicted(const struct version_column *predicted, const struct table *table, size_t index)
{
    const struct column *column = &table->columns[index];
    struct column_type expected = column_type_parse(predicted->type);
    struct column_type found = column_type_parse(column->type);
    return column_type_equal(&expected, &found) && text_equal(predicted->charset, column->charset) &&
           (predicted->collation == NULL || text_equal(predicted->collation, column->collation)) &&
           predicted->not_null == column->not_null && predicted->generated == column->generated &&
           predicted->is_key == table_key_includes(table, index);
}

static bool is_as_predicted(const struct schema_version *predicted, const struct table *table)
{
    bool same = predicted->column_count == table->column_count;
    for (size_t i = 0; same && i < table->column_count; i++) {
        same = schema_version_find(predicted, table->columns[i].name) == &predicted->columns[i] &&
               is_predicted(&predicted->columns[i], table, i);
    }
    return same;
}

/* On MariaDB this is also how a column that has become JSON differs from the prediction. */
static const char *describe_new_collation(const struct schema_version *predicted, const struct table *table,
                                          struct arena *arena)
{
    for (const struct column *column = table->columns; column < table->columns + table->column_count; column++) {
        const struct version_column *known = schema_version_find(predicted, column->name);
        if (known != NULL && known->collation != NULL && column->collation != NULL &&
            !text_equal(known->collation, column->collation)) {
            return arena_format(arena, "the collation of column %s was changed from %s to %s", column->name,
                                known->collation, column->collation);
        }
    }
    return NULL;
}

static void confirm_replayed(struct schema_history *history, struct table_history *known,
                             const struct catalog_reading *catalog, const struct table *table)
{
    struct schema_version *head = table_history_head(known);
    bool is_confirmed = is_as_predicted(head, table);
    const char *cause = describe_new_collation(head, table, &history->arena);
    const struct partitioning predicted = head->partitioning;
    adopt(head, catalog, table, is_confirmed && !known->is_uncertain, &history->arena);
    bool has_same_partitions = partitioning_is_predicted(&predicted, &head->partitioning);
    for (size_t i = known->confirmed; i < known->count; i++) {
        bool is_proven = is_confirmed && (has_same_partitions || known->versions[i].removed_count == 0);
        schema_version_raise_effect(&known->versions[i], is_proven ? VERSION_KEEPS_ROWS : VERSION_CHANGES_ROWS);
        known->versions[i].cause = cause != NULL ? cause : known->versions[i].cause;
    }
}

static bool has_other_partitions(const struct schema_version *head, const struct catalog_reading *catalog,
                                 const struct table *table)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct schema_version found = *head;
    adopt_partitioning(&found, catalog, table, &arena);
    return !partitioning_is_predicted(&head->partitioning, &found.partitioning);
}

static bool only_gained_columns(const struct schema_version *version, const struct table *table)
{
    size_t found = 0;
    for (size_t i = 0; found < version->column_count && i < table->column_count; i++) {
        found += text_equal(version->columns[found].name, table->columns[i].name) &&
                 is_predicted(&version->columns[found], table, i);
    }
    return found == version->column_count;
}

/* After DDL that the log does not show, no place can be given for a gap. The table gets a new id instead. */
static void reconcile_table(struct schema_history *history, struct table_history *known,
                            const struct catalog_reading *catalog, uint64_t place)
{
    const struct schema_version *head = table_history_head(known);
    const struct table *table = reconcile_find_table(&catalog->schema, head->name);
    if (table != NULL && known->confirmed < known->count) {
        confirm_replayed(history, known, catalog, table);
    } else if (table == NULL || !only_gained_columns(head, table)) {
        schema_history_add_version(history, known, place)->name = NULL;
    } else if (!schema_version_describes(head, table) || has_other_partitions(head, catalog, table)) {
        adopt(schema_history_add_version(history, known, place), catalog, table, true, &history->arena);
    }
}

static void start_table(struct schema_history *history, const struct catalog_reading *catalog,
                        const struct table *table, uint64_t place)
{
    struct table_history started = {.id = schema_history_new_id(history, table), .confirmed = 1, .is_unsaved = true};
    struct schema_version first = {.place = place};
    adopt(&first, catalog, table, false, &history->arena);
    *ARENA_PUSH(&history->arena, started.versions, started.count) = first;
    *ARENA_PUSH(&history->arena, history->tables, history->count) = started;
    history->is_unsaved = true;
}

void reconcile_history(struct schema_history *history, const struct catalog_reading *catalog, uint64_t place)
{
    for (size_t i = 0; i < history->count; i++) {
        struct table_history *known = &history->tables[i];
        if (table_history_head(known)->name != NULL) {
            reconcile_table(history, known, catalog, place);
        }
        known->confirmed = known->count;
        known->is_uncertain = false;
    }
    for (size_t i = 0; i < catalog->schema.count; i++) {
        const struct table *table = &catalog->schema.tables[i];
        if (catalog->is_watched[i] && schema_history_find(history, table->name) == NULL) {
            start_table(history, catalog, table, place);
        }
    }
}
