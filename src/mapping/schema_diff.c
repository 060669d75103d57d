#include "mapping/schema_diff.h"

#include <strings.h>

#include "db/db.h"

enum {
    MAX_DIFFERENCE_BYTES = 1200
};

static void add_difference(struct schema_diff *diff, enum difference_kind kind, size_t column,
                           const struct column *present, struct arena *arena)
{
    *ARENA_PUSH(arena, diff->differences, diff->count) = (struct schema_difference){kind, column, present};
}

static bool forbids_null(const struct table *table, size_t column)
{
    return table->columns[column].not_null || (table_is_keyed(table) && table_key_includes(table, column));
}

static bool is_narrower(const struct column *target, const struct column *source)
{
    if (!target->bounded || target->kind != source->kind || target->form == FORM_LABELS) {
        return target->bounded && target->kind == KIND_INTEGER && source->kind == KIND_DECIMAL;
    }
    if (target->kind == KIND_INTEGER && source->bounded) {
        return (target->is_unsigned && !source->is_unsigned) ||
               target->size + target->is_unsigned < source->size + source->is_unsigned;
    }
    return (target->kind == KIND_TEXT || target->kind == KIND_BLOB || target->kind == KIND_DECIMAL) &&
           (!source->bounded || target->size - target->scale < source->size - source->scale);
}

static bool has_same_name(const char *type, const char *other)
{
    size_t length = strlen(other);
    return strncasecmp(type, other, length) == 0 &&
           (type[length] == '\0' || text_starts_with(type + length, " COLLATE "));
}

/* Between engines, accept the type that we would create, a type of the same name, or an equivalent one. */
static bool types_agree(const struct schema_diff *diff, const struct column *target, size_t column)
{
    const struct table *layout = &diff->projection->layout;
    const struct column *source = &layout->columns[column];
    bool same_engine = diff->source->driver == diff->target->driver;
    return diff->target->driver->target->is_own_type(target, source, same_engine, table_key_includes(layout, column)) ||
           (!same_engine && ((diff->source->driver->dialect.types_are_hints && !diff->uses_declared_types) ||
                             has_same_name(target->type, source->type) || has_same_name(source->type, target->type) ||
                             (target->kind == source->kind && target->form == source->form &&
                              target->bounded == source->bounded && target->size == source->size &&
                              target->scale == source->scale && target->is_unsigned == source->is_unsigned) ||
                             (source->kind == KIND_TEXT && target->kind == KIND_TEXT && !target->bounded &&
                              source->size > UINT16_MAX / 4)));
}

/* Between engines, users widen a column or make it text to admit a value that did not fit. */
static bool is_deliberately_widened(const struct schema_diff *diff, const struct column *target,
                                    const struct column *source)
{
    return diff->is_in_use && diff->source->driver != diff->target->driver &&
           (target->kind == KIND_TEXT ? source->kind == KIND_TEXT || !target->bounded
                                      : target->kind == source->kind && target->kind != KIND_TIME);
}

/*
 * Any collation passes for the same type. But a column that had its source's must follow it where the old one may lack
 * characters, or take two values for one.
 */
static bool has_former_collation(const struct schema_diff *diff, const struct column *target,
                                 const struct column *source, const struct column *former)
{
    bool may_refuse = target->charset != NULL || target->loose_equality ||
                      (diff->target->driver->dialect.types_are_hints && target->collation != NULL);
    return former != NULL && former->base_type != NULL && diff->source->driver == diff->target->driver && may_refuse &&
           target->kind == source->kind && text_equal(target->collation, former->collation) &&
           !text_equal(target->collation, source->collation);
}

/* SQLite's INTEGER passes for any type of another engine, but would round the largest unsigned numbers. */
static bool has_outgrown_integers(const struct column *target, const struct column *source, const struct column *former)
{
    return former != NULL && former->form != FORM_WHOLE && source->form == FORM_WHOLE && target->kind == KIND_INTEGER;
}

/* A SQLite table loses these rules only by a rebuild, after which even its key may hold NULL or any other value. */
static bool has_lifted_rule(const struct schema_diff *diff, const struct column *target, const struct column *source,
                            const struct column *former)
{
    return former != NULL && db_is_loosely_typed(diff->source) && db_is_loosely_typed(diff->target) &&
           ((target->is_strict && former->is_strict && !source->is_strict) ||
            (target->is_rowid_alias && former->is_rowid_alias && !source->is_rowid_alias) ||
            (target->not_null && former->not_null && !source->not_null));
}

