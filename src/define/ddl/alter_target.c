#include "define/ddl/alter_target.h"

#include "base/log.h"
#include "checkpoint/target_stamp.h"
#include "define/ddl/added_columns.h"
#include "define/ddl/alter_columns.h"
#include "define/ddl/loose_columns.h"
#include "define/ddl/loose_key.h"
#include "define/ddl/table_rebuild.h"
#include "mapping/table_map.h"

bool alter_target_find_name(const struct set_site *site, const struct member *member, const struct schema *tables,
                            struct arena *arena, const char **name, struct error *err)
{
    const char *names[] = {member->target_name, column_moves_table_name(member, arena), member->target_name};
    bool ok = checkpoint_find_table(set_site_row(site, member), arena, &names[0], err);
    *name = NULL;
    for (size_t i = 0; *name == NULL && i < COUNT_OF(names); i++) {
        *name = schema_find(tables, member->target_schema, names[i]) != NULL ? names[i] : NULL;
    }
    return ok;
}

/* A target that numbers its columns gives a suspect version only for a rewrite, and any other for all DDL. */
static bool may_have_made_suspect(const struct alter_state *state)
{
    const struct column_diff *diff = state->alteration->diff;
    bool may_have = state->table->columns[0].number == 0;
    for (size_t i = 0; i < diff->table->column_count; i++) {
        may_have |= diff->is_altered[i] && !diff->is_new[i];
    }
    return may_have;
}

/*
 * Looks for someone else's alteration, which Spillway's own would hide. The steps of an interrupted run are not one.
 * If the version cannot rule out that more was done, a copy is still compared with its source. A history cannot be,
 * and its quick check would take the columns that it has gained for lost ones.
 */
static bool check_stamp(struct alter_state *state, const struct member *stored, struct error *err)
{
    const struct set *set = &state->alteration->site->set;
    const struct table *stamped = NULL;
    enum version_change change = VERSION_SAME;
    if (!target_stamp_compare(state->db, set, stored, state->table, state->arena, &stamped, &change, err)) {
        return false;
    }
    if (stamped == NULL) {
        return true;
    }
    bool looks_same = text_equal(table_signature(stamped, state->arena), table_signature(state->table, state->arena));
    bool is_own_work = state->moves.is_resumed &&
                       (!looks_same || !text_equal(stored->target_name, state->alteration->old->target_name)) &&
                       column_moves_explain(&state->moves, state->alteration->altered, stamped, state->table);
    bool is_intact = change <= VERSION_HARMLESS ? looks_same || is_own_work
                                                : is_own_work && change != VERSION_REPLACED &&
                                                      !member_can_reload(stored) && may_have_made_suspect(state);
    return is_intact || target_stamp_note_mismatch(state->db, set, stored, err);
}

/* The checkpoint gets the table's present name at once, since the next note may have another. */
static bool find_table(struct alter_state *state, struct member *stored, struct error *err)
{
    const struct set_site *site = state->alteration->site;
    struct schema tables;
    const char *name = NULL;
    *stored = *state->alteration->old;
    if (!db_describe(state->db, state->arena, &tables, err) ||
        !alter_target_find_name(site, stored, &tables, state->arena, &name, err) ||
        !checkpoint_find_table(set_site_row(site, stored), state->arena, &stored->target_name, err)) {
        return false;
    }
    name = name != NULL ? name : state->member->target_name;
    bool is_recorded = text_equal(name, stored->target_name);
    if (!is_recorded) {
        checkpoint_plan_rename(&state->plan, set_site_row(site, stored), name);
    }
    stored->target_name = name;
    if (!table_map_find_target(state->db, &tables, stored, state->arena, &state->table, err)) {
        return false;
    }
    if (state->alteration->altered != NULL) {
        state->moves = column_moves_start(state->alteration->old, state->alteration->altered, state->table,
                                          state->db->driver->dialect.ignores_case, state->arena);
    }
    return (is_recorded || alter_state_run(state, err)) && check_stamp(state, stored, err);
}

static bool rename_table(struct alter_state *state, const struct member *stored, struct error *err)
{
    const char *name = state->member->target_name;
    if (text_equal(stored->target_name, name)) {
        return true;
    }
    plan_sql(&state->plan, state->db, "ALTER TABLE %T RENAME TO %N", state->table, name);
    checkpoint_plan_rename(&state->plan, set_site_row(state->alteration->site, stored), name);
    return alter_state_run_rename(state, NULL, name, err) && alter_state_describe(state, err);
}

static bool has_extra_columns(const struct alter_state *state)
{
    bool has_any = false;
    for (size_t i = 0; i < state->table->column_count; i++) {
        has_any |= alter_state_is_extra(state, state->table->columns[i].name);
    }
    return has_any;
}

