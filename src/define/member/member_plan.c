#include "define/member/member_plan.h"

#include "define/member/member_checks.h"
#include "define/member/member_rows.h"
#include "define/member/start_position.h"
#include "define/member/start_position_mark.h"
#include "define/member/target_owners.h"
#include "define/set/bidirectional.h"
#include "define/set/bidirectional_limits.h"
#include "define/source/log_retention.h"
#include "define/source/sources.h"
#include "mapping/schema_diff.h"
#include "mapping/table_map.h"

struct addition {
    struct planned_member planned;
    const struct member *old;  /* the member that it replaces, or NULL */
    const struct table *table; /* at the target; NULL if it is to be created */
    bool is_left_behind;       /* a killed command created the table, and it is still empty */
    const char *after_load;
};

struct planner {
    struct session *session;
    struct set_site *site;
    const struct member_options *options;
    struct schema targets;
    struct target_owners owners;
    struct table_index members; /* indexes the existing members, then the additions */
    struct registration_edits edits;
    struct addition **additions;
    size_t count;
    const struct projection **projections; /* of all members being checked */
    size_t projection_count;
    struct mapping *mappings; /* onto tables that exist */
    size_t mapping_count;
};

static const struct member *find_member(const struct planner *planner, const struct pairing *pairing)
{
    const struct set_site *site = planner->site;
    size_t i = table_index_find(&planner->members, pairing->schema, pairing->name, SIZE_MAX);
    return i < site->member_count                    ? &site->members[i]
           : i - site->member_count < planner->count ? &planner->additions[i - site->member_count]->planned.member
                                                     : NULL;
}

static bool check_free(struct planner *planner, const struct pairing *pairing, struct error *err)
{
    const struct set_site *site = planner->site;
    struct arena *arena = &planner->session->arena;
    const char *label = db_table_label(site->target, pairing->schema, pairing->name, arena);
    const struct member *other = find_member(planner, pairing);
    if (db_same(site->source.data, site->target) &&
        pairing_leads_to(pairing, site->target, pairing->source->schema, pairing->source->name)) {
        error_set(err, ERROR_STOP, "table %s would be copied onto itself, since the set's target is its source", label);
        return error_hint(err, "give the copy another name with --as");
    }
    if (other != NULL && !member_has_source(other, pairing->source->schema, pairing->source->name)) {
        error_set(err, ERROR_STOP, "tables %s and %s would both be copied to target table %s",
                  db_table_label(site->source.data, other->source_schema, other->source_name, arena),
                  pairing->source->label, label);
        return error_hint(
            err, "keep them apart with --map-schema FROM=TO or `member add --as`, or leave one out with --exclude");
    }
    return target_owners_check_no_other_set(&planner->owners, pairing, label, err);
}

static bool map_existing(struct planner *planner, const struct projection *projection, const struct table *table,
                         struct error *err)
{
    struct mapping mapping;
    struct set_site *site = planner->site;
    struct schema_diff diff = {site->source.data, site->target, projection, .table = table};
    /* A table that we manage may not have its key yet, and propagated DDL may have changed its column order. */
    bool is_ours = target_owners_include(&planner->owners, table->schema, table->name);
    diff.is_in_use = is_ours;
    if (!schema_diff_require_none(&diff, &site->set, is_ours ? DIFF_COLUMNS : DIFF_ALL, &planner->session->arena,
                                  err) ||
        !table_map_build_mapping(planner->site->source.data, planner->site->target, projection, table,
                                 &planner->session->arena, &mapping, err)) {
        return false;
    }
    *ARENA_PUSH(&planner->session->arena, planner->mappings, planner->mapping_count) = mapping;
    return true;
}

static bool may_have_rows(const struct planner *planner, const struct addition *addition)
{
    return planner->options->replace || addition->planned.spec->load != LOAD_AUTO;
}

