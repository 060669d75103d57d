#include "admin/asnclp/run/task_set.h"

#include "base/log.h"

static bool is_named(const struct script_task *task, const struct set *set)
{
    return script_name_matches(task->set, set->name) && script_name_matches(task->qualifier, set->qualifier);
}

static bool find_planned(struct runner *runner, struct task_set *found)
{
    struct set_site *site = &found->site;
    for (size_t i = 0; i < runner->set_count; i++) {
        struct planned_set *planned = runner->sets[i];
        if (text_equal(planned->control, site->control->fingerprint) && is_named(runner->task, &planned->set)) {
            found->planned = planned;
            found->statements = planned->statements;
            site->set = planned->set;
            site->is_new = planned->source_url != NULL;
            site->control_server = planned->control_server;
            site->members = planned->members;
            site->member_count = planned->member_count;
            return true;
        }
    }
    return false;
}

struct set_name task_set_name(const struct runner *runner, const struct task_set *found)
{
    return (struct set_name){runner->task->context.control->url, found->site.set.qualifier, found->site.set.name};
}

static bool find_stored(struct runner *runner, struct task_set *found, struct error *err)
{
    const struct script_task *task = runner->task;
    struct db *control = found->site.control;
    struct arena *arena = &runner->session->arena;
    SCOPED(arena_free) struct arena scratch = {0};
    struct result names = {0};
    bool is_control = false;
    bool ok = catalog_has(control, CONTROL_APPLY, &is_control, err) &&
              (!is_control || db_query(control, &scratch, &names, err,
                                       "SELECT apply_qual, set_name FROM %C WHERE whos_on_first <> 'F' ORDER BY 1, 2",
                                       "ibmsnap_subs_set"));
    for (size_t i = 0; ok && i < names.row_count; i++) {
        const char *qualifier = result_text(&names, i, 0);
        const char *name = result_text(&names, i, 1);
        if (name == NULL || qualifier == NULL || !script_name_matches(task->set, name)) {
            continue;
        }
        if (!script_name_matches(task->qualifier, qualifier)) {
            found->other_qualifier =
                found->other_qualifier != NULL ? found->other_qualifier : arena_text(arena, qualifier);
        } else if (!found->exists ||
                   (text_equal(name, task->set.text) && text_equal(qualifier, task->qualifier.text))) {
            found->site.set = (struct set){arena_text(arena, qualifier), .name = arena_text(arena, name)};
            found->exists = true;
        }
    }
    return ok;
}

bool task_set_find(struct runner *runner, struct task_set *found, struct error *err)
{
    struct session *session = runner->session;
    const struct script_task *task = runner->task;
    *found = (struct task_set){0};
    if (!session_open(session, task->context.control->url, DB_DEFERRED, &found->site.control, err)) {
        return false;
    }
    found->exists = find_planned(runner, found);
    if (!found->exists && !find_stored(runner, found, err)) {
        return false;
    }
    if (!found->exists && found->other_qualifier != NULL && task->kind >= TASK_DROP_CONTROL_TABLES) {
        log_warning("%s, line %d: nothing is dropped, since no set %s has the qualifier %s; for the one that there is, "
                    "write APPLYQUAL %s",
                    runner->script->path, task->line, task->set.text, task->qualifier.text, found->other_qualifier);
    }
    const struct set_name name = task_set_name(runner, found);
    return !found->exists || found->planned != NULL ||
           (set_site_find(session, &name, &found->site, err) &&
            set_statements_read(found->site.control, &found->site.set, &session->arena, &found->statements, err));
}

bool task_set_require(struct runner *runner, struct task_set *found, struct error *err)
{
    if (!task_set_find(runner, found, err)) {
        return false;
    }
    if (!found->exists) {
        error_set(err, ERROR_STOP, "%s has no set named %s with the qualifier %s", found->site.control->label,
                  runner->task->set.text, runner->task->qualifier.text);
        if (found->other_qualifier != NULL) {
            return error_hint(err, "for the set of that name that it has, write APPLYQUAL %s", found->other_qualifier);
        }
        return error_hint(
            err,
            "create it first, with CREATE SUBSCRIPTION SET or CREATE REPLQMAP; `spillway set list %s` shows the sets",
            shell_word(found->site.control->label).text);
    }
    return true;
}

bool task_set_open(struct runner *runner, struct task_set *found, struct error *err)
{
    struct session *session = runner->session;
    struct set_site *site = &found->site;
    if (!task_set_require(runner, found, err) || !fault_require_none(&site->set.fault, err)) {
        return false;
    }
    if (!site->is_new) {
        return set_site_connect(session, site, err);
    }
    session->capture_schema = site->set.capture_schema;
    return source_site_open(session, found->planned->source_url, &site->source, err) &&
           session_open(session, found->planned->target_url, DB_DEFERRED, &site->target, err);
}

void task_set_remember(struct runner *runner, const struct task_set *found)
{
    struct arena *arena = &runner->session->arena;
    const struct set_site *site = &found->site;
    if (session_runs_plans(runner->session)) {
        return;
    }
    struct planned_set *planned = found->planned;
    if (planned == NULL) {
        planned = *ARENA_PUSH(arena, runner->sets, runner->set_count) = ARENA_NEW(arena, struct planned_set, 1);
        planned->control = arena_text(arena, site->control->fingerprint);
        planned->control_server = site->control_server;
        planned->source_url = site->is_new ? arena_text(arena, site->source.data->url) : NULL;
        planned->target_url = site->is_new ? arena_text(arena, site->target->url) : NULL;
    }
    planned->set = site->set;
    planned->statements = found->statements;
    planned->members = NULL;
    planned->member_count = 0;
    planned->set.capture_schema = arena_text(arena, site->set.capture_schema);
    for (size_t i = site->added_count + site->member_count; i-- > 0;) {
        *ARENA_PUSH(arena, planned->members, planned->member_count) = *set_site_member(site, i);
    }
}
