/* Several tables and sets may share a type, so each step is chosen from what the target's type still lacks. */
#include "drivers/postgresql/target/type_ddl.h"

#include "drivers/postgresql/do_block.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/respell.h"
#include "drivers/postgresql/schema/user_types.h"
#include "drivers/postgresql/target/ddl.h"
#include "drivers/postgresql/target/views.h"

#define REPLACED_PREFIX "spillway_replaced_"
/* A value does not convert, two keys become equal, or an index has no operators for the new type. */
#define UNCONVERTIBLE "data_exception OR integrity_constraint_violation OR undefined_object OR datatype_mismatch"

static const char typed_columns_sql[] = {
#include "drivers/postgresql/sql/typed_columns.sql.inc"
};

/* One type, in three versions. */
struct type_edit {
    struct db *db;
    struct plan *plan;
    const char *name;
    const json_t *former; /* at the source, or NULL */
    const json_t *present;
    const json_t *target;
};

static const char *name_of(const json_t *item)
{
    return json_text_at(item, "name");
}

static bool is_same_type(const struct type_edit *edit)
{
    return edit->former != NULL && user_types_agree(edit->former, edit->present, "id");
}

/* Checks and NOT NULL come later, when the target has caught up. */
static const char *bare_definition(const struct type_edit *edit)
{
    struct sql sql = {.db = edit->db};
    bool is_enum = user_type_kind(edit->present) == TYPE_ENUM;
    if (!is_enum) {
        return sql_format(edit->db, &edit->plan->arena, "CREATE DOMAIN %R AS %R", edit->name,
                          json_text_at(edit->present, "base"));
    }
    sql_add(&sql, "CREATE TYPE %R AS ENUM (", edit->name);
    for (size_t i = 0; i < user_type_count_parts(edit->present); i++) {
        sql_add(&sql, "%,%S", i, name_of(user_type_part(edit->present, i)));
    }
    sql_add(&sql, ")");
    return sql_finish(&sql, &edit->plan->arena);
}

/*
 * Moves the columns to a new enum or domain of the same name. It fails if anything else uses the old one.
 *
 * With `may_leave_columns`, a column that does not convert keeps its values and the old type, under another name. A
 * member's column is then retyped like any that differs from its source; see define/ddl/loose_columns.h.
 */
static bool plan_replacement(const struct type_edit *edit, bool may_leave_columns, struct error *err)
{
    enum {
        TABLE,
        COLUMN,
        TYPE,
        DEFAULT,
        NUMBERS
    };
    struct db *db = edit->db;
    struct plan *plan = edit->plan;
    struct result columns;
    struct result views;
    struct sql numbers = {.db = db};
    if (!pg_query_catalog(db, &plan->arena, &columns, err, typed_columns_sql, json_text_at(edit->target, "id"))) {
        return false;
    }
    sql_add(&numbers, "VALUES (0::oid, 0)");
    for (size_t i = 0; i < columns.row_count; i++) {
        sql_add(&numbers, ", %R", result_text(&columns, i, NUMBERS));
    }
    if (!pg_plan_drop_views(db, sql_finish(&numbers, &plan->arena), &views, plan, err)) {
        return false;
    }
    const char *id = json_text_at(edit->target, "id");
    plan_sql(plan, db, "ALTER TYPE %R RENAME TO " REPLACED_PREFIX "%R", edit->name, id);
    plan_add(plan, STEP_JOINT, db, bare_definition(edit));
    for (size_t i = 0; i < columns.row_count; i++) {
        const char *column = result_text(&columns, i, COLUMN);
        const char *type = result_text(&columns, i, TYPE);
        const char *alter =
            sql_format(db, &plan->arena, "ALTER TABLE %R ALTER COLUMN %R", result_text(&columns, i, TABLE), column);
        const char *retype = sql_format(db, &plan->arena, "%R DROP DEFAULT, ALTER COLUMN %R TYPE %R USING %R::text::%R",
                                        alter, column, type, column, type);
        plan_add(plan, STEP_JOINT, db,
                 may_leave_columns ? do_block_ignoring(UNCONVERTIBLE, retype, &plan->arena) : retype);
        if (result_text(&columns, i, DEFAULT) != NULL) {
            const char *restore =
                sql_format(db, &plan->arena, "%R SET DEFAULT %R", alter, result_text(&columns, i, DEFAULT));
            plan_add(plan, STEP_JOINT, db,
                     do_block_ignoring("data_exception OR datatype_mismatch", restore, &plan->arena));
        }
    }
    const char *is_unused =
        sql_format(db, &plan->arena, "NOT EXISTS (%R)", sql_format_template(db, &plan->arena, typed_columns_sql, id));
    const char *drop =
        sql_format(db, &plan->arena, "DROP TYPE %R." REPLACED_PREFIX "%R", json_text_at(edit->target, "schema"), id);
    plan_add(plan, STEP_JOINT, db, do_block_if(is_unused, drop, &plan->arena));
    pg_plan_restore_views(db, &views, plan);
    return true;
}