/* A column that comes from an expression or a view has no declared type to compare. */
static void compare_column(struct schema_diff *diff, size_t column, const struct column *present,
                           enum structure_rule rule, unsigned scope, struct arena *arena)
{
    const struct projection *projection = diff->projection;
    const struct column *source = &projection->layout.columns[column];
    const struct column *former = diff->former != NULL ? diff->former[column] : NULL;
    const struct table *table = diff->table;
    bool is_declared = projection->value_sources[column].index < projection->source->column_count &&
                       projection->source->kind != TABLE_VIEW;
    rule = is_declared ? rule : STRUCTURE_ANY;
    if ((!member_is_to_master(projection->member) &&
         diff->target->driver->target->alters_values(present, source, diff->source->driver == diff->target->driver)) ||
        has_former_collation(diff, present, source, former) || has_outgrown_integers(present, source, former) ||
        has_lifted_rule(diff, present, source, former) ||
        (rule != STRUCTURE_ANY && !types_agree(diff, present, column) &&
         ((rule == STRUCTURE_IDENTICAL && !is_deliberately_widened(diff, present, source)) ||
          is_narrower(present, source) ||
          (former != NULL && former->kind != source->kind && present->kind != source->kind &&
           present->kind != KIND_TEXT)))) {
        add_difference(diff, DIFFERS_TYPE, column, present, arena);
    }
    bool is_strict = forbids_null(table, (size_t)(present - table->columns));
    if (rule != STRUCTURE_ANY && present->not_null && !forbids_null(&projection->layout, column) &&
        !(projection->is_whole && table_key_includes(projection->source, column))) {
        add_difference(diff, DIFFERS_STRICT, column, present, arena);
    } else if (rule == STRUCTURE_IDENTICAL && (scope & DIFF_NULLABLE) && !is_strict && source->not_null &&
               !present->generated) {
        add_difference(diff, DIFFERS_LAX, column, present, arena);
    }
}

bool schema_diff_is_wider(const struct schema_diff *diff, const struct schema_difference *difference)
{
    const struct column *present = difference->present;
    const struct column *source = &diff->projection->layout.columns[difference->column];
    bool has_size = present->kind == KIND_INTEGER || present->kind == KIND_DECIMAL || present->kind == KIND_TEXT ||
                    present->kind == KIND_BLOB;
    /* Only a user-defined type has a schema in its name. A domain's constraints may refuse any value. */
    bool is_domain = strchr(present->type, '.') != NULL;
    return present->built_in && !is_domain && present->form == FORM_PLAIN &&
           (present->kind == source->kind ? has_size && !is_narrower(present, source)
                                          : present->kind == KIND_TEXT && !present->bounded) &&
           !has_former_collation(diff, present, source, diff->former[difference->column]) &&
           !diff->target->driver->target->alters_values(present, source, diff->source->driver == diff->target->driver);
}

static bool is_on_key(const struct schema_diff *diff, const size_t *columns, size_t count)
{
    const struct table *layout = &diff->projection->layout;
    bool is_same = count == layout->key_count;
    for (size_t i = 0; is_same && i < count; i++) {
        int column = table_find_column(layout, diff->table->columns[columns[i]].name,
                                       diff->target->driver->dialect.ignores_case);
        is_same = column >= 0 && table_key_includes(layout, (size_t)column);
    }
    return is_same;
}

/* The key column that the target server added by itself, unless the source has it too. */
static const struct column *find_row_id(const struct schema_diff *diff)
{
    const struct table *table = diff->table;
    const struct column *key = table->key_count == 1 ? &table->columns[table->key[0]] : NULL;
    return key != NULL && key->is_row_id && table_find_column(&diff->projection->layout, key->name, true) < 0 ? key
                                                                                                              : NULL;
}

/* The target may have or lack a source key that cannot identify rows in the log. */
static bool keys_agree(const struct schema_diff *diff, enum structure_rule rule)
{
    const struct table *table = diff->table;
    const struct projection *projection = diff->projection;
    bool agree =
        is_on_key(diff, table->key, find_row_id(diff) != NULL ? 0 : table->key_count) ||
        !projection->member->condensed ||
        (projection->layout.key_count == 0 && (projection->source->key_is_loose || rule == STRUCTURE_COMPATIBLE));
    for (size_t i = 0; i < table->index_count; i++) {
        agree |= (rule == STRUCTURE_COMPATIBLE || projection->member->type->is_ccd) && table->indexes[i].unique &&
                 is_on_key(diff, table->indexes[i].columns, table->indexes[i].column_count);
    }
    return agree;
}

