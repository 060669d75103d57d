#include "define/ddl/added_columns.h"

#include "db/value/canonical.h"

const struct column *added_columns_find_source(const struct alter_state *state, const char *name)
{
    const struct altered_member *altered = state->alteration->altered;
    const struct table *source = state->alteration->diff->table;
    for (size_t i = altered->first_added;
         altered->is_in_place && state->member->condensed && i < state->member->column_count; i++) {
        const struct column *column =
            &source->columns[table_find_column(source, state->member->columns[i].expression, false)];
        if (text_equal(state->member->columns[i].target_name, name) && value_has_data(&column->initial)) {
            return column;
        }
    }
    return NULL;
}

static bool reload_if_possible(struct alter_state *state, struct error *err)
{
    return !member_can_reload(state->member) || alter_state_require_reload(state, err);
}

/* MariaDB stores the default of a large type as text, which alters some bytes and characters. */
static bool check_initial_value(struct alter_state *state, const struct column *column, const struct column *source,
                                const char *literal, struct error *err)
{
    const struct driver *driver = state->db->driver;
    bool is_string = (column->kind == KIND_TEXT || column->kind == KIND_BLOB) && column->form == FORM_PLAIN;
    /* SQLite keeps only the literal, and parses it for each old row. */
    bool is_exact = driver->dialect.types_are_hints && driver == state->alteration->site->source.data->driver;
    struct result row = {0};
    if ((is_exact || (driver->dialect.definitions_commit && is_string)) &&
        !db_query(state->db, state->arena, &row, err, "SELECT c FROM (SELECT %N AS c FROM %T LIMIT 1) one WHERE %R",
                  column->name, state->table, is_exact ? "1" : arena_format(state->arena, "c <> %s", literal))) {
        return false;
    }
    return row.row_count == 0 || (is_exact && value_compare(result_value(&row, 0, 0), &source->initial) == 0) ||
           reload_if_possible(state, err);
}

static bool try_adding(struct alter_state *state, const struct schema_diff *schema_diff,
                       const struct schema_difference *difference, const char *literal, bool *is_added,
                       struct error *err)
{
    *is_added = schema_diff_plan(schema_diff, difference, literal, CONVERT_EXACTLY, &state->plan, err) &&
                alter_state_run(state, err);
    return *is_added || alter_was_rejected(err);
}

bool added_columns_add(struct alter_state *state, const struct schema_diff *schema_diff,
                       const struct schema_difference *difference, const struct column *source, bool *is_added,
                       struct error *err)
{
    const char *name = schema_diff->projection->layout.columns[difference->column].name;
    const char *guess = db_initial_literal(state->db, schema_diff->source, source, source, state->arena);
    bool is_there = false;
    if (!try_adding(state, schema_diff, difference, guess, is_added, err) ||
        (!*is_added && !(try_adding(state, schema_diff, difference, "NULL", &is_there, err) && is_there)) ||
        !alter_state_describe(state, err)) {
        return false;
    }
    int place = table_find_column(state->table, name, state->db->driver->dialect.ignores_case);
    const char *literal = place >= 0 ? db_initial_literal(state->db, schema_diff->source, source,
                                                          &state->table->columns[place], state->arena)
                                     : NULL;
    if (*is_added && text_equal(guess, literal)) {
        return check_initial_value(state, &state->table->columns[place], source, literal, err);
    }
    *is_added = false;
    plan_sql(&state->plan, state->db, "ALTER TABLE %T DROP COLUMN %N", state->table, name);
    return alter_state_run(state, err) &&
           (literal == NULL || try_adding(state, schema_diff, difference, literal, is_added, err)) &&
           (*is_added ? check_initial_value(state, &state->table->columns[place], source, literal, err)
                      : reload_if_possible(state, err));
}

struct initial_check {
    struct row_sink sink;
    const struct db *db;
    const struct column *column;
    bool converts; /* the engines differ, so values are compared in the model's encoding */
    enum canonical_form form;
    struct buffer canonical; /* the initial value, followed by the latest row's */
    size_t length;           /* of the initial value */
    bool differs;
};

static bool compare_with_initial(struct row_sink *sink, const struct value *row, struct error *err)
{
    (void)err;
    struct initial_check *check = (struct initial_check *)sink;
    SCOPED(arena_free) struct arena scratch = {0};
    const struct value value = check->converts ? db_model_value(check->db, check->db->driver->dialect.own_encoding,
                                                                check->column, row, &scratch)
                                               : *row;
    check->canonical.length = check->length;
    canonical_add(check->form, &value, &check->canonical);
    const char *both = buffer_text(&check->canonical);
    check->differs |=
        check->canonical.length != 2 * check->length || memcmp(both, both + check->length, check->length) != 0;
    return true;
}

/* The values are compared here, since SQL's equality is loose for some types and missing for others. */
static bool find_other_value(struct alter_state *state, const struct column *column, const struct column *source,
                             bool *found, struct error *err)
{
    struct db *db = state->db;
    const struct db *source_db = state->alteration->site->source.data;
    struct initial_check check = {
        {.take = compare_with_initial},
        db,
        column,
        db->driver != source_db->driver,
        .form = canonical_form_of(source_db, db, &(struct mapped_column){.source = source, .target = column})};
    const struct value initial = check.converts ? db_model_value(source_db, source_db->driver->dialect.own_encoding,
                                                                 source, &source->initial, state->arena)
                                                : source->initial;
    canonical_add(check.form, &initial, &check.canonical);
    check.length = check.canonical.length;
    const char *query = sql_format(db, state->arena, "SELECT %N FROM %T", column->name, state->table);
    bool ok =
        db_begin(db, DB_READ, err) &&
        db_end(db, db->driver->sql->scan(db, query, column, 1, db->driver->dialect.own_encoding, &check.sink, err),
               err);
    *found = check.differs || db->driver->target->alters_values(column, source, !check.converts);
    buffer_free(&check.canonical);
    return ok;
}

bool added_columns_check(struct alter_state *state, struct error *err)
{
    const struct target_alteration *alteration = state->alteration;
    const struct member *member = state->member;
    bool may_reload = !alteration->reloads && member_can_reload(member) &&
                      !alteration->site->source.data->driver->source->has_only_history;
    bool differs = false;
    for (size_t i = alteration->altered->first_added; may_reload && !differs && i < member->column_count; i++) {
        const char *name = member->columns[i].target_name;
        int place = table_find_column(state->table, name, state->db->driver->dialect.ignores_case);
        const struct column *source = added_columns_find_source(state, name);
        int64_t has_values = 0;
        if (place >= 0 &&
            !(source != NULL ? find_other_value(state, &state->table->columns[place], source, &differs, err)
                             : db_number(state->db, &has_values, err, "SELECT 1 FROM %T WHERE %N IS NOT NULL LIMIT 1",
                                         state->table, name))) {
            return false;
        }
        differs |= has_values != 0;
    }
    return !differs || alter_state_require_reload(state, err);
}
