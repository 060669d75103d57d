#include "admin/sets.h"

#include "admin/sources.h"
#include "base/clock.h"
#include "base/log.h"
#include "capture/cd_table.h"

#define STOP_PATIENCE (30 * SECOND)

bool set_site_find(struct admin *admin, const char *control, const char *qualifier, const char *name,
                   struct set_site *site, struct error *err)
{
    struct set *sets = NULL;
    size_t count = 0;
    const char *identity = NULL;
    *site = (struct set_site){0};
    if (!admin_open(admin, control, DB_EXISTING, &site->control, err) ||
        !sets_read(site->control, qualifier, name, &admin->arena, &sets, &count, err) ||
        !catalog_read_identity(site->control, &admin->arena, &identity, err)) {
        return false;
    }
    if (count != 1) {
        error_set(err, ERROR_STOP, "%s has %s set named %s", site->control->label, count == 0 ? "no" : "more than one",
                  name);
        return error_hint(err, "%s", count == 0 ? "`spillway set list` shows the sets" : "say which with --qualifier");
    }
    site->set = sets[0];
    site->control_server = server_name_for(site->control, identity != NULL ? identity : "", &admin->arena);
    return members_read(site->control, &site->set, &admin->arena, &site->members, &site->member_count, err);
}

bool set_site_connect(struct admin *admin, struct set_site *site, struct error *err)
{
    return source_site_of_set(admin, site->control, &site->set, &site->source, err) &&
           admin_open_server(admin, site->control, site->set.target_server, DEFAULT_CONTROL_SCHEMA, &site->target, err);
}

/* A database that began as a copy of the source has its identity, and needs one of its own. */
static bool plan_target_identity(struct admin *admin, struct set_site *site, const char **identity, struct error *err)
{
    if (!admin_plan_identity(admin, site->target, NULL, identity, err)) {
        return false;
    }
    if (!text_equal(*identity, site->source.identity)) {
        return true;
    }
    *identity = arena_text(&admin->arena, text_random(32).text);
    for (size_t i = 0; i < admin->identity_count; i++) {
        if (text_equal(admin->identities[i].fingerprint, site->target->fingerprint)) {
            admin->identities[i].identity = *identity;
        }
    }
    servers_remember(&admin->servers, site->target, *identity);
    return catalog_plan_identity(site->target, *identity, &admin->plan, err);
}

bool set_plan(struct admin *admin, struct set_site *site, struct error *err)
{
    struct plan *plan = &admin->plan;
    struct set *set = &site->set;
    const char *control_id = NULL;
    const char *target_id = NULL;
    const char *proposed = db_same(site->control, site->source.data) ? site->source.identity : NULL;
    if (!admin_plan_identity(admin, site->control, proposed, &control_id, err) ||
        !catalog_plan_create(site->control, CONTROL_APPLY, plan, err) ||
        !plan_target_identity(admin, site, &target_id, err) ||
        !catalog_plan_create(site->target, CONTROL_TARGET, plan, err) ||
        !server_plan(site->control, site->source.data, site->source.identity, plan, &set->source_server, err) ||
        !server_plan(site->control, site->target, target_id, plan, &set->target_server, err)) {
        return false;
    }
    site->control_server =
        server_name_for(site->control, db_same(site->control, site->target) ? target_id : control_id, &admin->arena);
    if (site->is_new) {
        set->id = arena_text(&admin->arena, text_random(16).text);
        set->capture_schema = site->source.data->control_schema;
        plan_sql(plan, site->control,
                 "INSERT INTO %C (apply_qual, set_name, source_server, target_server, set_id, route, capture_schema,"
                 " fire_triggers, replace_unfit) VALUES (%S, %S, %S, %S, %S, %S, %S, %d, %d)",
                 "ibmsnap_subs_set", set->qualifier, set->name, set->source_server, set->target_server, set->id,
                 set->route, set->capture_schema, set->fire_triggers, set->replace_unfit);
        plan_sql(plan, site->target, "INSERT INTO %C (set_id, source_id) VALUES (%S, %S)", "spillway_position", set->id,
                 site->source.identity);
    }
    return true;
}