static bool check_adoptable(struct planner *planner, struct addition *addition, struct error *err)
{
    const struct table *table = addition->table;
    bool has_rows = false;
    if (!table_is_logged(table) && table->kind != TABLE_PARTITION) {
        error_set(err, ERROR_STOP, "%s at the target is not an ordinary, logged table", table->label);
        return error_hint(err, "drop or rename it, or leave the source table out with --exclude");
    }
    if ((!may_have_rows(planner, addition) || table->awaits_indexes) &&
        !db_has_rows(planner->site->target, table, &has_rows, err)) {
        return false;
    }
    addition->is_left_behind = table->awaits_indexes && !has_rows;
    if (has_rows && !may_have_rows(planner, addition)) {
        error_set(err, ERROR_STOP, "target table %s already holds rows", table->label);
        if (planner->site->source.data->driver->source->has_only_history) {
            return error_hint(err,
                              "give --replace to take it over: the rows stay, since this source has none to put in "
                              "their place, and all its changes are applied to them");
        }
        return error_hint(err, "give --replace to have them deleted and the source's rows put in their place; --load "
                               "none keeps them");
    }
    return true;
}

/*
 * A table that a kill left behind is created again if the source table has changed since. A saved plan may be run
 * later, or twice, so it drops no table.
 */
static bool adopt_or_drop(struct planner *planner, struct addition *addition, const struct pairing *pairing,
                          struct error *err)
{
    struct session *session = planner->session;
    struct db *target = planner->site->target;
    const struct table *table = addition->table;
    if (map_existing(planner, &addition->planned.projection, table, err)) {
        return check_adoptable(planner, addition, err);
    }
    bool has_rows = false;
    if (err->kind != ERROR_STOP || !table->awaits_indexes || session->save_path != NULL ||
        target_owners_include(&planner->owners, pairing->schema, pairing->name)) {
        return false;
    }
    const struct error mismatch = *err;
    if (!db_has_rows(target, table, &has_rows, err)) {
        return false;
    }
    if (has_rows) {
        *err = mismatch;
        return false;
    }
    plan_alone_first(&session->plan, target, sql_format(target, &session->arena, "DROP TABLE %T", table));
    addition->table = NULL;
    return true;
}

static bool resolve_request(struct planner *planner, const struct requested_member *requested,
                            struct planned_member *planned, struct error *err)
{
    planned->spec = requested->spec;
    return source_edit_registration(&planner->edits, requested->pairing.source, &planned->edit, err) &&
           member_spec_resolve(planned, planner->site, &requested->pairing, &planner->session->arena, err);
}

static bool add_new(struct planner *planner, const struct requested_member *requested, const struct member *old,
                    struct error *err)
{
    struct arena *arena = &planner->session->arena;
    const struct pairing *pairing = &requested->pairing;
    struct addition *addition = ARENA_NEW(arena, struct addition, 1);
    struct planned_member *planned = &addition->planned;
    *addition = (struct addition){.old = old, .table = schema_find(&planner->targets, pairing->schema, pairing->name)};
    if (!resolve_request(planner, requested, planned, err) ||
        !bidirectional_limits_check_members(&planned->member, planner->site->members, planner->site->member_count,
                                            err)) {
        return false;
    }
    *ARENA_PUSH(arena, planner->projections, planner->projection_count) = &planned->projection;
    if (!member_check_names(planned, planner->site->target, err) || !check_free(planner, pairing, err) ||
        !projection_check_key(planner->site->source.data, &planned->projection, arena, err) ||
        !start_position_choose(planner->site, planned, arena, err) ||
        (addition->table != NULL && !(target_owners_check_no_loop(&planner->owners, pairing, err) &&
                                      target_owners_check_no_master(&planner->owners, addition->table, err) &&
                                      adopt_or_drop(planner, addition, pairing, err)))) {
        return false;
    }
    /* A member that starts empty keeps the old member's position, so that it misses no change. */
    if (old != NULL && !old->complete && !planned->member.complete && member_is_logged(old) &&
        member_is_logged(&planned->member)) {
        if (!member_check_backlog(planned, err)) {
            return false;
        }
        planned->member.state = old->state == MEMBER_MANUALLY_LOADED ? old->state : MEMBER_NEW;
        planned->member.load_point = old->load_point;
    }
    member_check_in_set(planned, planner->site, &planner->session->diagnostics);
    table_index_put(&planner->members, pairing->schema, pairing->name, planner->site->member_count + planner->count);
    *ARENA_PUSH(arena, planner->additions, planner->count) = addition;
    return true;
}

