#include "define/member/members.h"

#include "define/definition_lock.h"
#include "define/member/exclusions.h"
#include "define/member/member_checks.h"
#include "define/member/member_rows.h"
#include "define/set/bidirectional.h"
#include "define/set/bidirectional_to_master.h"
#include "define/set/set_alter.h"
#include "define/source/queues.h"
#include "mapping/table_map.h"

bool members_execute(struct session *session, const struct set_site *site, struct error *err)
{
    return member_plan_execute(session, site, err) &&
           bidirectional_define_to_master(session, site, site->replaces, err);
}

static bool add_member(struct session *session, struct set_site *site, const struct table *table,
                       const struct member_request *request, struct error *err)
{
    struct requested_member requested = {
        request->as != NULL
            ? pairing_named(site->target, table, request->as, &session->arena)
            : pairing_default(site->source.data, site->target, table, &(struct text_list){0}, &session->arena),
        &request->spec, .is_explicit = true};
    if (!member_plan_add(session, site, &requested, 1, &request->options, err) ||
        !diagnostics_require_none(&session->diagnostics, err)) {
        return false;
    }
    if (site->added_count == 0) {
        error_set(err, ERROR_STOP, "table %s is already a member of set %s", table->label, site->set.name);
        return error_hint(
            err, "it already has this definition; reload it with `spillway member alter %s %s --refresh`%s",
            set_site_arguments(site).text,
            shell_word(db_table_label(site->target, requested.pairing.schema, requested.pairing.name, &session->arena))
                .text,
            set_site_has_replicas(site) ? "" : ", or copy it once more with --as NAME");
    }
    if (member_is_copy(site->added)) {
        exclusion_plan_delete(session, site, table);
    }
    return members_execute(session, site, err);
}

static bool open_and_add(struct session *session, const void *context, struct error *err)
{
    const struct member_request *request = context;
    struct set_site site;
    const struct table *table = NULL;
    return set_site_open(session, &request->set, &site, err) &&
           table_filter_find(&site.source, request->table, &table, err) &&
           add_member(session, &site, table, request, err);
}

bool member_add(struct session *session, const struct member_request *request, struct error *err)
{
    return definition_lock_run(session, open_and_add, request, err);
}

static bool open_and_clone(struct session *session, const void *context, struct error *err)
{
    const struct member_request *request = context;
    struct set_site site;
    struct member_request clone = *request;
    const struct table *table = NULL;
    return set_site_open(session, &request->set, &site, err) &&
           member_find(&site, request->table, &clone.spec.model, err) &&
           table_filter_find(&site.source,
                             db_table_label(site.source.data, clone.spec.model->source_schema,
                                            clone.spec.model->source_name, &session->arena),
                             &table, err) &&
           add_member(session, &site, table, &clone, err);
}

bool member_clone(struct session *session, const struct member_request *request, struct error *err)
{
    return definition_lock_run(session, open_and_clone, request, err);
}

/* The target's name is tried first, since only it is unique. */
bool member_find(const struct set_site *site, const char *name, const struct member **found, struct error *err)
{
    size_t by_source = 0;
    for (const struct member *member = site->members; member < site->members + site->member_count; member++) {
        if (table_name_matches(site->target, name, member->target_schema, member->target_name)) {
            *found = member;
            return true;
        }
        if (table_name_matches(site->source.data, name, member->source_schema, member->source_name)) {
            *found = member;
            by_source++;
        }
    }
    if (by_source != 1) {
        error_set(err, ERROR_STOP, "set %s has %s member for table %s", site->set.name,
                  by_source == 0 ? "no" : "more than one", name);
        return error_hint(err, "name a target table that `spillway member list %s %s` shows",
                          shell_word(site->control->label).text, shell_word(site->set.name).text);
    }
    return true;
}

static bool plan_target_columns(struct session *session, const struct set_site *site,
                                const struct planned_member *planned, size_t first, struct error *err)
{
    struct db *target = site->target;
    const struct member *member = &planned->member;
    const struct table *layout = &planned->projection.layout;
    const struct table *table = NULL;
    struct schema tables;
    struct mapping mapping;
    bool has_all = true;
    if (!db_describe(target, &session->arena, &tables, err) ||
        !table_map_find_target(target, &tables, member, &session->arena, &table, err)) {
        return false;
    }
    for (size_t i = first; i < member->column_count; i++) {
        const struct column *column =
            &layout->columns[table_find_column(layout, member->columns[i].target_name, false)];
        if (table_find_column(table, column->name, target->driver->dialect.ignores_case) < 0) {
            plan_add_column(&session->plan, target, table, column->name,
                            target->driver->target->type_for(target, site->source.data, column, &session->arena));
            has_all = false;
        }
    }
    return !has_all || table_map_build_mapping(site->source.data, target, &planned->projection, table, &session->arena,
                                               &mapping, err);
}