bool admin_set_add(struct admin *admin, const struct set_request *request, struct error *err)
{
    struct set_site site = {.is_new = true,
                            .set = {.qualifier = request->qualifier != NULL ? request->qualifier : DEFAULT_QUALIFIER,
                                    .name = request->name,
                                    .route = request->route != NULL ? request->route : ROUTE_STAGED,
                                    .fire_triggers = request->fire_triggers > 0,
                                    .replace_unfit = request->replace_unfit > 0}};
    struct set *sets = NULL;
    size_t count = 0;
    if (!source_site_open(admin, request->source, &site.source, err) ||
        !admin_open(admin, request->control, DB_DEFERRED, &site.control, err) ||
        !admin_open(admin, request->target != NULL ? request->target : request->control, DB_DEFERRED, &site.target,
                    err) ||
        !admin_require_distinct(site.source.data, site.target, err) ||
        !sets_read(site.control, site.set.qualifier, site.set.name, &admin->arena, &sets, &count, err)) {
        return false;
    }
    if (count > 0) {
        error_set(err, ERROR_STOP, "%s already has a set named %s", site.control->label, site.set.name);
        return error_hint(err, "choose another name, or change that set with `spillway set alter`");
    }
    source_site_choose_identity(admin, &site.source);
    return set_plan(admin, &site, err) && source_site_plan(admin, &site.source, err) && admin_carry_out(admin, err);
}

void set_plan_unlisting(struct admin *admin, const struct set *set, struct db *control, struct db *target)
{
    static const char *const at_control[] = {"ibmsnap_subs_cols", "ibmsnap_subs_membr", "ibmsnap_applytrail",
                                             "ibmsnap_subs_set"};
    struct plan *plan = &admin->plan;
    for (size_t i = 0; control != NULL && i < COUNT_OF(at_control); i++) {
        plan_sql(plan, control, "DELETE FROM %C WHERE %R", at_control[i], set_condition(control, set, &admin->arena));
    }
    if (control != NULL) {
        plan_sql(plan, control,
                 "DELETE FROM %C WHERE name NOT IN (SELECT source_server FROM %C UNION SELECT target_server FROM %C)",
                 "spillway_server", "ibmsnap_subs_set", "ibmsnap_subs_set");
    }
    if (target != NULL) {
        plan_sql(plan, target, "DELETE FROM %C WHERE set_id = %S", "spillway_member", set->id);
        plan_sql(plan, target, "DELETE FROM %C WHERE set_id = %S", "spillway_position", set->id);
    }
}

