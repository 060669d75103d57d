/*
 * The changes are copied to a new table, where ALTER TABLE will not do. On MySQL that would not commit together with
 * the registration, and after a kill nothing would tell whether two columns had already traded names.
 */
#include "capture/staging/cd_conversion.h"

#include "catalog/dropped_columns.h"

struct conversion {
    struct db *capture;
    const struct column_diff *diff;
    const struct cd_layout *old;
    const struct cd_layout *new;
    int *former_indexes; /* for each of the table's columns: the former one that is staged for it, or -1 */
    struct plan *plan;
    bool loses_values; /* of a column whose type was replaced */
};

static bool has_same_name(const struct conversion *conversion, size_t old, size_t new)
{
    return old == 0 ||
           (new != 0 && text_equal(conversion->old->table.columns[old].name, conversion->new->table.columns[new].name));
}

/* Whether a user-defined type was replaced under its name by one that is staged otherwise. */
static bool is_replaced(const struct conversion *conversion, size_t former, size_t column)
{
    const struct column_diff *diff = conversion->diff;
    return diff->table->user_types != NULL && conversion->new->after[column] != 0 &&
           text_equal(diff->former->columns[former].type, diff->table->columns[column].type) &&
           !text_equal(conversion->old->table.columns[conversion->old->after[former]].type,
                       conversion->new->table.columns[conversion->new->after[column]].type);
}

/* Whether the CD table only gains columns, in which its present rows have NULL. */
static bool only_gains_columns(const struct conversion *conversion)
{
    const struct column_diff *diff = conversion->diff;
    bool only_gains = !conversion->loses_values;
    for (size_t i = 0; only_gains && i < diff->former->column_count; i++) {
        int place = diff->new_indexes[i];
        only_gains = conversion->old->after[i] == 0 ||
                     (place >= 0 && text_equal(diff->former->columns[i].type, diff->table->columns[place].type) &&
                      has_same_name(conversion, conversion->old->after[i], conversion->new->after[place]) &&
                      has_same_name(conversion, conversion->old->before[i], conversion->new->before[place]));
    }
    for (size_t i = 0; only_gains && i < diff->table->column_count; i++) {
        only_gains = conversion->new->after[i] == 0 || conversion->former_indexes[i] >= 0 ||
                     !value_has_data(&diff->table->columns[i].initial);
    }
    return only_gains;
}

/* A cascade's row has values only where it matches or assigns them. */
static void add_image(const struct conversion *conversion, size_t column, bool is_before, struct sql *names,
                      struct sql *values)
{
    size_t place = (is_before ? conversion->new->before : conversion->new->after)[column];
    int former = conversion->former_indexes[column];
    const struct column *source = &conversion->diff->table->columns[column];
    const struct column *staged = &conversion->new->table.columns[place];
    if (place == 0 || (former < 0 && !value_has_data(&source->initial))) {
        return;
    }
    sql_add(names, ", %N", staged->name);
    if (former >= 0) {
        size_t old = (is_before ? conversion->old->before : conversion->old->after)[former];
        sql_add(values, ", %N", conversion->old->table.columns[old].name);
        return;
    }
    const struct db *capture = conversion->capture;
    struct arena *arena = &conversion->plan->arena;
    const char *literal = db_initial_literal(capture, capture, source, source, arena);
    sql_add(
        values, ", CASE WHEN substr(ibmsnap_operation, 1, 1) IN (%R) THEN %R END", is_before ? "'U'" : "'I', 'U', 'D'",
        capture->driver->dialect.rows_need_types ? sql_format(capture, arena, "CAST(%R AS %R)", literal, staged->type)
                                                 : literal);
}

/* If a staged change meets the condition, all that wait become a gap. */
static void plan_gap(const struct conversion *conversion, const char *registration_condition, const char *condition,
                     const char *cause)
{
    plan_sql(conversion->plan, conversion->capture,
             "UPDATE %C SET cd_old_synchpoint = cd_new_synchpoint,\n    cd_gap_cause = %S\n"
             "    WHERE %R AND cd_old_synchpoint < cd_new_synchpoint\n    AND EXISTS (SELECT 1 FROM %T WHERE %R)",
             "ibmsnap_register", cause, registration_condition, &conversion->old->table, condition);
}

