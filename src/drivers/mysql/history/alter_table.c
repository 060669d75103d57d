#include "drivers/mysql/history/alter_table.h"

#include "drivers/mysql/history/column_definition.h"
#include "drivers/mysql/history/initial_value.h"
#include "drivers/mysql/history/partitioning.h"
#include "drivers/mysql/tokens.h"

/* A column that is new, or that FIRST or AFTER moves. */
struct placement {
    struct version_column column;
    const char *after;
    bool is_first;
};

/*
 * As in the server, a clause finds its column by the name from before the statement, so two clauses can swap names.
 * Columns are placed last, by their new names.
 */
struct alteration {
    const struct logged_statement *logged;
    struct arena *arena;
    const struct schema_version former;
    struct schema_version *version;
    struct version_column *altered; /* for each former column; with no name if it is dropped */
    bool *is_taken;                 /* for each former column: a clause has named it */
    struct placement *placements;
    size_t placement_count;
    struct cursor *default_clauses; /* ALTER COLUMN, which MariaDB also applies to a column that is being added */
    size_t default_clause_count;
    bool uses_default_charset;
    bool sets_default_charset;
};

static bool is_at_end(struct cursor in)
{
    return token_next(&in).kind == TOKEN_END;
}

/* Takes the text up to the next comma or closing parenthesis, and moves past that. */
static struct cursor take_item(struct cursor *in, bool *has_more)
{
    const char *start = in->at;
    struct token end = token_end_of_item(in);
    *has_more = token_is(end, ",");
    return cursor_over(start, (size_t)((end.kind == TOKEN_END ? in->at : end.start) - start));
}

static const char *take_name(const struct alteration *alteration, struct cursor *in)
{
    return token_name(token_next(in), alteration->arena);
}

static void note_changed_values(struct alteration *alteration)
{
    schema_version_raise_effect(alteration->version, VERSION_CHANGES_ROWS);
}

/* NULL if there is no such column, or another clause has named it. Sets *is_skipped if IF EXISTS excuses that. */
static struct version_column *take_column(struct alteration *alteration, struct cursor *in, bool *is_skipped)
{
    (void)token_skip(in, "COLUMN");
    bool is_optional = statement_skip_if_exists(in);
    const char *name = take_name(alteration, in);
    const struct version_column *former = schema_version_find(&alteration->former, name);
    size_t index = former != NULL ? (size_t)(former - alteration->former.columns) : 0;
    *is_skipped = former == NULL && is_optional && alteration->placement_count == 0;
    if (former == NULL || alteration->is_taken[index]) {
        return NULL;
    }
    alteration->is_taken[index] = true;
    return &alteration->altered[index];
}

static struct column_definition define(struct alteration *alteration, struct cursor text)
{
    struct column_definition definition =
        column_definition_parse(text, alteration->logged->is_mariadb, alteration->arena);
    if (!column_type_has_charset(&definition.type)) {
        definition.charset = NULL;
    } else if (definition.charset == NULL) {
        definition.charset = alteration->former.default_charset;
        alteration->uses_default_charset = true;
    }
    /* Outside strict mode two labels may be equal by the collation, and the server then takes the first for both. */
    const struct query_event *query = alteration->logged->query;
    definition.is_understood &= !query_event_redefines_types(query) &&
                                (query_event_is_strict(query) || !column_type_may_repeat_labels(&definition.type));
    return definition;
}

static void place(struct alteration *alteration, struct version_column column,
                  const struct column_definition *definition)
{
    *ARENA_PUSH(alteration->arena, alteration->placements, alteration->placement_count) =
        (struct placement){column, definition->after, definition->is_first};
}

/*
 * Outside strict mode, MySQL drops an empty default of a TEXT or a BLOB with a warning, and adjusts the result of an
 * expression that does not fit.
 */
static bool may_ignore_default(const struct alteration *alteration, const struct column_definition *definition)
{
    struct cursor expression = definition->default_expression;
    return definition->has_default && !alteration->logged->is_mariadb &&
           !query_event_is_strict(alteration->logged->query) &&
           (token_skip(&expression, "(") ||
            (definition->type.family == MY_TEXT && !definition->not_null && !token_skip(&expression, "NULL")));
}