/* Returns false if the target's rows keep a label that the source has renamed. */
static bool plan_labels(const struct type_edit *edit, bool may_respell)
{
    bool renames = may_respell && is_same_type(edit) && pg_compare_type(edit->former, edit->present) == TYPES_RESPELLED;
    bool is_followed = true;
    const char *next = NULL;
    for (size_t i = user_type_count_parts(edit->present); i-- > 0; next = name_of(user_type_part(edit->present, i))) {
        const json_t *label = user_type_part(edit->present, i);
        const char *old =
            is_same_type(edit) ? name_of(user_type_find_part(edit->former, "id", json_text_at(label, "id"))) : NULL;
        bool is_renamed = old != NULL && !text_equal(old, name_of(label));
        bool has_old = is_renamed && user_type_find_part(edit->target, "name", old) != NULL;
        bool has_new = user_type_find_part(edit->target, "name", name_of(label)) != NULL;
        is_followed &= !is_renamed || (renames && has_old != has_new);
        if (has_old && !has_new && renames) {
            plan_sql(edit->plan, edit->db, "ALTER TYPE %R RENAME VALUE %S TO %S", edit->name, old, name_of(label));
        } else if (!has_new) {
            plan_sql(edit->plan, edit->db, "ALTER TYPE %R ADD VALUE IF NOT EXISTS %S%R", edit->name, name_of(label),
                     next != NULL ? sql_format(edit->db, &edit->plan->arena, " BEFORE %S", next) : "");
        }
    }
    return is_followed;
}

/* A constraint that was dropped and added again goes too, since rows from in between may violate it. */
static void plan_domain_loosening(const struct type_edit *edit)
{
    for (size_t i = 0; i < user_type_count_parts(edit->former); i++) {
        const json_t *old = user_type_part(edit->former, i);
        const json_t *now = user_type_find_part(edit->present, "id", json_text_at(old, "id"));
        if ((now == NULL || !user_types_agree(old, now, "name")) &&
            user_type_find_part(edit->target, "name", name_of(old)) != NULL) {
            plan_sql(edit->plan, edit->db, "ALTER DOMAIN %R DROP CONSTRAINT IF EXISTS %N", edit->name, name_of(old));
        }
    }
    if (json_is_true(json_object_get(edit->former, "not_null")) &&
        json_is_true(json_object_get(edit->target, "not_null")) &&
        !user_types_agree(edit->former, edit->present, "version")) {
        plan_sql(edit->plan, edit->db, "ALTER DOMAIN %R DROP NOT NULL", edit->name);
    }
}

/* The attribute's name at the source now, or NULL if it was dropped. */
static const char *present_name(const struct type_edit *edit, const json_t *attribute)
{
    const json_t *old = is_same_type(edit) ? user_type_find_part(edit->former, "name", name_of(attribute)) : NULL;
    return old != NULL ? name_of(user_type_find_part(edit->present, "id", json_text_at(old, "id")))
                       : name_of(attribute);
}

static bool has_same_parts(const json_t *a, const json_t *b)
{
    bool is_same = user_type_count_parts(a) == user_type_count_parts(b);
    for (size_t i = 0; is_same && i < user_type_count_parts(a); i++) {
        is_same = user_types_agree(user_type_part(a, i), user_type_part(b, i), "name") &&
                  user_types_agree(user_type_part(a, i), user_type_part(b, i), "definition");
    }
    return is_same;
}

/* Values go by position, so attributes that are out of order are dropped and added. Returns false if any is dropped. */
static bool plan_attributes(const struct type_edit *edit)
{
    struct sql second_step = {.db = edit->db};
    size_t kept = 0;
    for (size_t i = 0; i < user_type_count_parts(edit->target); i++) {
        const json_t *attribute = user_type_part(edit->target, i);
        const json_t *wanted = user_type_part(edit->present, kept);
        if (wanted == NULL || !text_equal(present_name(edit, attribute), name_of(wanted)) ||
            (!user_types_agree(attribute, wanted, "definition") &&
             !(is_same_type(edit) && pg_compare_type(edit->former, edit->present) != TYPES_REWRITTEN))) {
            plan_sql(edit->plan, edit->db, "ALTER TYPE %R DROP ATTRIBUTE %N", edit->name, name_of(attribute));
            continue;
        }
        /* Names may have been swapped. */
        if (!user_types_agree(attribute, wanted, "name")) {
            plan_sql(edit->plan, edit->db, "ALTER TYPE %R RENAME ATTRIBUTE %N TO spillway_%z", edit->name,
                     name_of(attribute), i);
            sql_add(&second_step, "%RALTER TYPE %R RENAME ATTRIBUTE spillway_%z TO %N",
                    second_step.text.length > 0 ? ";\n" : "", edit->name, i, name_of(wanted));
        }
        kept++;
    }
    if (second_step.text.length > 0) {
        plan_take(edit->plan, STEP_JOINT, edit->db, &second_step);
    }
    for (size_t i = kept; i < user_type_count_parts(edit->present); i++) {
        const json_t *wanted = user_type_part(edit->present, i);
        plan_sql(edit->plan, edit->db, "ALTER TYPE %R ADD ATTRIBUTE %N %R", edit->name, name_of(wanted),
                 json_text_at(wanted, "definition"));
    }
    return kept == user_type_count_parts(edit->target);
}