static bool is_same_definition(const struct member *a, const struct member *b)
{
    bool same = a->type == b->type && a->condensed == b->condensed && a->complete == b->complete &&
                text_equal(a->predicate, b->predicate) &&
                (a->change_predicate == NULL || text_equal(a->change_predicate, b->change_predicate)) &&
                a->column_count == b->column_count && member_hash_columns(a, 0) == member_hash_columns(b, 0);
    for (size_t i = 0; same && i < a->column_count; i++) {
        same = a->columns[i].is_key == b->columns[i].is_key;
    }
    return same;
}

static bool keep_existing(struct planner *planner, const struct member *member, const struct table *source,
                          const struct table *table, struct error *err)
{
    struct arena *arena = &planner->session->arena;
    struct registration_edit *edit = registration_edit_of(&planner->edits, source);
    edit->is_staged |= member_is_logged(member) && set_is_staged(&planner->site->set);
    if (!planner->options->check_all) {
        return true;
    }
    struct projection *projection = ARENA_NEW(arena, struct projection, 1);
    if (!projection_make(planner->site->source.data, planner->site->target, source, member, arena, projection, err)) {
        return false;
    }
    *ARENA_PUSH(arena, planner->projections, planner->projection_count) = projection;
    return map_existing(planner, projection, table, err);
}

static bool plan_request(struct planner *planner, const struct requested_member *requested, struct error *err)
{
    struct set_site *site = planner->site;
    struct arena *arena = &planner->session->arena;
    if (requested->spec->sets_conflict_level) {
        registration_edit_of(&planner->edits, requested->pairing.source)->new.conflict_level =
            requested->spec->conflict_level;
    }
    const struct member *member = find_member(planner, &requested->pairing);
    if (member == NULL ||
        !member_has_source(member, requested->pairing.source->schema, requested->pairing.source->name)) {
        return add_new(planner, requested, NULL, err);
    }
    const struct table *source = NULL;
    const struct table *table = NULL;
    struct requested_member again = {{requested->pairing.source, member->target_schema, member->target_name},
                                     .spec = requested->spec};
    if (!table_map_find_source(site->source.data, &site->source.tables, member, arena, &source, err) ||
        !table_map_find_target(site->target, &planner->targets, member, arena, &table, err)) {
        /* Apply propagates the change, or stops the set with the same message and records it there. */
        bool is_propagated = site->set.on_ddl != DDL_STOP &&
                             schema_find(&planner->targets, member->target_schema, member->target_name) != NULL;
        return planner->options->replace ? add_new(planner, &again, member, err)
                                         : is_propagated || !planner->options->check_all;
    }
    struct planned_member asked = {.member = *member};
    if (requested->is_explicit && !resolve_request(planner, &again, &asked, err)) {
        return false;
    }
    bool feed_changed = member->feed != FEED_LOG && asked.member.feed != member->feed;
    if (is_same_definition(&asked.member, member) && !feed_changed) {
        return keep_existing(planner, member, source, table, err);
    }
    if (!planner->options->replace) {
        error_set(err, ERROR_STOP, "table %s is already a member of set %s, with another definition", source->label,
                  site->set.name);
        return error_hint(err, "give --replace to redefine it, which reloads it%s",
                          member_is_two_way(member) ? "" : "; or give --as with another name, to copy it once more");
    }
    return add_new(planner, &again, member, err);
}

/* Apply sees the new generation in ibmsnap_subs_membr, and then decides what the table needs. */
static void plan_ownership(struct planner *planner, const struct addition *addition)
{
    struct plan *plan = &planner->session->plan;
    struct arena *arena = &planner->session->arena;
    const struct set_site *site = planner->site;
    struct db *target = site->target;
    const struct member *member = &addition->planned.member;
    const struct member_row row = {target, &site->set, member, checkpoint_sender_of(&site->set)};
    if (target_owners_include(&planner->owners, member->target_schema, member->target_name)) {
        checkpoint_plan_takeover(plan, row,
                                 target_owners_generation(&planner->owners, member->target_schema, member->target_name),
                                 addition->after_load);
        return;
    }
    if (addition->table != NULL && planner->options->replace && addition->planned.spec->load == LOAD_AUTO &&
        !member_can_reload(member)) {
        plan_sql(plan, target, "DELETE FROM %T WHERE NOT EXISTS (SELECT 1 FROM %C WHERE %R AND sender = %S)",
                 addition->table, "spillway_member", member_condition(target, member, arena), row.sender);
    }
    /* If the table has rows by the time a saved plan runs, the NULL makes the plan fail. The check locks the table. */
    bool skips_check = session_runs_plans(planner->session) && !plan_has_locks_for(target, planner->count);
    const char *generation = may_have_rows(planner, addition) || skips_check
                                 ? sql_format(target, arena, "%l", member->generation)
                                 : sql_format(target, arena, "CASE WHEN NOT EXISTS (SELECT 1 FROM %Q) THEN %l END",
                                              member->target_schema, member->target_name, member->generation);
    checkpoint_plan_table(plan, row, generation, addition->after_load);
}