/* A computed column that is given again keeps its place and takes the new expression. */
static void merge_redefined_columns(struct member *member, size_t old_count, struct arena *arena)
{
    struct member_column *given = member->columns;
    size_t count = member->column_count;
    member->columns = NULL;
    member->column_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct member_column *old = member->columns;
        while (i >= old_count && old < member->columns + old_count &&
               !(text_equal(old->target_name, given[i].target_name) && column_is_computed(old) &&
                 column_is_computed(&given[i]))) {
            old++;
        }
        if (i >= old_count && old < member->columns + old_count) {
            old->expression = given[i].expression;
        } else {
            *ARENA_PUSH(arena, member->columns, member->column_count) = given[i];
        }
    }
}

/* Apply notices the changed columns or predicate, and reloads the table if it can be reloaded. */
bool member_redefine(struct session *session, const struct set_site *site, const struct member *member,
                     const struct member_request *request, struct error *err)
{
    const struct member_spec *spec = &request->spec;
    struct arena *arena = &session->arena;
    struct registration_edits edits = {.session = session, .site = &site->source};
    struct planned_member planned = {spec, .member = *member};
    const struct table *source = NULL;
    planned.member.choice = CHOICE_LISTED;
    if (!fault_require_none(&member->fault, err) ||
        !table_map_find_source(site->source.data, &site->source.tables, &planned.member, arena, &source, err)) {
        return false;
    }
    if (member->complete && (member->state == MEMBER_WAITING || member->state == MEMBER_MANUALLY_LOADED)) {
        error_set(
            err, ERROR_STOP,
            "target table %s is being loaded by hand, and its pending changes were captured for its current definition",
            member->target_name);
        return error_hint(err, "run `spillway load done %s` and let Apply take the table over first",
                          member_hint_arguments(site->target, member, arena));
    }
    planned.edit = registration_edit_of(&edits, source);
    planned.member.choice = member->choice;
    planned.member.predicate = spec->conditions.count > 0 || request->all_rows
                                   ? member_spec_join_conditions(&spec->conditions, arena)
                                   : member->predicate;
    if (!member_spec_add_columns(&planned, &spec->columns, arena, err) ||
        !member_spec_add_computed(&planned, &spec->computed, arena, err) ||
        !member_spec_add_listed(&planned, arena, err)) {
        return false;
    }
    merge_redefined_columns(&planned.member, member->column_count, arena);
    if (!member_spec_finish(&planned, site, arena, err) || !member_check_backlog(&planned, err) ||
        !member_check_names(&planned, site->target, err) ||
        !projection_check_key(site->source.data, &planned.projection, arena, err)) {
        return false;
    }
    member_rows_plan_columns(session, site, &planned.member, member);
    member_rows_plan_update(session, site, member,
                            sql_format(site->control, arena,
                                       "predicates = %S, column_choice = %S, signature = %S, source_shape = %S",
                                       planned.member.predicate, column_choice_names[planned.member.choice],
                                       planned.member.signature, planned.member.stored_schema));
    return plan_target_columns(session, site, &planned, member->column_count, err) &&
           registration_edits_plan(&edits, err);
}

static void plan_refresh(struct session *session, const struct set_site *site, const struct member *member)
{
    member_rows_plan_update(session, site, member,
                            sql_format(site->control, &session->arena,
                                       "generation = %l, member_state = 'N', load_point = NULL",
                                       catalog_new_generation()));
}

/* Finds the replica's member in the to-master direction. *partner is NULL if there is none. */
static bool find_partner(struct session *session, const struct set_site *site, const struct member *member,
                         struct set_site *to_master, const struct member **partner, struct error *err)
{
    bool found = false;
    bool ok = !member_is_two_way(member) || bidirectional_find_to_master(session, site, to_master, &found, err);
    *partner = ok && found ? members_find_partner(to_master->members, to_master->member_count, member) : NULL;
    return ok;
}