static bool plan_type_loosening(const struct type_edit *edit, bool may_respell, bool *needs_refresh, struct error *err)
{
    int kind = user_type_kind(edit->present);
    if (kind == TYPE_ENUM && user_type_kind(edit->target) == TYPE_ENUM) {
        *needs_refresh |= !plan_labels(edit, may_respell);
        return true;
    }
    if (edit->former == NULL) {
        return true;
    }
    if (kind == TYPE_COMPOSITE && user_type_kind(edit->target) == TYPE_COMPOSITE) {
        *needs_refresh |= !has_same_parts(edit->target, edit->present) && !plan_attributes(edit);
    } else if (!is_same_type(edit) && (kind == TYPE_ENUM || kind == TYPE_DOMAIN) &&
               (kind != user_type_kind(edit->target) || !user_types_agree(edit->target, edit->present, "base"))) {
        return plan_replacement(edit, true, err);
    } else if (kind == TYPE_DOMAIN && user_type_kind(edit->target) == TYPE_DOMAIN) {
        plan_domain_loosening(edit);
    }
    return true;
}

/* False for a type that has not changed, or that the target does not have as a type of its own. */
static bool find_edit(struct type_versions versions, const json_t *targets, struct type_edit *edit)
{
    edit->name = name_of(edit->present);
    edit->former = user_type_by_id(versions.former, json_text_at(edit->present, "id"));
    edit->former = edit->former != NULL ? edit->former : user_type_by_name(versions.former, edit->name);
    edit->target = user_type_by_name(targets, edit->name);
    return !json_equal(edit->former, edit->present) && edit->target != NULL &&
           !json_is_true(json_object_get(edit->target, "is_row_type"));
}

/* A type that has made way for a new one of its name stays as it is: the target's then becomes that new one. */
static bool rename_types(struct db *db, struct db *source_db, struct type_versions versions, json_t **targets,
                         struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    bool ok = true;
    for (void *at = user_types_first(versions.present); ok && at != NULL; at = user_types_next(versions.present, at)) {
        const json_t *present = json_object_iter_value(at);
        const json_t *former = user_type_by_id(versions.former, json_text_at(present, "id"));
        const json_t *target = user_type_by_name(*targets, name_of(former));
        int64_t is_taken = 0;
        if (target == NULL || user_type_by_name(*targets, name_of(present)) != NULL ||
            user_type_kind(present) == TYPE_ARRAY || json_is_true(json_object_get(target, "is_row_type")) ||
            !user_types_agree(former, present, "schema")) {
            continue;
        }
        ok = db_number(source_db, &is_taken, err, "SELECT pg_catalog.to_regtype(%S) IS NOT NULL", name_of(former));
        if (!is_taken) {
            plan_sql(&plan, db, "ALTER TYPE %R RENAME TO %R", name_of(former), json_text_at(present, "short_name"));
        }
    }
    if (ok && plan.count > 0) {
        json_decref(*targets);
        *targets = NULL;
        plan.lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT;
        ok = plan_run(&plan, err) && pg_read_namesakes(db, versions, targets, err);
    }
    return ok;
}

/* Whether a composite type has gained an attribute, whose type the target may lack. */
static bool may_need_new_types(struct type_versions versions, const json_t *targets)
{
    bool found = false;
    for (void *at = user_types_first(versions.present); at != NULL; at = user_types_next(versions.present, at)) {
        struct type_edit edit = {.present = json_object_iter_value(at)};
        found |= find_edit(versions, targets, &edit) && edit.former != NULL &&
                 user_type_kind(edit.present) != TYPE_ENUM && user_type_kind(edit.present) != TYPE_ARRAY &&
                 (user_type_kind(edit.present) != TYPE_DOMAIN || !is_same_type(&edit));
    }
    return found;
}

static bool lacks_label(const json_t *type, const json_t *other)
{
    bool lacks = false;
    for (size_t i = 0; i < user_type_count_parts(other); i++) {
        lacks |= user_type_find_part(type, "name", name_of(user_type_part(other, i))) == NULL;
    }
    return lacks;
}