/* A table that cannot be reloaded, or whose set ignores DDL, keeps the columns that its source has dropped. */
void schema_diff_compare(struct schema_diff *diff, const struct set *set, unsigned scope, struct arena *arena)
{
    const struct table *layout = &diff->projection->layout;
    const struct table *table = diff->table;
    enum structure_rule rule = diff->is_loose ? STRUCTURE_ANY : set->structure;
    if (rule == STRUCTURE_IDENTICAL && (set->on_ddl == DDL_IGNORE || !member_can_reload(diff->projection->member))) {
        rule = STRUCTURE_COMPATIBLE;
    }
    bool *is_mapped = ARENA_NEW(arena, bool, table->column_count);
    bool is_in_order = true;
    diff->differences = NULL;
    diff->count = 0;
    for (size_t i = 0, last = 0; i < layout->column_count; i++) {
        int place = table_find_column(table, layout->columns[i].name, diff->target->driver->dialect.ignores_case);
        if (place < 0) {
            add_difference(diff, DIFFERS_MISSING, i, NULL, arena);
            continue;
        }
        is_mapped[place] = true;
        if (!layout->columns[i].bookkeeping) {
            is_in_order &= (size_t)place >= last;
            last = (size_t)place;
            compare_column(diff, i, &table->columns[place], rule, scope, arena);
        }
    }
    for (size_t i = 0; rule != STRUCTURE_ANY && i < table->column_count; i++) {
        const struct column *extra = &table->columns[i];
        if (!is_mapped[i] && extra != find_row_id(diff) &&
            (rule == STRUCTURE_IDENTICAL || (extra->not_null && !extra->has_default && !extra->generated))) {
            add_difference(diff, DIFFERS_EXTRA, 0, extra, arena);
        }
    }
    if (rule == STRUCTURE_IDENTICAL && (scope & DIFF_ORDER) && !is_in_order) {
        add_difference(diff, DIFFERS_ORDER, 0, NULL, arena);
    }
    if (rule != STRUCTURE_ANY && (scope & DIFF_KEY) && !keys_agree(diff, rule)) {
        add_difference(diff, DIFFERS_KEY, 0, NULL, arena);
    }
}

/* As SQL if `db` is given. All the columns if `columns` is NULL. */
static const char *list_names(const struct db *db, const struct table *table, const size_t *columns, size_t count,
                              struct arena *arena)
{
    struct sql list = {.db = db};
    for (size_t i = 0; i < count; i++) {
        sql_add_template(&list, db != NULL ? "%,%N" : "%,%R", i, table->columns[columns != NULL ? columns[i] : i].name);
    }
    return sql_finish(&list, arena);
}

static bool also_differs(const struct schema_diff *diff, const struct schema_difference *difference,
                         enum difference_kind kind)
{
    bool found = difference->kind == kind;
    for (size_t i = 0; i < diff->count; i++) {
        found |= diff->differences[i].kind == kind && diff->differences[i].column == difference->column;
    }
    return found;
}

bool schema_diff_plan(const struct schema_diff *diff, const struct schema_difference *difference, const char *initial,
                      enum value_conversion conversion, struct plan *plan, struct error *err)
{
    struct db *target = diff->target;
    const struct target_driver *driver = target->driver->target;
    const struct table *layout = &diff->projection->layout;
    enum difference_kind kind = difference->kind;
    if (kind == DIFFERS_EXTRA) {
        plan_sql(plan, target, "ALTER TABLE %T DROP COLUMN %N", diff->table, difference->present->name);
    }
    if (kind == DIFFERS_KEY && driver->plan_drop_key != NULL) {
        const struct column *row_id = find_row_id(diff);
        if (!driver->plan_drop_key(target, diff->table, plan, err)) {
            return false;
        }
        if (layout->key_count > 0) {
            plan_sql(plan, target, "ALTER TABLE %T %RADD PRIMARY KEY (%R)", diff->table,
                     row_id != NULL
                         ? sql_format(target, &plan->arena, "DROP PRIMARY KEY, DROP COLUMN %N, ", row_id->name)
                         : "",
                     list_names(target, layout, layout->key, layout->key_count, &plan->arena));
        }
    }
    bool is_strict = kind <= DIFFERS_LAX && forbids_null(layout, difference->column);
    const struct column_request request = {
        diff->table,
        difference->present,
        projection_model(diff->projection),
        difference->column,
        kind == DIFFERS_TYPE || (driver->redefines_columns && also_differs(diff, difference, DIFFERS_TYPE)),
        kind == DIFFERS_MISSING
            ? is_strict && (conversion == CONVERT_FREELY || (initial != NULL && !text_equal(initial, "NULL")))
        : conversion == CONVERT_TO_NULL ? false
        : kind == DIFFERS_TYPE          ? difference->present->not_null
                                        : is_strict,
        initial,
        conversion};
    return kind > DIFFERS_LAX || driver->plan_column(target, diff->source, &request, plan, err);
}