bool member_alter(struct session *session, const struct member_request *request, struct error *err)
{
    const struct member_spec *spec = &request->spec;
    struct set_site site;
    const struct member *member = NULL;
    bool redefines = request->all_rows || spec->columns.count + spec->computed.count + spec->conditions.count > 0;
    if (!set_site_open(session, &request->set, &site, err) || !member_find(&site, request->table, &member, err) ||
        (redefines && !member_redefine(session, &site, member, request, err))) {
        return false;
    }
    bool has_yet_to_start = member->state == MEMBER_MANUALLY_LOADED && !member->complete;
    if (request->refresh && member->complete && member_appends(member)) {
        diagnostics_add(&session->diagnostics, DIAGNOSTIC_WARNING,
                        "target table %s gets a T row and a new load, in place of any changes that it has yet to apply",
                        member->target_name);
    }
    if (request->refresh && !has_yet_to_start) {
        plan_refresh(session, &site, member);
    }
    struct set_site to_master;
    const struct member *partner = NULL;
    if (request->refresh && !find_partner(session, &site, member, &to_master, &partner, err)) {
        return false;
    }
    /* Refreshing the to-master member lets it go on after a gap, and otherwise changes nothing. */
    if (partner != NULL && partner->state != MEMBER_MANUALLY_LOADED) {
        plan_refresh(session, &to_master, partner);
    }
    return session_execute(session, err);
}

/* Counts the set's other members that read the log: all of them, and those with the same source table. */
static size_t count_readers(const struct set_site *site, const struct member *member, size_t *of_its_table)
{
    size_t count = 0;
    for (const struct member *other = site->members; other < site->members + site->member_count; other++) {
        if (other != member && member_is_logged(other)) {
            count++;
            *of_its_table += member_has_source(other, member->source_schema, member->source_name);
        }
    }
    return count;
}

static void plan_delete(struct session *session, const struct set_site *site, const struct member *member)
{
    struct db *capture = site->source.capture;
    member_rows_plan_delete(session, site, member);
    exclusion_plan_add(session, site, member);
    if (site->source.has_control_tables && db_same(site->source.data, site->target)) {
        plan_sql(&session->plan, capture,
                 "UPDATE %C SET ccd_owner = NULL, ccd_table = NULL WHERE ccd_owner = %S AND ccd_table = %S",
                 "ibmsnap_register", member->target_schema, member->target_name);
    }
}

/* Dropping the last member that reads the log needs a paused set. A later member then starts from a new position. */
static bool drop_one(struct session *session, const struct set_site *site, const struct member *member,
                     struct error *err)
{
    struct db *data = site->source.data;
    size_t same_table_readers = 0;
    if (count_readers(site, member, &same_table_readers) == 0 && member_is_logged(member)) {
        checkpoint_plan_reset(&session->plan, site->target, site->set.id);
        plan_delete(session, site, member);
        return session_execute(session, err) && set_plan_detach_source(session, &site->source, site->set.id, true, err);
    }
    plan_delete(session, site, member);
    if (site->source.has_control_tables) {
        plan_alone(&session->plan, site->source.capture, "DELETE FROM %C WHERE set_id = %S AND %R", "ibmsnap_pruncntl",
                   site->set.id, member_condition(site->source.capture, member, &session->arena));
    }
    if (route_is_queue(site->set.route) && member_is_logged(member) && site->source.has_control_tables &&
        !queue_plan_unpublish(session, site, member, err)) {
        return false;
    }
    return set_is_captured(&site->set) || same_table_readers > 0 || !member_is_logged(member) ||
           data->driver->source->plan_unwatch(data, set_log_name(&site->set, &session->arena), member->source_schema,
                                              member->source_name, &session->plan, err);
}

bool member_remove(struct session *session, struct set_site *site, const struct member *member, struct error *err)
{
    struct set_site to_master;
    const struct member *partner = NULL;
    size_t same_table_readers = 0;
    if (!find_partner(session, site, member, &to_master, &partner, err)) {
        return false;
    }
    bool pauses =
        partner != NULL || (count_readers(site, member, &same_table_readers) == 0 && member_is_logged(member));
    if (partner != NULL) {
        bidirectional_warn_of_unsent(session, member->target_name);
    }
    if ((pauses && !set_pause(session, site, err)) ||
        (partner != NULL && !(drop_one(session, &to_master, partner, err) && session_execute(session, err))) ||
        !drop_one(session, site, member, err)) {
        return false;
    }
    if (pauses) {
        set_plan_resume(session, site);
    }
    size_t index = (size_t)(member - site->members);
    memmove(&site->members[index], &site->members[index + 1], (--site->member_count - index) * sizeof *member);
    return session_execute(session, err);
}

bool member_drop(struct session *session, const struct member_request *request, struct error *err)
{
    struct set_site site;
    const struct member *member = NULL;
    return set_site_open(session, &request->set, &site, err) && member_find(&site, request->table, &member, err) &&
           member_remove(session, &site, member, err);
}