static bool is_new_table(const struct addition *addition)
{
    return addition->table == NULL || addition->is_left_behind;
}

/* The control server is planned first, so it commits last: a running Apply then finds everything that it lists. */
static bool plan_control_and_target(struct planner *planner, struct error *err)
{
    struct session *session = planner->session;
    struct set_site *site = planner->site;
    struct db *target = site->target;
    struct table_request *creations = ARENA_NEW(&session->arena, struct table_request, planner->count);
    size_t count = 0;
    /* With this many tables each commits separately, so any that a kill leaves behind must be adoptable as they are. */
    bool is_wide = !plan_has_locks_for(target, planner->count);
    for (size_t i = 0; i < planner->count; i++) {
        const struct planned_member *planned = &planner->additions[i]->planned;
        member_rows_plan_insert(session, site, &planned->member, planner->additions[i]->old);
        if (is_new_table(planner->additions[i])) {
            bool exists = planner->additions[i]->is_left_behind;
            /* The next tier may be defined before the load, and needs the key. */
            bool is_condensed_ccd = planned->member.type->is_ccd && planned->member.condensed;
            creations[count++] = (struct table_request){projection_model(&planned->projection),
                                                        planned->member.target_schema,
                                                        planned->member.target_name,
                                                        is_condensed_ccd || is_wide || exists,
                                                        .is_replica = member_is_two_way(&planned->member),
                                                        .exists = exists};
        }
    }
    if (!target->driver->target->check(target, planner->mappings, planner->mapping_count, site->set.fire_triggers,
                                       &session->diagnostics, err) ||
        (count > 0 &&
         !target->driver->target->plan_tables(target, site->source.data, creations, count, &session->plan, err))) {
        return false;
    }
    for (size_t i = 0; i < planner->count; i++) {
        planner->additions[i]->after_load = is_new_table(planner->additions[i]) ? creations++->after_load : NULL;
        plan_ownership(planner, planner->additions[i]);
    }
    return true;
}

static bool plan_capture(struct planner *planner, struct error *err)
{
    struct session *session = planner->session;
    const struct set_site *site = planner->site;
    struct db *data = site->source.data;
    struct source_table *source_tables = ARENA_NEW(&session->arena, struct source_table, planner->projection_count);
    size_t count = 0;
    for (size_t i = 0; i < planner->projection_count; i++) {
        const struct projection *projection = planner->projections[i];
        if (member_is_logged(projection->member)) {
            projection_add_source_table(data, projection, &site->set, source_tables, &count);
        }
    }
    return count == 0 || (sources_check(session, &site->source, source_tables, count,
                                        planner->options->allow_keyless_partitions, err) &&
                          data->driver->source->plan_watch(data, set_log_name(&site->set, &session->arena),
                                                           source_tables, count, &session->plan, err));
}

/* The source's registrations commit first and its ibmsnap_pruncntl rows last, so that a kill leaves no orphans. */
static bool plan_source(struct planner *planner, struct error *err)
{
    struct session *session = planner->session;
    struct set_site *site = planner->site;
    struct db *capture = site->source.capture;
    if (!source_site_plan(session, &site->source, err) || !registration_edits_plan(&planner->edits, err)) {
        return false;
    }
    struct sql rows = {.db = capture};
    for (size_t i = 0; i < planner->count; i++) {
        const struct member *member = &planner->additions[i]->planned.member;
        if (planner->additions[i]->planned.spec->is_internal) {
            plan_sql(&session->plan, capture, "UPDATE %C SET ccd_owner = %S, ccd_table = %S WHERE %R",
                     "ibmsnap_register", member->target_schema, member->target_name,
                     source_condition(capture, member->source_schema, member->source_name, &session->arena));
        }
        if (planner->additions[i]->old != NULL && !member_is_logged(member)) {
            sql_add(&rows, "%RDELETE FROM %C WHERE set_id = %S AND %R AND route <> 'polled'", i > 0 ? ";\n" : "",
                    "ibmsnap_pruncntl", site->set.id, member_condition(capture, member, &session->arena));
        }
        sql_add(&rows, "%R%R", rows.text.length > 0 ? ";\n" : "",
                member_pruncntl_insert(capture, &site->set, member, site->control_server, &session->arena));
        if (planner->additions[i]->planned.is_retained) {
            sql_add(&rows, ";\n%R", log_retention_transfer_sql(site, member, &session->arena));
        }
    }
    if (planner->count > 0) {
        plan_take(&session->plan, STEP_ALONE, capture, &rows);
    }
    return plan_capture(planner, err);
}