/* Each log goes in a plan of its own, since what can be undone depends on the logs that are left. */
bool set_plan_leaving_source(struct admin *admin, const struct source_site *source, const char *set_id,
                             struct error *err)
{
    struct db *data = source->data;
    const char *log = set_log_name(&(struct set){.id = set_id, .route = ROUTE_DIRECT}, &admin->arena);
    const char *leaving = sql_format(source->capture, &admin->arena, "set_id = %S", set_id);
    struct log_state *logs = NULL;
    size_t count = 0;
    if (!data->driver->source->list_logs(data, &admin->arena, &logs, &count, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (text_equal(logs[i].name, log) &&
            !(data->driver->source->plan_forget(data, log, NULL, NULL, &admin->plan, err) &&
              admin_carry_out(admin, err))) {
            return false;
        }
    }
    int64_t staged = 0;
    if (!source->has_control_tables) {
        return true;
    }
    if (!db_number(source->capture, &staged, err, "SELECT count(*) FROM %C WHERE %R AND route = 'staged'",
                   "ibmsnap_pruncntl", leaving) ||
        (staged > 0 && !source_plan_idle_capture(admin, source, leaving, err))) {
        return false;
    }
    plan_alone(&admin->plan, source->capture, "DELETE FROM %C WHERE %R", "ibmsnap_pruncntl", leaving);
    return true;
}

bool set_await_release(struct admin *admin, const struct set_site *site, struct error *err)
{
    bool released = true;
    if (admin_runs_plans(admin) && site->target != NULL &&
        !db_await_release(site->target, set_lock_name(site->set.id, &admin->arena), STOP_PATIENCE, &released, err)) {
        return false;
    }
    if (!released) {
        error_set(err, ERROR_STOP, "set %s is still running", site->set.name);
        return error_hint(err, "stop its Apply, then run this again");
    }
    return true;
}

static bool stop_set(struct admin *admin, struct set_site *site, struct error *err)
{
    plan_sql(&admin->plan, site->control, "UPDATE %C SET activate = %d WHERE %R", "ibmsnap_subs_set", SET_INACTIVE,
             set_condition(site->control, &site->set, &admin->arena));
    return admin_carry_out(admin, err) && set_await_release(admin, site, err);
}

/* The two routes hold different places in the log, so the set starts afresh. */
static bool change_route(struct admin *admin, struct set_site *site, const char *route, struct error *err)
{
    if (!set_site_connect(admin, site, err)) {
        return false;
    }
    struct tap *taps = ARENA_NEW(&admin->arena, struct tap, site->member_count);
    size_t count = 0;
    for (size_t i = 0; text_equal(route, ROUTE_STAGED) && i < site->member_count; i++) {
        const struct table *table =
            schema_find(&site->source.tables, site->members[i].source_schema, site->members[i].source_name);
        size_t earlier = 0;
        while (earlier < count && taps[earlier].table != table) {
            earlier++;
        }
        if (table != NULL && earlier == count) {
            taps[count++] = cd_table_tap(site->source.data, table);
        }
    }
    if (!sources_check(admin, &site->source, taps, count, true, err) || !stop_set(admin, site, err)) {
        return false;
    }
    /* From here on the set cannot resume where it was, wherever we are interrupted. */
    plan_sql(&admin->plan, site->control, "UPDATE %C SET generation = generation + 1 WHERE %R", "ibmsnap_subs_set",
             set_condition(site->control, &site->set, &admin->arena));
    if (!admin_carry_out(admin, err) || !set_plan_leaving_source(admin, &site->source, site->set.id, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        source_plan_registration(admin, &site->source, taps[i].table, true);
    }
    return true;
}

bool admin_set_alter(struct admin *admin, const struct set_request *request, struct error *err)
{
    struct set_site site;
    if (!set_site_find(admin, request->control, request->qualifier, request->name, &site, err)) {
        return false;
    }
    const char *route = request->route != NULL ? request->route : site.set.route;
    if (!text_equal(route, site.set.route) && !change_route(admin, &site, route, err)) {
        return false;
    }
    plan_alone(&admin->plan, site.control,
               "UPDATE %C SET activate = %d, route = %S, fire_triggers = %d, replace_unfit = %d%R WHERE %R",
               "ibmsnap_subs_set", request->activate >= 0 ? request->activate : (int)site.set.activate, route,
               request->fire_triggers >= 0 ? request->fire_triggers : site.set.fire_triggers,
               request->replace_unfit >= 0 ? request->replace_unfit : site.set.replace_unfit,
               request->refresh ? ", lastsuccess = NULL, synchtime = NULL, synchpoint = NULL" : "",
               set_condition(site.control, &site.set, &admin->arena));
    return admin_carry_out(admin, err);
}

/* A server that is gone for good must not keep its set from being dropped. */
bool admin_set_drop(struct admin *admin, const struct set_request *request, struct error *err)
{
    struct set_site site;
    if (!set_site_find(admin, request->control, request->qualifier, request->name, &site, err)) {
        return false;
    }
    bool has_source = source_site_of_set(admin, site.control, &site.set, &site.source, err);
    if (!has_source) {
        log_warning("%s; if that source still exists, free it with `spillway remove SOURCE`", err->message);
    }
    if (!admin_open_server(admin, site.control, site.set.target_server, DEFAULT_CONTROL_SCHEMA, &site.target, err)) {
        log_warning("%s; the set's rows stay in that target's control tables", err->message);
        site.target = NULL;
    }
    if (!stop_set(admin, &site, err) ||
        (has_source && !set_plan_leaving_source(admin, &site.source, site.set.id, err))) {
        return false;
    }
    set_plan_unlisting(admin, &site.set, site.control, site.target);
    return admin_carry_out(admin, err);
}
