/* Builds and validates the queries that evaluate a member's predicate and expressions. */
#include "capture/staging/filter_sql.h"

#include <ctype.h>

#include "base/clock.h"
#include "db/sql/fragment.h"

static bool is_wanted(const struct filter_sql *filter, size_t column)
{
    return filter->wanted == NULL || filter->wanted[column];
}

bool filter_sql_mentions(const struct db *db, const struct filter_sql *filter, const char *name)
{
    bool found =
        fragment_mentions(db, filter->predicate, name) || fragment_mentions(db, filter->change_predicate, name);
    for (size_t i = 0; !found && i < filter->computation_count; i++) {
        found = fragment_mentions(db, filter->computations[i].sql, name);
    }
    return found;
}

/* The name of the column's before image; NULL if a real column has that name. */
static char *image_name(const struct table *source, size_t column, struct arena *arena)
{
    char *name = arena_format(arena, BEFORE_PREFIX "%s", source->columns[column].name);
    return table_find_column(source, name, true) < 0 ? name : NULL;
}

bool filter_sql_mentions_image(const struct db *db, const struct filter_sql *filter, size_t column)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *name = filter_sql_is_used(filter) ? image_name(filter->source, column, &arena) : NULL;
    return name != NULL && filter_sql_mentions(db, filter, name);
}

bool filter_sql_moves_rows(const struct db *db, const struct filter_sql *filter)
{
    const struct filter_sql predicates = {
        .source = filter->source, .predicate = filter->predicate, .change_predicate = filter->change_predicate};
    bool moves = false;
    for (size_t i = 0; filter_sql_is_used(&predicates) && i < filter->source->column_count; i++) {
        if (filter_sql_mentions_image(db, &predicates, i)) {
            return false;
        }
        moves |= fragment_mentions(db, filter->predicate, filter->source->columns[i].name);
    }
    return moves && !filter->groups && table_is_keyed(filter->source);
}

/* The column's name in the input table; NULL if it is not there. */
static const char *stored_name(const struct filter_sql *filter, const struct filter_input *input, size_t column,
                               bool before)
{
    const struct cd_layout *staged = input->staged;
    if (staged == NULL) {
        return !column_is_dropped(&filter->source->columns[column]) ? filter->source->columns[column].name : NULL;
    }
    size_t place = before && staged->before[column] != 0 ? staged->before[column] : staged->after[column];
    return place != 0 ? staged->table.columns[place].name : NULL;
}

/* Values are selected as they are stored, and not as the expressions see them, so that no conversion alters them. */
static void add_stored(struct sql *sql, const struct filter_sql *filter, const struct filter_input *input,
                       size_t column, bool as_old_key)
{
    const char *name =
        is_wanted(filter, column) ? stored_name(filter, input, column, input->before || as_old_key) : NULL;
    if (name == NULL) {
        sql_add(sql, "NULL");
    } else if (filter_sql_is_used(filter)) {
        sql_add(sql, "spillway_%R_%z", as_old_key ? "old" : "value", column);
    } else {
        sql_add(sql, "%N", name);
    }
}

static void add_suffix(struct sql *sql, const struct column *column)
{
    const char *suffix = sql->db->driver->dialect.real_suffix;
    sql_add(sql, "%R", suffix != NULL && column->kind == KIND_REAL ? suffix : "");
}

const char *filter_sql_select_list(const struct db *db, const struct filter_sql *filter,
                                   const struct filter_input *input, struct arena *arena)
{
    const struct table *source = filter->source;
    struct sql sql = {.db = db};
    for (size_t i = 0; i < source->column_count; i++) {
        sql_add(&sql, "%,", i);
        const char *selector = input->staged == NULL ? source->columns[i].selector : NULL;
        sql_add(&sql, "%R%R", selector != NULL ? selector : "", selector != NULL ? "(" : "");
        add_stored(&sql, filter, input, i, false);
        sql_add(&sql, "%R", selector != NULL ? ")" : "");
        if (input->staged == NULL) {
            add_suffix(&sql, &source->columns[i]);
        }
    }
    for (size_t i = 0; i < filter->computation_count; i++) {
        sql_add(&sql, ", (%R\n)", filter->computations[i].sql);
        add_suffix(&sql, &filter->rows.columns[source->column_count + i]);
    }
    for (size_t i = 0; input->old_key && i < source->key_count; i++) {
        sql_add(&sql, ", ");
        add_stored(&sql, filter, input, source->key[i], true);
    }
    return sql_finish(&sql, arena);
}

const char *filter_sql_column(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                              size_t column, struct arena *arena)
{
    struct sql sql = {.db = db};
    if (column < filter->source->column_count) {
        add_stored(&sql, filter, input, column, false);
    } else {
        sql_add(&sql, "(%R\n)", filter->computations[column - filter->source->column_count].sql);
    }
    return sql_finish(&sql, arena);
}

static void add_visible(struct sql *sql, const struct filter_sql *filter, const struct filter_input *input,
                        size_t column, bool before)
{
    if (input->staged != NULL) {
        sql->db->driver->storage->add_staged(sql, stored_name(filter, input, column, before),
                                             &filter->source->columns[column]);
    } else {
        sql_add(sql, "%N", filter->source->columns[column].name);
    }
}