static struct value initial_of(const struct alteration *alteration, const struct column_definition *definition)
{
    const struct column_type *type = &definition->type;
    /* Without explicit_defaults_for_timestamp, a TIMESTAMP is NOT NULL and gets the present time. */
    if (!definition->is_understood || definition->generated || definition->auto_increment ||
        (type->family == MY_TIMESTAMP && !definition->says_null) ||
        (definition->self_updating && !definition->has_default) || may_ignore_default(alteration, definition)) {
        return (struct value){.tag = VALUE_ABSENT};
    }
    struct value initial = definition->has_default ? initial_value_of_default(definition->default_expression, type,
                                                                              definition->charset, alteration->arena)
                           : definition->not_null ? initial_value_implicit(type, definition->charset, alteration->arena)
                                                  : NULL_VALUE;
    bool is_doubtful = initial.tag == VALUE_NULL ? definition->not_null
                       : column_type_has_charset(type) || type->is_bytes
                           ? !query_event_has_plain_strings(alteration->logged->query)
                           : false;
    return is_doubtful ? (struct value){.tag = VALUE_ABSENT} : initial;
}

static bool add_column(struct alteration *alteration, struct cursor in, bool is_optional)
{
    const char *name = take_name(alteration, &in);
    /* PRIMARY KEY, VECTOR INDEX, PERIOD FOR and SYSTEM VERSIONING look like a name and a type. */
    if (TOKEN_IS_ANY(token_peek(in), "KEY", "INDEX", "FOR", "VERSIONING")) {
        return false;
    }
    if (is_optional && schema_version_find(&alteration->former, name) != NULL) {
        return true;
    }
    struct column_definition definition = define(alteration, in);
    place(alteration,
          (struct version_column){.name = name,
                                  .type = definition.type_text,
                                  .charset = definition.charset,
                                  .initial = initial_of(alteration, &definition),
                                  .number = ++alteration->version->last_number,
                                  .not_null = definition.not_null,
                                  .generated = definition.generated},
          &definition);
    return definition.is_understood && !definition.auto_increment;
}

/* A foreign key without an action changes no rows, now or later. */
static bool add_constraint(struct cursor in)
{
    if (token_occurs(in, "FOREIGN")) {
        return !token_occurs(in, "CASCADE") && !token_occurs(in, "SET");
    }
    return !token_occurs(in, "PRIMARY");
}

static bool add(struct alteration *alteration, struct cursor in)
{
    if (TOKEN_IS_ANY(token_peek(in), "CONSTRAINT", "FOREIGN")) {
        return add_constraint(in);
    }
    (void)token_skip(&in, "COLUMN");
    bool is_optional = statement_skip_if_exists(&in);
    if (!token_skip(&in, "(")) {
        return add_column(alteration, in, is_optional);
    }
    bool ok = true;
    for (bool has_more = true; has_more;) {
        ok &= add_column(alteration, take_item(&in, &has_more), is_optional);
    }
    return ok && is_at_end(in);
}

static bool drop(struct alteration *alteration, struct cursor in)
{
    /* The foreign key may have had an action, whose cascades could no longer be derived from the catalog. */
    if (token_skip(&in, "FOREIGN") || token_skip(&in, "CONSTRAINT")) {
        return !alteration->former.has_actions && !token_mentions_name(in, "PRIMARY");
    }
    bool is_skipped = false;
    struct cursor rest = in;
    (void)token_skip(&rest, "COLUMN");
    (void)statement_skip_if_exists(&rest);
    token_next(&rest);
    (void)(token_skip(&rest, "RESTRICT") || token_skip(&rest, "CASCADE"));
    struct version_column *column = is_at_end(rest) ? take_column(alteration, &in, &is_skipped) : NULL;
    if (column == NULL) {
        return is_skipped;
    }
    column->name = NULL;
    return !column->is_key;
}