static bool read_looseness(struct alter_state *state, struct error *err)
{
    return checkpoint_read_looseness(set_site_row(state->alteration->site, state->member), state->arena,
                                     &state->looseness, err);
}

/* A refresh keeps the values of such columns, but only in rows that it can match. */
static bool warn_of_extra_columns(struct alter_state *state, struct error *err)
{
    if (!state->alteration->reloads || !(state->looseness.awaits_key || state->member->type->is_ccd)) {
        return true;
    }
    if (!alter_state_describe(state, err)) {
        return false;
    }
    if (has_extra_columns(state) && (state->member->type->is_ccd || !loose_key_can_match(state->table))) {
        log_warning("set %s: target table %s is to be reloaded, which resets the columns that its source does not have",
                    state->alteration->site->set.name, state->member->target_name);
    }
    return true;
}

static bool has_nothing_to_keep(const struct alter_state *state)
{
    const struct target_alteration *alteration = state->alteration;
    return (alteration->first_load == FIRST_LOAD_AWAITED ||
            (alteration->first_load == FIRST_LOAD_BEGUN && alteration->reloads)) &&
           state->member->state != MEMBER_WAITING && state->member->state != MEMBER_MANUALLY_LOADED &&
           !has_extra_columns(state);
}

static bool alter_table(struct alter_state *state, struct error *err)
{
    struct target_alteration *alteration = state->alteration;
    bool alters = alteration->site->set.on_ddl != DDL_IGNORE;
    struct member stored;
    if (!find_table(state, &stored, err)) {
        return false;
    }
    if ((alters && !alter_state_note_step(state, NULL, NULL, err)) || !rename_table(state, &stored, err) ||
        !read_looseness(state, err) ||
        !checkpoint_read_first_load(set_site_row(alteration->site, state->member), state->arena,
                                    &alteration->first_load, err) ||
        (alteration->reloads && !alter_state_require_reload(state, err))) {
        return false;
    }
    if (!alters) {
        return true;
    }
    if (has_nothing_to_keep(state)) {
        return table_rebuild_unused(state, err);
    }
    bool has_new_key = alteration->reloads && alteration->diff->has_new_key && !alteration->projection->is_rekeyed;
    return (!has_new_key || loose_key_drop(state, err)) && alter_columns_move(state, err) &&
           added_columns_check(state, err) && alter_columns_fix(state, err) && loose_key_settle(state, err) &&
           warn_of_extra_columns(state, err) &&
           (alteration->first_load == FIRST_LOAD_DONE || state->looseness.awaits_key ||
            table_replan_after_load(state, err));
}

/* A new column had to allow NULL. The stream adds the constraint, as it does after any change. */
static bool tighten_table(struct alter_state *state, struct error *err)
{
    struct member stored;
    checkpoint_plan_not_null(&state->plan, set_site_row(state->alteration->site, state->member), true);
    if (!find_table(state, &stored, err) || !read_looseness(state, err) || !alter_state_run(state, err) ||
        (state->looseness.columns != NULL && !loose_columns_tighten(state, err))) {
        return false;
    }
    return !state->looseness.awaits_key || state->alteration->reloads ||
           (alter_state_describe(state, err) && loose_key_add(state, err));
}

static bool run(struct target_alteration *alteration, bool (*work)(struct alter_state *, struct error *),
                struct error *err)
{
    struct alter_state state = {alteration, alteration->site->target, &alteration->session->arena,
                                .member = alteration->projection->member};
    bool ok = work(&state, err);
    plan_free(&state.plan);
    if (!ok && alter_was_rejected(err) && (err->hint[0] == '\0' || err->cause != CAUSE_NONE)) {
        error_hint(err, "make that change at the target yourself, or remove what prevents it");
    }
    return ok || error_wrap(err, "altering target table %s to match its source", state.member->target_name);
}

bool alter_target_run(struct target_alteration *alteration, struct error *err)
{
    return run(alteration, alter_table, err);
}

bool alter_target_tighten(struct session *session, const struct set_site *site, const struct projection *projection,
                          struct error *err)
{
    return run(&(struct target_alteration){session, site, projection->member, .projection = projection}, tighten_table,
               err);
}

bool alter_target_undo_rename(struct session *session, const struct set_site *site, const struct member *member,
                              struct error *err)
{
    struct target_alteration alteration = {session, site, .old = member};
    struct alter_state state = {&alteration, site->target, &session->arena, .member = member};
    struct member stored = *member;
    bool ok = checkpoint_find_table(set_site_row(site, member), state.arena, &stored.target_name, err) &&
              ((text_equal(stored.target_name, member->target_name) &&
                text_equal(column_moves_table_name(member, state.arena), member->target_name)) ||
               (find_table(&state, &stored, err) && rename_table(&state, &stored, err)));
    plan_free(&state.plan);
    return ok;
}