/* A case-sensitive engine folds unquoted names, so it gets the image under both spellings. */
static void add_image(struct sql *sql, const struct filter_sql *filter, const struct filter_input *input, size_t column,
                      struct arena *arena)
{
    char *name = image_name(filter->source, column, arena);
    bool has_image = input->staged != NULL && input->staged->before[column] != 0;
    for (int spelling = 0; spelling < (sql->db->driver->dialect.ignores_case ? 1 : 2); spelling++) {
        sql_add(sql, ", %R", has_image ? "" : "CASE WHEN 1 = 0 THEN ");
        add_visible(sql, filter, input, column, true);
        sql_add(sql, "%R AS %N", has_image ? "" : " END", name);
        for (char *at = name; *at != '\0'; at++) {
            *at = (char)tolower((unsigned char)*at);
        }
    }
}

static void add_column(struct sql *sql, const struct filter_sql *filter, const struct filter_input *input,
                       size_t column, struct arena *arena)
{
    const char *name = filter->source->columns[column].name;
    if (stored_name(filter, input, column, false) == NULL) {
        return;
    }
    if (is_wanted(filter, column)) {
        sql_add(sql, ", %N AS spillway_value_%z", stored_name(filter, input, column, input->before), column);
    }
    if (input->old_key && table_key_includes(filter->source, column)) {
        sql_add(sql, ", %N AS spillway_old_%z", stored_name(filter, input, column, true), column);
    }
    bool is_own = false;
    for (enum own_column own = OWN_COMMITSEQ; own <= OWN_LOGMARKER; own++) {
        is_own |= text_equal(name, own_column_describe(own).name);
    }
    if (!is_own && filter_sql_mentions(sql->db, filter, name)) {
        sql_add(sql, ", ");
        add_visible(sql, filter, input, column, input->before);
        sql_add(sql, " AS %N", name);
    }
    if (filter_sql_mentions_image(sql->db, filter, column)) {
        add_image(sql, filter, input, column, arena);
    }
}

/* To a load, each row is an insert that happens now. */
static void add_own_columns(struct sql *sql, const struct filter_input *input, struct arena *arena)
{
    for (enum own_column own = OWN_COMMITSEQ; own <= OWN_LOGMARKER; own++) {
        struct column column = own_column_describe(own);
        sql_add(sql, "%,", (size_t)own);
        if (!input->has_changes && (input->staged != NULL || table_find_column(input->table, column.name, false) < 0)) {
            const char *value = own == OWN_OPERATION ? "'I'"
                                : own == OWN_LOGMARKER
                                    ? sql_format(sql->db, arena, "%W", input->moment != 0 ? input->moment : clock_utc())
                                    : "NULL";
            sql_add(sql, "CAST(%R AS %R) AS ", value, db_cast_type(sql->db, column.kind));
        }
        sql_add(sql, "%R", column.name);
    }
}

const char *filter_sql_from(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                            struct arena *arena)
{
    const struct table *table = input->table;
    bool may_have_children = input->staged == NULL && (table->kind == TABLE_ORDINARY || table->kind == TABLE_UNLOGGED);
    const char *name = sql_format_template(db, arena, may_have_children ? "%O" : "%T", table);
    if (!filter_sql_is_used(filter)) {
        return sql_format(db, arena, "FROM %R", name);
    }
    struct sql sql = {.db = db};
    sql_add(&sql, "FROM (SELECT ");
    add_own_columns(&sql, input, arena);
    for (size_t i = 0; i < filter->source->column_count; i++) {
        add_column(&sql, filter, input, i, arena);
    }
    bool is_blank = input->moment != 0;
    sql_add(&sql, " FROM %R%R%R WHERE %R) %N", is_blank ? "(SELECT 1) spillway_one LEFT JOIN " : "", name,
            is_blank ? " ON 1 = 0" : "", input->chosen_rows != NULL ? input->chosen_rows : "1 = 1",
            filter->source->name);
    return sql_finish(&sql, arena);
}

const char *filter_sql_condition(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                                 struct arena *arena)
{
    const char *on_changes = input->has_changes || input->moment != 0 ? filter->change_predicate : NULL;
    return sql_format(db, arena, "((%R\n) AND (%R\n))", filter->predicate != NULL ? filter->predicate : "1 = 1",
                      on_changes != NULL ? on_changes : "1 = 1");
}

static const char *grouping(const struct db *db, const struct filter_sql *filter, struct arena *arena)
{
    const struct table *source = filter->source;
    struct sql sql = {.db = db};
    for (size_t i = 0; filter->groups && i < filter->rows.column_count; i++) {
        bool is_computed = i >= source->column_count;
        if (is_computed ? !filter->computations[i - source->column_count].aggregates : is_wanted(filter, i)) {
            sql_add(&sql, "%R%z", sql.text.length == 0 ? " GROUP BY " : ", ", i + 1);
            if (!is_computed && filter_sql_mentions(db, filter, source->columns[i].name)) {
                sql_add(&sql, ", %N", source->columns[i].name);
            }
        }
    }
    return sql_finish(&sql, arena);
}