static bool has_generated_columns(const struct schema_version *version)
{
    bool found = false;
    for (size_t i = 0; i < version->column_count; i++) {
        found |= version->columns[i].generated;
    }
    return found;
}

/* In strict mode the statement fails at a NULL. Otherwise, and in a TIMESTAMP, the server puts a value in its place. */
static bool may_replace_nulls(const struct alteration *alteration, const struct column_definition *definition)
{
    if (definition->type.family == MY_TIMESTAMP) {
        return !definition->says_null;
    }
    return definition->not_null &&
           !(query_event_is_strict(alteration->logged->query) && alteration->former.is_transactional);
}

static bool keeps_values(const struct alteration *alteration, const struct version_column *former,
                         const struct column_definition *definition)
{
    struct column_type type = column_type_parse(former->type);
    bool keeps_charset = !column_type_has_charset(&type) ||
                         (former->charset != NULL && text_equal(former->charset, definition->charset));
    /* An expression can tell 1.5 from 1.50, and sees the zeros that fill a BIT or a ZEROFILL. */
    bool keeps_results = !has_generated_columns(&alteration->former) ||
                         (type.scale == definition->type.scale && type.is_unsigned == definition->type.is_unsigned &&
                          !type.is_filled && !definition->type.is_filled);
    return column_type_widens(&type, &definition->type) && keeps_charset && keeps_results && !former->generated &&
           !definition->generated && former->auto_increment >= definition->auto_increment &&
           (former->not_null || !may_replace_nulls(alteration, definition));
}

static bool modify(struct alteration *alteration, struct cursor in, bool renames)
{
    bool is_skipped = false;
    struct cursor name = in;
    struct version_column *column = take_column(alteration, &in, &is_skipped);
    if (column == NULL) {
        return is_skipped;
    }
    /* MODIFY too gives the column the name as it is spelled there. */
    (void)token_skip(&name, "COLUMN");
    (void)statement_skip_if_exists(&name);
    column->name = take_name(alteration, renames ? &in : &name);
    struct column_definition definition = define(alteration, in);
    if (!definition.is_understood || !keeps_values(alteration, column, &definition)) {
        note_changed_values(alteration);
        alteration->version->cause = arena_format(
            alteration->arena, "the new definition of column %s may have changed its values", column->name);
        column->initial = (struct value){.tag = VALUE_ABSENT};
    }
    column->type = definition.type_text;
    column->charset = definition.charset;
    column->not_null = definition.not_null || column->is_key;
    column->generated = definition.generated;
    column->auto_increment = definition.auto_increment;
    if (definition.is_first || definition.after != NULL) {
        place(alteration, *column, &definition);
    }
    return definition.is_understood;
}

static bool rename_column(struct alteration *alteration, struct cursor in)
{
    bool is_skipped = false;
    struct version_column *column = take_column(alteration, &in, &is_skipped);
    if (column == NULL || !token_skip(&in, "TO")) {
        return is_skipped;
    }
    column->name = take_name(alteration, &in);
    return is_at_end(in);
}

static bool only_renames_table(struct cursor in)
{
    (void)(token_skip(&in, "TO") || token_skip(&in, "AS") || token_skip(&in, "="));
    do {
        token_next(&in);
    } while (token_skip(&in, "."));
    return is_at_end(in);
}

/* Options need no commas between them. */
static bool set_options(struct alteration *alteration, struct cursor in)
{
    bool ok = true;
    while (ok && !is_at_end(in)) {
        (void)token_skip(&in, "DEFAULT");
        struct token option = token_next(&in);
        bool is_charset =
            TOKEN_IS_ANY(option, "CHARSET", "COLLATE") || (token_is(option, "CHARACTER") && token_skip(&in, "SET"));
        (void)token_skip(&in, "=");
        const char *value = take_name(alteration, &in);
        alteration->sets_default_charset |= is_charset;
        ok = is_charset || statement_is_harmless_option(option) ||
             (token_is(option, "ENGINE") && name_compare(CASE_FOLDS_ASCII, value, "InnoDB") == 0);
    }
    return ok;
}