static void warn_of_cascades(struct planner *planner)
{
    const struct set_site *site = planner->site;
    const struct schema *tables = &site->source.tables;
    bool *is_copied = ARENA_NEW(&planner->session->arena, bool, tables->count);
    for (size_t i = 0; planner->projection_count > 0 && i < site->member_count + site->added_count; i++) {
        const struct member *member = set_site_member(site, i);
        const struct table *table = schema_find(tables, member->source_schema, member->source_name);
        if (table != NULL) {
            is_copied[table - tables->tables] = true;
        }
    }
    for (size_t i = 0; i < planner->projection_count; i++) {
        member_check_cascades(planner->projections[i], site, is_copied, &planner->session->diagnostics);
    }
}

/* An error that the user can fix becomes a diagnostic, so that `check` can list them all. */
static bool demote_to_diagnostic(struct session *session, bool ok, const struct error *err)
{
    if (!ok && err->kind == ERROR_STOP) {
        diagnostics_add_error(&session->diagnostics, err);
    }
    return ok || err->kind == ERROR_STOP;
}

static bool plan_additions(struct planner *planner, struct error *err)
{
    struct session *session = planner->session;
    struct set_site *site = planner->site;
    for (size_t i = 0; i < planner->count; i++) {
        *ARENA_PUSH(&session->arena, site->added, site->added_count) = planner->additions[i]->planned.member;
    }
    warn_of_cascades(planner);
    site->replaces = planner->options->replace;
    return demote_to_diagnostic(session,
                                bidirectional_plan(session, site, planner->projections, planner->projection_count,
                                                   &planner->targets, err),
                                err) &&
           (planner->projection_count == 0 ||
            demote_to_diagnostic(session, plan_control_and_target(planner, err), err)) &&
           plan_source(planner, err);
}

bool member_plan_add(struct session *session, struct set_site *site, const struct requested_member *requested,
                     size_t count, const struct member_options *options, struct error *err)
{
    struct planner planner = {
        .session = session,
        .site = site,
        .options = options,
        .edits = {session, &site->source, .takes_ccd_as_table = count > 0 && requested->spec->takes_all}};
    bool ok = db_describe(site->target, &session->arena, &planner.targets, err) &&
              target_owners_read(&planner.owners, site, &session->arena, err);
    set_site_index_members(site, &planner.members);
    for (size_t i = 0; ok && i < count; i++) {
        ok = demote_to_diagnostic(session, plan_request(&planner, &requested[i], err), err);
    }
    ok = ok && plan_additions(&planner, err);

    table_index_free(&planner.owners.index);
    table_index_free(&planner.members);
    return ok;
}

bool member_plan_mark_start(const struct set_site *site, const struct member *member, struct error *err)
{
    const struct start_position_context handover = {site->control,
                                                    site->control_server,
                                                    site->source.data,
                                                    site->source.capture,
                                                    site->target,
                                                    &site->set,
                                                    .start = site->start.token[0] != '\0' ? &site->start : NULL};
    return start_position_mark(&handover, member,
                               schema_find(&site->source.tables, member->source_schema, member->source_name), err);
}

bool member_plan_execute(struct session *session, const struct set_site *site, struct error *err)
{
    bool ok = session_execute(session, err);
    for (size_t i = 0; ok && session_runs_plans(session) && i < site->added_count; i++) {
        ok = site->added[i].state == MEMBER_NEW || member_plan_mark_start(site, &site->added[i], err);
    }
    return ok;
}