const char *filter_sql_query(const struct db *db, const struct filter_sql *filter, const struct filter_input *input,
                             const char *only, struct arena *arena)
{
    return sql_format(db, arena, "SELECT %R %R WHERE %R AND %R%R", filter_sql_select_list(db, filter, input, arena),
                      filter_sql_from(db, filter, input, arena), only, filter_sql_condition(db, filter, input, arena),
                      grouping(db, filter, arena));
}

struct validation {
    struct db *db;
    const struct table *table;
    const char *from;
    const char *place;
    struct arena *arena;
};

static bool explain_failure(const struct validation *validation, const char *what, const char *text, struct error *err)
{
    if (err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT) {
        err->kind = ERROR_STOP;
        error_hint(err, "write it in the source's SQL dialect, using the columns of the source table");
    }
    return error_wrap(err, "the %s \"%.300s\" %s", what, text, validation->place);
}

/* Detects SQL that looks beyond one row: engines refuse aggregates and window functions in WHERE. */
static bool try_as_condition(const struct validation *validation, const char *text, const char *test, struct error *err)
{
    static const char *const anything[] = {"1"};
    struct column ignored;
    return validation->db->driver->introspection->describe_results(
        validation->db, anything, 1,
        sql_format(validation->db, validation->arena, "%R WHERE (%R\n)%R", validation->from, text, test),
        validation->arena, &ignored, err);
}

/* The SQL may use only a row's column values, as they are staged. */
static bool check_form(const struct validation *validation, const char *text, struct error *err)
{
    const struct table *table = validation->table;
    const char *const of_the_row[] = {table->name, "rowid", "_rowid_", "oid"};
    const char *problem = fragment_validate(validation->db, text);
    if (problem != NULL) {
        return error_set(err, ERROR_STOP, "%s", problem);
    }
    for (size_t i = 0; i < COUNT_OF(of_the_row); i++) {
        if (table_find_column(table, of_the_row[i], true) < 0 &&
            fragment_mentions_alone(validation->db, text, of_the_row[i])) {
            return error_set(err, ERROR_STOP, "%s is not a column; name the columns one by one", of_the_row[i]);
        }
    }
    for (const struct column *column = table->columns; column < table->columns + table->column_count; column++) {
        if (column->form == FORM_LABELS && fragment_uses_as_number(validation->db, text, column->name)) {
            return error_set(err, ERROR_STOP, "column %s is staged as its labels, and cannot be taken as a number",
                             column->name);
        }
    }
    return true;
}

static bool try_predicate(const struct validation *validation, const char *what, const char *text, struct error *err)
{
    return text == NULL || (check_form(validation, text, err) && try_as_condition(validation, text, "", err)) ||
           explain_failure(validation, what, text, err);
}

static bool try_computation(const struct validation *validation, const struct computed_column *computation,
                            struct column *column, struct error *err)
{
    const char *text = computation->sql;
    const char *enclosed = sql_format(validation->db, validation->arena, "(%R\n)", text);
    if (!check_form(validation, text, err) ||
        !validation->db->driver->introspection->describe_results(validation->db, &enclosed, 1, validation->from,
                                                                 validation->arena, column, err)) {
        return explain_failure(validation, "expression", text, err);
    }
    column->name = text;
    bool of_one_row = try_as_condition(validation, text, " IS NULL", err);
    if (!of_one_row && err->kind != ERROR_STOP) {
        return false;
    }
    if (of_one_row == computation->aggregates) {
        error_set(err, ERROR_STOP, "the expression \"%.300s\" %s %s", text, validation->place,
                  of_one_row ? "is not an aggregate" : "looks beyond one row");
        return error_hint(err, "%s",
                          of_one_row ? "use a function such as sum or count, or name its column in --group-by"
                                     : "for aggregates, give --type base-aggregate or --type change-aggregate");
    }
    return true;
}

bool filter_sql_prepare(struct db *source, struct filter_sql *filter, const char *place, struct arena *arena,
                        struct error *err)
{
    const struct table *table = filter->source;
    struct table *rows = &filter->rows;
    *rows = *table;
    if (!filter_sql_is_used(filter)) {
        return true;
    }
    rows->derived = true;
    rows->reference_count = 0;
    rows->column_count += filter->computation_count;
    rows->columns = ARENA_NEW(arena, struct column, rows->column_count);
    memcpy(rows->columns, table->columns, table->column_count * sizeof *rows->columns);
    struct validation validation = {
        source, table, filter_sql_from(source, filter, &(struct filter_input){.table = table}, arena), place, arena};
    bool ok = try_predicate(&validation, "predicate", filter->predicate, err) &&
              try_predicate(&validation, "uow_cd_predicates", filter->change_predicate, err);
    for (size_t i = 0; ok && i < filter->computation_count; i++) {
        ok = try_computation(&validation, &filter->computations[i], &rows->columns[table->column_count + i], err);
    }
    return ok;
}