static const char *type_name(const struct column *column)
{
    return column->type[0] != '\0' ? column->type : "(none)";
}

static const char *key_name(const struct table *table, struct arena *arena)
{
    return table->key_count == 0
               ? "none"
               : arena_format(arena, "(%s)", list_names(NULL, table, table->key, table->key_count, arena));
}

static void describe_difference(const struct schema_diff *diff, const struct schema_difference *difference,
                                struct arena *arena, struct buffer *out)
{
    const struct table *layout = &diff->projection->layout;
    const struct column *wanted = &layout->columns[difference->column];
    const struct column *present = difference->present;
    bool same_engine = diff->source->driver == diff->target->driver;
    switch (difference->kind) {
    case DIFFERS_MISSING:
        buffer_add_format(out, "it has no column %s", wanted->name);
        break;
    case DIFFERS_TYPE:
        buffer_add_format(out, "column %s has the type %s, %s the source's type %s", present->name, type_name(present),
                          diff->target->driver->target->alters_values(present, wanted, same_engine)
                              ? "which would alter values of"
                          : is_narrower(present, wanted) ? "which is narrower than"
                                                         : "and not",
                          type_name(wanted));
        break;
    case DIFFERS_STRICT:
    case DIFFERS_LAX:
        buffer_add_format(out, "column %s %s NULL, unlike the source's", present->name,
                          difference->kind == DIFFERS_LAX ? "allows" : "forbids");
        break;
    case DIFFERS_EXTRA:
        buffer_add_format(out, "column %s is not the source's%s", present->name,
                          present->not_null && !present->has_default ? ", and has no default" : "");
        break;
    case DIFFERS_ORDER:
        buffer_add_format(out, "its columns are not in the order (%.600s)",
                          list_names(NULL, layout, NULL, layout->column_count, arena));
        break;
    case DIFFERS_KEY:
        buffer_add_format(out, "its primary key is %s, and the source's %s", key_name(diff->table, arena),
                          key_name(layout, arena));
    }
}

bool schema_diff_describe(const struct schema_diff *diff, const struct schema_difference *difference,
                          struct buffer *out, struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    bool has_rows = true;
    describe_difference(diff, difference, &plan.arena, out);
    bool ok = db_has_rows(diff->target, diff->table, &has_rows, err) &&
              schema_diff_plan(diff, difference, NULL, has_rows ? CONVERT_EXACTLY : CONVERT_FREELY, &plan, err);
    for (size_t i = 0; i < plan.count; i++) {
        if (plan.steps[i].kind != STEP_NOTICE) {
            buffer_add_format(out, "\n      %s;", plan.steps[i].text);
        }
    }
    if (plan.count == 0) {
        buffer_add_format(out, "\n      %s; -- then run this with --replace, which creates it afresh",
                          sql_format(diff->target, &plan.arena, "DROP TABLE %T", diff->table));
    }
    return ok;
}

/* No --structure policy lets a replica have an extra column. */
static const char *suggest_laxer_policy(const struct schema_diff *diff, const struct set *set)
{
    for (size_t i = 0; member_is_two_way(diff->projection->member) && i < diff->count; i++) {
        if (diff->differences[i].kind == DIFFERS_EXTRA) {
            return "";
        }
    }
    if (set->structure == STRUCTURE_IDENTICAL && set->on_ddl != DDL_IGNORE) {
        return "; or give --structure compatible, for wider types, another order and extra columns with defaults";
    }
    return set->structure != STRUCTURE_ANY
               ? "; or give --structure any, and have the set stop at a row that does not fit"
               : "";
}

bool schema_diff_require_none(struct schema_diff *diff, const struct set *set, unsigned scope, struct arena *arena,
                              struct error *err)
{
    SCOPED(buffer_free) struct buffer list = {0};
    size_t shown = 0;
    bool ok = true;
    schema_diff_compare(diff, set, scope, arena);
    for (; ok && shown < diff->count && list.length < sizeof err->message - MAX_DIFFERENCE_BYTES; shown++) {
        buffer_add_text(&list, "\n  - ");
        ok = schema_diff_describe(diff, &diff->differences[shown], &list, err);
    }
    if (shown < diff->count) {
        buffer_add_format(&list, "\n  - and %zu more", diff->count - shown);
    }
    if (ok && diff->count > 0) {
        error_set(err, ERROR_STOP, "target table %s does not match source table %s:%s", diff->table->label,
                  diff->projection->source->label, buffer_text(&list));
        ok = error_hint(err, "run those statements at the target%s", suggest_laxer_policy(diff, set));
    }
    return ok;
}