static bool apply_clause(struct alteration *alteration, struct cursor clause)
{
    struct cursor in = clause;
    struct token verb = token_next(&in);
    if (token_is(verb, "ALTER")) {
        *ARENA_PUSH(alteration->arena, alteration->default_clauses, alteration->default_clause_count) = in;
    }
    if (statement_is_harmless_clause(clause)) {
        return true;
    }
    if (token_is(verb, "ADD") || token_is(verb, "DROP")) {
        return (token_is(verb, "ADD") ? add : drop)(alteration, in);
    }
    if (TOKEN_IS_ANY(verb, "MODIFY", "CHANGE")) {
        return modify(alteration, in, token_is(verb, "CHANGE"));
    }
    if (token_is(verb, "RENAME")) {
        return token_skip(&in, "COLUMN") ? rename_column(alteration, in) : only_renames_table(in);
    }
    return set_options(alteration, clause);
}

static void remove_numbered(struct schema_version *version, int number)
{
    size_t kept = 0;
    for (size_t i = 0; i < version->column_count; i++) {
        if (version->columns[i].number != number) {
            version->columns[kept++] = version->columns[i];
        }
    }
    version->column_count = kept;
}

static bool insert(struct alteration *alteration, struct placement *placement)
{
    struct schema_version *version = alteration->version;
    for (size_t i = 0; i < alteration->default_clause_count; i++) {
        if (placement->column.number > alteration->former.last_number &&
            token_mentions_name(alteration->default_clauses[i], placement->column.name)) {
            placement->column.initial = (struct value){.tag = VALUE_ABSENT};
        }
    }
    remove_numbered(version, placement->column.number);
    const struct version_column *before =
        placement->after != NULL ? schema_version_find(version, placement->after) : NULL;
    size_t index = placement->is_first ? 0
                   : before != NULL    ? (size_t)(before - version->columns) + 1
                                       : version->column_count;
    memmove(&version->columns[index + 1], &version->columns[index],
            (version->column_count++ - index) * sizeof *version->columns);
    version->columns[index] = placement->column;
    return placement->after == NULL || before != NULL;
}

static bool arrange_columns(struct alteration *alteration)
{
    struct schema_version *version = alteration->version;
    bool ok = true;
    version->columns = ARENA_NEW(alteration->arena, struct version_column,
                                 alteration->former.column_count + alteration->placement_count);
    version->column_count = 0;
    for (size_t i = 0; i < alteration->former.column_count; i++) {
        if (alteration->altered[i].name != NULL) {
            version->columns[version->column_count++] = alteration->altered[i];
        }
    }
    for (size_t i = 0; i < alteration->placement_count; i++) {
        ok &= insert(alteration, &alteration->placements[i]);
    }
    for (size_t i = 0; i < version->column_count; i++) {
        ok &= schema_version_find(version, version->columns[i].name) == &version->columns[i];
    }
    return ok;
}

bool alter_table_apply(struct schema_version *version, const struct logged_statement *logged, struct arena *arena)
{
    size_t count = version->column_count;
    struct alteration alteration = {logged,
                                    arena,
                                    *version,
                                    version,
                                    .altered = ARENA_NEW(arena, struct version_column, count),
                                    .is_taken = ARENA_NEW(arena, bool, count)};
    for (size_t i = 0; i < count; i++) {
        alteration.altered[i] = version->columns[i];
    }
    struct cursor in = logged->statement.clauses;
    bool ok = true;
    bool has_more = true;
    while (has_more && !partitioning_is_command(in)) {
        ok &= apply_clause(&alteration, take_item(&in, &has_more));
    }
    if (has_more && !partitioning_apply(version, in, arena)) {
        note_changed_values(&alteration);
    } else if (!has_more && logged->statement.repartitions) {
        version->partitioning = (struct partitioning){0};
    }
    if (logged->statement.ignores_errors) {
        note_changed_values(&alteration);
    }
    version->default_charset = alteration.sets_default_charset ? NULL : version->default_charset;
    return arrange_columns(&alteration) && ok && (has_more || is_at_end(in)) &&
           !(alteration.sets_default_charset && alteration.uses_default_charset);
}