/* For a table whose former types are unknown, as after an upgrade. */
static bool may_have_renamed_label(const struct type_edit *edit)
{
    return user_type_kind(edit->present) == TYPE_ENUM && lacks_label(edit->target, edit->present) &&
           lacks_label(edit->present, edit->target);
}

static bool plan_loosening(struct db *db, struct db *source_db, const struct table *source,
                           struct type_versions versions, bool may_respell, struct plan *plan, bool *needs_refresh,
                           struct error *err)
{
    json_auto_t *targets = NULL;
    bool ok = pg_read_namesakes(db, versions, &targets, err) && rename_types(db, source_db, versions, &targets, err) &&
              (!may_need_new_types(versions, targets) || pg_plan_dependencies(db, source_db, source, plan, err));
    for (void *at = user_types_first(versions.present); ok && at != NULL; at = user_types_next(versions.present, at)) {
        struct type_edit edit = {db, plan, .present = json_object_iter_value(at)};
        if (find_edit(versions, targets, &edit)) {
            ok = plan_type_loosening(&edit, may_respell, needs_refresh, err);
            *needs_refresh |= versions.former == NULL && may_respell && may_have_renamed_label(&edit);
        } else if (edit.target == NULL && is_same_type(&edit)) {
            *needs_refresh |= pg_compare_type(edit.former, edit.present) != TYPES_SAME_VALUES;
        }
    }
    return ok;
}

/* NOT VALID spares a scan, and the older rows of history tables. */
static void plan_domain_tightening(const struct type_edit *edit)
{
    const char *default_sql = json_text_at(edit->present, "default");
    for (size_t i = 0; i < user_type_count_parts(edit->present); i++) {
        const json_t *check = user_type_part(edit->present, i);
        if (json_text_at(check, "definition") != NULL &&
            user_type_find_part(edit->target, "name", name_of(check)) == NULL &&
            !json_equal(check, user_type_find_part(edit->former, "id", json_text_at(check, "id")))) {
            plan_sql(edit->plan, edit->db, "ALTER DOMAIN %R ADD CONSTRAINT %N %R NOT VALID", edit->name, name_of(check),
                     json_text_at(check, "definition"));
        }
    }
    if (!user_types_agree(edit->target, edit->present, "default")) {
        plan_sql(edit->plan, edit->db, "ALTER DOMAIN %R %R%R", edit->name,
                 default_sql != NULL ? "SET DEFAULT " : "DROP DEFAULT", default_sql != NULL ? default_sql : "");
    }
    if (json_is_true(json_object_get(edit->present, "not_null")) &&
        !json_is_true(json_object_get(edit->target, "not_null"))) {
        plan_sql(edit->plan, edit->db, "ALTER DOMAIN %R SET NOT NULL", edit->name);
    }
}

/* Drops the types that plan_replacement has left to some columns, unless one still has them. */
static bool plan_cleanup(struct db *db, struct plan *plan, struct error *err)
{
    struct result types;
    bool ok =
        pg_query_catalog(db, &plan->arena, &types, err,
                         "SELECT format_type(oid, NULL) FROM pg_type WHERE starts_with(typname, %S)", REPLACED_PREFIX);
    for (size_t i = 0; ok && i < types.row_count; i++) {
        const char *drop = sql_format(db, &plan->arena, "DROP TYPE IF EXISTS %R", result_text(&types, i, 0));
        plan_add(plan, STEP_JOINT, db,
                 do_block_ignoring("dependent_objects_still_exist OR insufficient_privilege", drop, &plan->arena));
    }
    return ok;
}

static bool plan_tightening(struct db *db, struct type_versions versions, struct plan *plan, struct error *err)
{
    json_t *targets = NULL;
    bool ok = plan_cleanup(db, plan, err) && pg_read_namesakes(db, versions, &targets, err);
    for (void *at = user_types_first(versions.present); ok && at != NULL; at = user_types_next(versions.present, at)) {
        struct type_edit edit = {db, plan, .present = json_object_iter_value(at)};
        if (!find_edit(versions, targets, &edit) || edit.former == NULL ||
            user_type_kind(edit.target) != user_type_kind(edit.present)) {
            continue;
        }
        if (user_type_kind(edit.present) == TYPE_DOMAIN) {
            plan_domain_tightening(&edit);
        } else if (user_type_kind(edit.present) == TYPE_ENUM && !has_same_parts(edit.target, edit.present) &&
                   (!is_same_type(&edit) || pg_compare_type(edit.former, edit.present) == TYPES_REWRITTEN)) {
            ok = plan_replacement(&edit, false, err);
        }
    }
    json_decref(targets);
    return ok;
}

const struct type_driver pg_type_driver = {pg_compare_types, pg_respell, plan_loosening, plan_tightening,
                                           pg_add_dropped_type};
