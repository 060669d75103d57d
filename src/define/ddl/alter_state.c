#include "define/ddl/alter_state.h"

#include "base/fail_point.h"
#include "base/log.h"
#include "define/ddl/objects/obstacles.h"
#include "define/member/member_rows.h"
#include "mapping/table_map.h"

bool alter_state_describe(struct alter_state *state, struct error *err)
{
    struct schema tables;
    return db_describe(state->db, state->arena, &tables, err) &&
           table_map_find_target(state->db, &tables, state->member, state->arena, &state->table, err);
}

static bool finish_plan(struct alter_state *state, bool ok)
{
    for (size_t i = 0; ok && i < state->plan.count; i++) {
        if (state->plan.steps[i].kind != STEP_NOTICE && text_starts_with(state->plan.steps[i].text, "ALTER")) {
            log_notice("set %s: %s", state->alteration->site->set.name, state->plan.steps[i].text);
        }
    }
    plan_free(&state->plan);
    fail_point("alter_target.after_step");
    return ok;
}

bool alter_state_run(struct alter_state *state, struct error *err)
{
    state->plan.lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT;
    return finish_plan(state, plan_run(&state->plan, err));
}

bool alter_state_run_on_column(struct alter_state *state, const char *name, const struct column *source,
                               struct error *err)
{
    const struct obstructed_column column = {
        state->alteration->site, state->alteration->old, state->member, state->table, name, source};
    state->plan.lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT;
    return finish_plan(state, obstacles_run_plan(&column, &state->plan, err));
}

bool alter_state_fix(struct alter_state *state, const struct schema_diff *diff,
                     const struct schema_difference *difference, const char *initial, enum value_conversion conversion,
                     struct error *err)
{
    if (!schema_diff_plan(diff, difference, initial, conversion, &state->plan, err)) {
        return false;
    }
    state->needs_rebuild |= state->plan.count == 0;
    return difference->present != NULL
               ? alter_state_run_on_column(state, difference->present->name,
                                           &diff->projection->layout.columns[difference->column], err)
               : alter_state_run(state, err);
}

/* The rename has been made and will not be repeated, so a view that cannot follow it stops nothing. */
static void redefine_view(const struct alter_state *state, const struct view_edit *view)
{
    const char *set = state->alteration->site->set.name;
    const struct lock_driver *locks = state->db->driver->locks;
    struct error err;
    struct error later;
    bool ok = view->statement != NULL
                  ? locks->limit_waits(state->db, true, &err) && db_run(state->db, &err, "%R", view->statement)
                  : error_set(&err, ERROR_STOP, "its definition is hidden or ambiguous");
    (void)!locks->limit_waits(state->db, false, &later);
    if (ok) {
        log_notice("set %s: view %s was defined again, for a new name in table %s", set, view->name,
                   state->table->label);
    } else {
        log_warning("set %s: view %s must be defined again, for a new name in table %s: %s", set, view->name,
                    state->table->label, err.message);
    }
}

bool alter_state_run_rename(struct alter_state *state, const char *column, const char *new_name, struct error *err)
{
    const struct object_driver *driver = state->db->driver->objects;
    const struct renaming renaming = {state->table->name, column, new_name};
    struct view_edit *views = NULL;
    size_t count = 0;
    state->plan.lock_timeout = PLAN_BRIEF_LOCK_TIMEOUT;
    bool ok = (driver->list_renamed_views == NULL ||
               driver->list_renamed_views(state->db, &renaming, state->arena, &views, &count, err)) &&
              plan_run(&state->plan, err);
    for (size_t i = 0; ok && i < count; i++) {
        redefine_view(state, &views[i]);
    }
    return finish_plan(state, ok);
}

bool alter_was_rejected(const struct error *err)
{
    return (err->kind == ERROR_STOP || err->kind == ERROR_CONSTRAINT) && err->cause != CAUSE_NO_PRIVILEGE;
}

bool alter_was_rejected_for_rows(const struct error *err)
{
    return alter_was_rejected(err) &&
           (err->cause == CAUSE_INVALID_VALUE || error_violates_constraint(err) || err->cause == CAUSE_VALUE_TRUNCATED);
}

bool alter_state_require_reload(struct alter_state *state, struct error *err)
{
    const struct db *source = state->alteration->site->source.data;
    if (source->driver->source->has_only_history) {
        error_set(err, ERROR_STOP, "this change needs a reload, and %s has no rows to load", source->label);
        return error_hint(err, "alter the table yourself, then run `spillway member add %s`",
                          member_replace_arguments(state->alteration->old, state->arena));
    }
    state->alteration->reloads = true;
    return checkpoint_require_load(set_site_row(state->alteration->site, state->member), state->arena, err);
}

bool alter_state_store_looseness(struct alter_state *state, struct looseness looseness, struct error *err)
{
    state->looseness = looseness;
    bool ok =
        checkpoint_store_looseness(set_site_row(state->alteration->site, state->member), looseness, state->arena, err);
    fail_point("alter_target.after_step");
    return ok;
}

bool alter_state_is_extra(const struct alter_state *state, const char *column)
{
    return table_find_column(&state->alteration->projection->layout, column, true) < 0 &&
           !column_moves_own(&state->moves, column);
}

bool alter_state_note_step(struct alter_state *state, const struct column_move *move, const char *new_name,
                           struct error *err)
{
    const struct target_alteration *alteration = state->alteration;
    member_rows_plan_update(alteration->session, alteration->site, alteration->old,
                            sql_format(alteration->site->control, state->arena, "source_shape = %S",
                                       column_moves_note(&state->moves, move, new_name)));
    return session_execute(alteration->session, err);
}
