#include "admin/asnclp/run/run_sets.h"

#include <stdlib.h>

#include "admin/asnclp/run/task_set.h"
#include "base/clock.h"
#include "base/log.h"
#include "catalog/queues.h"
#include "define/set/bidirectional.h"
#include "define/set/set_alter.h"

static const char *route_asked(const struct set_task *task)
{
    return task->request.route != NULL ? task->request.route : task->queue != NULL ? task->queue->url : NULL;
}

static int64_t later_or(int64_t later, int64_t earlier)
{
    return later >= 0 ? later : earlier;
}

static void overlay(struct set_request *request, const struct set_task *task)
{
    const struct set_request *later = &task->request;
    request->route = route_asked(task) != NULL ? route_asked(task) : request->route;
    request->ccd_schema = later->ccd_schema != NULL ? later->ccd_schema : request->ccd_schema;
    request->activate = (int)later_or(later->activate, request->activate);
    request->fire_triggers = (int)later_or(later->fire_triggers, request->fire_triggers);
    request->replace_unfit = (int)later_or(later->replace_unfit, request->replace_unfit);
    request->blocking = later_or(later->blocking, request->blocking);
    request->policies.on_conflict = (int)later_or(later->policies.on_conflict, request->policies.on_conflict);
    request->policies.on_ddl = (int)later_or(later->policies.on_ddl, request->policies.on_ddl);
    request->policies.structure = (int)later_or(later->policies.structure, request->policies.structure);
    if (later->interval >= 0) {
        request->interval = later->interval;
        request->event = later->event;
        request->no_event = later->no_event;
    }
}

/* A CREATE defines the whole set, so omitted clauses take their defaults. Only ACTIVATE and ROUTE stay unchanged. */
static struct set_request whole_request(const struct script_task *task, bool has_replicas)
{
    struct set_request request = {
        .activate = -1,
        .no_event = true,
        .policies = {CONFLICT_FORCE, has_replicas ? DDL_STOP : DDL_FOLLOW, STRUCTURE_IDENTICAL}};
    overlay(&request, &task->definition);
    return request;
}

/* Merges in later ALTERs. Otherwise each run would reset the set to its CREATE, and then alter it again. */
static void overlay_later_changes(const struct runner *runner, struct set_request *request)
{
    const struct asnclp_script *script = runner->script;
    for (const struct script_task *task = runner->task + 1; task < script->tasks + script->task_count; task++) {
        if (task->kind == TASK_ALTER_SET && script_tasks_share_set(task, runner->task)) {
            overlay(request, &task->definition);
        }
    }
}

/* Durations are stored as fractions of minutes. */
static bool is_same_set(const struct set *a, const struct set *b)
{
    return text_equal(a->route, b->route) && text_equal(a->ccd_schema, b->ccd_schema) && a->activate == b->activate &&
           a->fire_triggers == b->fire_triggers && a->replace_unfit == b->replace_unfit &&
           a->on_conflict == b->on_conflict && a->on_ddl == b->on_ddl && a->structure == b->structure &&
           text_equal(a->timing.event, b->timing.event) &&
           llabs(a->timing.interval - b->timing.interval) < MILLISECOND &&
           llabs(a->timing.blocking - b->timing.blocking) < MILLISECOND;
}

static bool compare_limits(struct session *session, struct set_site *site, const char *url, bool *differ,
                           struct error *err)
{
    struct queue_address address = {0};
    struct queue_row row = {0};
    if (route_is_queue(url) && !queue_parse_url(url, &session->arena, &address, err)) {
        return false;
    }
    *differ = memcmp(&address.limits, &row.limits, sizeof row.limits) != 0;
    if (!*differ || site->is_new) {
        return true;
    }
    bool ok = set_site_connect(session, site, err) &&
              queue_row_read(site->source.capture, address.label, &session->arena, &row, err);
    *differ = memcmp(&address.limits, &row.limits, sizeof row.limits) != 0;
    return ok;
}

static bool refuse_route(const struct set_site *site, const struct set *new, struct error *err)
{
    error_set(err, ERROR_STOP, "set %s has the route %s, and the change to %s would reload all its tables",
              site->set.name, site->set.route, new->route);
    return error_hint(err,
                      "if that is what you want, run `spillway set alter %s --via %s`, or put the "
                      "ROUTE in an ALTER SUBSCRIPTION SET",
                      set_site_arguments(site).text, shell_word(new->route).text);
}

static bool change_set(struct runner *runner, struct task_set *found, struct set_request *request, bool may_reroute,
                       struct error *err)
{
    struct session *session = runner->session;
    struct set_site *site = &found->site;
    struct set wanted = site->set;
    bool limits_differ = false;
    /* Apply deactivates an ACTIVATE ONCE set after its cycle, and rerunning the script must not start another. */
    if (request->activate == SET_ONCE && wanted.activate == SET_INACTIVE && wanted.lastsuccess != 0) {
        request->activate = -1;
        log_notice("set %s has run, and stays off; `spillway set alter %s --activate once` gives it another cycle",
                   wanted.name, set_arguments(site->control, &wanted).text);
    }
    request->set = task_set_name(runner, found);
    (void)set_apply_policies(&wanted, &request->policies, &session->arena);
    if (!set_apply_request(session, &wanted, request, err) ||
        !compare_limits(session, site, request->route, &limits_differ, err)) {
        return false;
    }
    if (is_same_set(&wanted, &site->set) && (!limits_differ || site->is_new)) {
        return true;
    }
    bool reroutes = !text_equal(wanted.route, site->set.route);
    if (reroutes && !may_reroute && site->member_count > 0) {
        return refuse_route(site, &wanted, err);
    }
    if (site->is_new) {
        return runner_refuse_to_defer("they create the set with other clauses", err);
    }
    if ((reroutes && !runner_begin_drop(runner, err)) || !set_alter(session, request, err)) {
        return false;
    }
    site->set = wanted;
    task_set_remember(runner, found);
    runner_report(runner, "changed set", wanted.name);
    return true;
}