/* Without one of its columns a cascade would match too many rows, so the changes up to there become a gap. */
static void plan_cascade_check(const struct conversion *conversion, const char *registration_condition)
{
    SCOPED(sql_free) struct sql uses_dropped = {.db = conversion->capture};
    for (size_t i = 0; i < conversion->diff->former->column_count; i++) {
        int place = conversion->diff->new_indexes[i];
        if (conversion->old->after[i] != 0 && !column_is_dropped(&conversion->diff->former->columns[i]) &&
            (place < 0 || column_is_dropped(&conversion->diff->table->columns[place]))) {
            sql_add(&uses_dropped, " OR %N IS NOT NULL",
                    conversion->old->table.columns[conversion->old->after[i]].name);
        }
    }
    if (uses_dropped.text.length > 0) {
        plan_gap(conversion, registration_condition,
                 sql_format(conversion->capture, &conversion->plan->arena,
                            "ibmsnap_operation IN ('C', 'F') AND (0 = 1%R)", sql_text(&uses_dropped)),
                 "a staged change depends on a column that is gone");
    }
}

/* Capture locks the global row before it last reads the registrations, so it commits no change that the copy lacks. */
static void plan_copy(const struct conversion *conversion, const char *registration_condition)
{
    struct db *capture = conversion->capture;
    struct plan *plan = conversion->plan;
    struct sql names = {.db = capture};
    struct sql values = {.db = capture};
    for (size_t i = 0; i < CD_FIRST_COLUMN; i++) {
        sql_add(&names, "%,%N", i, conversion->new->table.columns[i].name);
    }
    sql_add(&values, "%R", sql_text(&names));
    for (size_t i = 0; i < conversion->diff->table->column_count; i++) {
        add_image(conversion, i, false, &names, &values);
        add_image(conversion, i, true, &names, &values);
    }
    cd_table_plan_creation(capture, conversion->new, plan);
    plan_sql(plan, capture, "UPDATE %C SET state = state WHERE source_owner = '' AND source_table = ''",
             "ibmsnap_register");
    plan_sql(plan, capture,
             "INSERT INTO %T (%R)\n    SELECT %R FROM %T\n    WHERE EXISTS (SELECT 1 FROM %C WHERE %R) ORDER BY 2",
             &conversion->new->table, sql_finish(&names, &plan->arena), sql_finish(&values, &plan->arena),
             &conversion->old->table, "ibmsnap_register", registration_condition);
    plan_cascade_check(conversion, registration_condition);
    if (conversion->loses_values) {
        plan_gap(conversion, registration_condition, "1 = 1", "a type of one of its columns was replaced");
    }
}

bool cd_conversion_plan(struct db *capture, const struct registration *old, struct registration *new,
                        const struct column_diff *change, struct plan *plan, struct error *err)
{
    struct arena *arena = &plan->arena;
    const struct column_diff with_dropped =
        column_diff_make(dropped_columns_append(change->former, old->dropped_columns, arena),
                         dropped_columns_append(change->table, new->dropped_columns, arena), false, arena);
    const struct column_diff *diff = &with_dropped;
    struct conversion conversion = {capture,
                                    diff,
                                    cd_table_describe(capture, old, diff->former, arena),
                                    cd_table_describe(capture, new, diff->table, arena),
                                    ARENA_NEW(arena, int, diff->table->column_count),
                                    .plan = plan};
    for (size_t i = 0; i < diff->table->column_count; i++) {
        conversion.former_indexes[i] = -1;
    }
    for (size_t i = 0; i < diff->former->column_count; i++) {
        if (conversion.old->after[i] != 0 && diff->new_indexes[i] >= 0) {
            bool is_lost = is_replaced(&conversion, i, (size_t)diff->new_indexes[i]);
            conversion.former_indexes[diff->new_indexes[i]] = is_lost ? -1 : (int)i;
            conversion.loses_values |= is_lost;
        }
    }
    if (!cd_table_check_width(capture, conversion.new, diff->table, err)) {
        return false;
    }
    if (only_gains_columns(&conversion)) {
        cd_table_plan_additions(capture, conversion.old, conversion.new, plan);
        return true;
    }
    /* The name is not random, so that a repeat after a kill finds the table that it had created. */
    uint64_t number = text_hash(new->stored_schema, text_hash(new->dropped_columns, text_hash(old->cd_table, 0)));
    new->cd_table = cd_table_name(capture, diff->table, number, arena);
    conversion.new = cd_table_describe(capture, new, diff->table, arena);
    plan_copy(&conversion, registration_condition(capture, old, arena));
    return true;
}