static bool require_server(struct session *session, const struct set_site *site, const char *role, const char *name,
                           struct db *db, struct error *err)
{
    const char *identity = NULL;
    int64_t matches = 0;
    if (!catalog_read_identity(db, &session->arena, &identity, err) ||
        !db_number(site->control, &matches, err, "SELECT count(*) FROM %C WHERE name = %S AND server_id = %S",
                   "spillway_server", name, identity)) {
        return false;
    }
    if (matches == 0) {
        error_set(err, ERROR_STOP, "set %s exists with the %s %s, which is not %s", site->set.name, role, name,
                  db->label);
        return error_hint(err, "give the new set another name, or drop that one first with DROP SUBSCRIPTION SET");
    }
    return true;
}

static bool require_servers(struct runner *runner, const struct set_site *site, struct error *err)
{
    struct session *session = runner->session;
    const struct task_context *context = &runner->task->context;
    struct source_site source;
    struct db *target = NULL;
    if (!text_equal(context->capture_schema, site->set.capture_schema)) {
        error_set(err, ERROR_STOP, "set %s exists with the Capture schema %s", site->set.name,
                  site->set.capture_schema);
        return error_hint(err, "name that in SET CAPTURE SCHEMA SOURCE, or drop the set first");
    }
    return source_site_open(session, context->capture->url, &source, err) &&
           require_server(session, site, "source", site->set.source_server, source.data, err) &&
           session_open(session, context->target->url, DB_DEFERRED, &target, err) &&
           require_server(session, site, "target", site->set.target_server, target, err);
}

static bool add_set(struct runner *runner, struct task_set *found, struct set_request *request, struct error *err)
{
    const struct script_task *task = runner->task;
    request->set = (struct set_name){task->context.control->url, task->qualifier.text, task->set.text};
    request->source = task->context.capture->url;
    request->target = task->context.target->url;
    if (!set_create(runner->session, request, &found->site, err)) {
        return found->site.source.data == NULL && runner_explain_missing_source(runner, err);
    }
    if (task->definition.is_map && request->route == NULL) {
        log_notice("%s, line %d: map %s has no queue, so its set takes the staged route; for a queue, give --server "
                   "%s=nats://HOST:PORT",
                   runner->script->path, task->line, task->set.text, task->set.text);
    }
    task_set_remember(runner, found);
    runner_report(runner, "added set", task->set.text);
    return true;
}

static bool is_rerouted_later(const struct runner *runner)
{
    struct set_request later = {0};
    overlay_later_changes(runner, &later);
    return later.route != NULL;
}

/* Adding a replica switches the set to ON DDL STOP, so without this check only the script's second run would fail. */
static bool check_ddl_policy(const struct runner *runner, struct error *err)
{
    const struct asnclp_script *script = runner->script;
    struct set_request said = runner->task->definition.request;
    overlay_later_changes(runner, &said);
    for (const struct script_task *task = runner->task;
         said.policies.on_ddl == DDL_FOLLOW && task < script->tasks + script->task_count; task++) {
        if (task->kind == TASK_CREATE_MEMBER && task->member.spec.type->is_two_way &&
            script_tasks_share_set(task, runner->task)) {
            error_set(
                err, ERROR_STOP,
                "set %s gets a replica in line %d, so changes of structure cannot be applied from one end to the other",
                task->set.text, task->line);
            return error_hint(err, "leave ON DDL out, or write ON DDL STOP");
        }
    }
    return true;
}

bool run_sets_create(struct runner *runner, struct error *err)
{
    struct task_set found;
    const char *what = arena_format(&runner->arena, "the set %s with the qualifier %s", runner->task->set.text,
                                    runner->task->qualifier.text);
    if (!check_ddl_policy(runner, err) || !task_set_find(runner, &found, err) ||
        !runner_define_once(runner, found.site.control, what, err)) {
        return false;
    }
    struct set_request request = whole_request(runner->task, set_site_has_replicas(&found.site));
    int first_activation = request.activate;
    overlay_later_changes(runner, &request);
    if (!found.exists) {
        /* A running Apply must not start the set before an ALTER activates it. */
        request.activate = session_runs_plans(runner->session) ? first_activation : request.activate;
        return add_set(runner, &found, &request, err);
    }
    return (found.site.is_new || require_servers(runner, &found.site, err)) &&
           change_set(runner, &found, &request, is_rerouted_later(runner), err);
}

bool run_sets_alter(struct runner *runner, struct error *err)
{
    struct task_set found;
    struct set_request request = runner->task->definition.request;
    request.route = route_asked(&runner->task->definition);
    overlay_later_changes(runner, &request);
    return check_ddl_policy(runner, err) && task_set_require(runner, &found, err) &&
           change_set(runner, &found, &request, true, err);
}

bool run_sets_drop(struct runner *runner, struct error *err)
{
    struct task_set found;
    if (!task_set_find(runner, &found, err)) {
        return false;
    }
    if (!found.exists) {
        return true;
    }
    if (!runner_begin_drop(runner, err) ||
        !set_drop(runner->session, &(struct set_request){.set = task_set_name(runner, &found)}, err)) {
        return false;
    }
    runner_report(runner, "dropped set", found.site.set.name);
    return true;
}
