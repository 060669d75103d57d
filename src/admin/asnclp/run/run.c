#include "admin/asnclp/run/run.h"

#include <sys/stat.h>

#include "admin/asnclp/run/run_members.h"
#include "admin/asnclp/run/run_sets.h"
#include "admin/asnclp/run/run_sources.h"
#include "admin/asnclp/run/run_statements.h"
#include "base/log.h"
#include "define/plan_file/pending_catalog.h"

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return a != NULL && b != NULL && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* --dry-run and --save-sql override the script's SET RUN SCRIPT and SET OUTPUT. */
static bool choose_output(const struct asnclp_script *script, struct session *session, struct error *err)
{
    if (session_runs_plans(session) && script->runs_later) {
        session->save_path = arena_text(&session->arena, script->output);
        session->dry_run = script->output == NULL;
        log_notice("%s says RUN SCRIPT LATER, so its SQL is only %s", script->path,
                   session->dry_run ? "printed" : "saved");
    } else if (script->output != NULL) {
        log_notice("%s: SET OUTPUT is ignored: %s", script->path,
                   session_runs_plans(session) ? "SQL is only saved under RUN SCRIPT LATER"
                                               : "the command line says where the SQL goes");
    }
    bool is_taken = is_same_file(session->save_path, script->path);
    for (size_t i = 0; i < script->alias_count; i++) {
        is_taken |= is_same_file(session->save_path, script->aliases[i]->url);
    }
    if (is_taken) {
        error_set(err, ERROR_USAGE, "saving the SQL in %s would overwrite the script or one of its databases",
                  session->save_path);
        return error_hint(err, "give it a file of its own");
    }
    return true;
}

static bool may_join_members(const struct script_task *first, const struct script_task *next)
{
    const struct member_task *a = &first->member;
    const struct member_task *b = &next->member;
    return script_tasks_share_set(first, next) && a->spec.type->is_two_way == b->spec.type->is_two_way &&
           a->options.replace == b->options.replace &&
           a->options.allow_keyless_partitions == b->options.allow_keyless_partitions;
}

/* Tasks that share a plan read their servers' catalogs once, and are checked against each other. */
static bool may_join(const struct script_task *first, const struct script_task *next)
{
    const struct task_context *a = &first->context;
    const struct task_context *b = &next->context;
    if (first->kind != next->kind || a->continues_on_error || b->continues_on_error) {
        return false;
    }
    if (first->kind == TASK_CREATE_REGISTRATION) {
        return a->capture == b->capture && text_equal(a->capture_schema, b->capture_schema) &&
               first->registration.allow_keyless_partitions == next->registration.allow_keyless_partitions;
    }
    return first->kind == TASK_CREATE_MEMBER && may_join_members(first, next);
}

/*
 * Whether the task's source may be the target of an earlier task in its span, so that they cannot share a plan. Adds
 * the previous task's target to `targets`.
 */
static bool may_read_earlier(const struct script_task *task, struct string_map *targets, struct arena *arena)
{
    const struct member_task *previous = &task[-1].member;
    const char *target = script_name_folded((struct script_name){previous->target.name.text, false}, arena);
    const char *source = script_name_folded((struct script_name){task->tables.items->name.text, false}, arena);
    if (target != NULL) {
        string_map_put(targets, target, 0);
    }
    return previous->spec.is_internal || (source != NULL && string_map_has(targets, source));
}

static size_t measure_span(struct runner *runner)
{
    const struct script_task *first = runner->task;
    const struct script_task *end = runner->script->tasks + runner->script->task_count;
    const struct script_task *next = first + 1;
    SCOPED(string_map_free) struct string_map targets = {0};
    while (next < end && may_join(first, next) &&
           !(next->kind == TASK_CREATE_MEMBER && may_read_earlier(next, &targets, &runner->arena))) {
        next++;
    }
    return (size_t)(next - first);
}

static const char *key_of(struct script_name name, struct arena *arena)
{
    return name.text != NULL ? script_name_folded((struct script_name){name.text, false}, arena) : "";
}

/* `used` has the sources and targets of the members that the registration would pass. */
static bool may_pass(const struct script_task *registration, const struct string_map *used, struct arena *arena)
{
    bool may = true;
    for (size_t i = 0; may && used->map.count > 0 && i < registration->tables.count; i++) {
        const struct script_name name = registration->tables.items[i].name;
        may = name.text != NULL && !string_map_has(used, key_of(name, arena));
    }
    return may;
}

/* How many tasks, from a registration on, are registrations that can share its plan, and members that they can pass. */
static size_t measure_alternation(const struct script_task *first, const struct script_task *end, struct arena *arena)
{
    SCOPED(string_map_free) struct string_map used = {0};
    const struct script_task *next = first + 1;
    for (; first->kind == TASK_CREATE_REGISTRATION && next < end; next++) {
        if (next->kind == TASK_CREATE_MEMBER && next->tables.items->name.text != NULL) {
            string_map_put(&used, key_of(next->tables.items->name, arena), 0);
            string_map_put(&used, key_of(next->member.target.name, arena), 0);
        } else if (!may_join(first, next) || !may_pass(next, &used, arena)) {
            break;
        }
    }
    return (size_t)(next - first);
}

/* Each plan reads whole catalogs, so where registrations and members alternate, the registrations go first. */
static struct script_task *order_tasks(const struct asnclp_script *script, struct arena *arena)
{
    struct script_task *ordered = ARENA_NEW(arena, struct script_task, script->task_count);
    for (size_t count = 0; count < script->task_count;) {
        const struct script_task *first = &script->tasks[count];
        size_t length = measure_alternation(first, script->tasks + script->task_count, arena);
        for (int members = 0; members <= 1; members++) {
            for (size_t i = 0; i < length; i++) {
                if ((first[i].kind == TASK_CREATE_MEMBER) == members) {
                    ordered[count++] = first[i];
                }
            }
        }
    }
    return ordered;
}

typedef bool task_action(struct runner *runner, struct error *err);

static bool dispatch(struct runner *runner, struct error *err)
{
    static task_action *const actions[] = {
        [TASK_CREATE_CONTROL_TABLES] = run_sources_create_control_tables,
        [TASK_CREATE_REGISTRATION] = run_sources_create,
        [TASK_CREATE_SET] = run_sets_create,
        [TASK_ALTER_SET] = run_sets_alter,
        [TASK_CREATE_MEMBER] = run_members_create,
        [TASK_CREATE_STATEMENT] = run_statements_create,
        [TASK_DROP_CONTROL_TABLES] = run_sources_drop_control_tables,
        [TASK_DROP_REGISTRATION] = run_sources_drop,
        [TASK_DROP_SET] = run_sets_drop,
        [TASK_DROP_MEMBER] = run_members_drop,
        [TASK_DROP_STATEMENT] = run_statements_drop,
    };
    if (runner->deferred_drop != NULL) {
        return runner_refuse_to_defer(
            arena_format(&runner->session->arena, "the one in line %d drops definitions", runner->deferred_drop->line),
            err);
    }
    if (runner->task->kind >= TASK_DROP_CONTROL_TABLES) {
        string_map_free(&runner->created);
    }
    runner->session->capture_schema = runner->task->context.capture_schema;
    return actions[runner->task->kind](runner, err);
}

/* Each task rereads its servers' catalogs, so it gets a temporary arena, unless later tasks build on its plan. */
static bool run_task(struct runner *runner, struct error *err)
{
    struct session *session = runner->session;
    if (!session_runs_plans(session)) {
        bool ok = dispatch(runner, err);
        session_disconnect(session);
        return ok;
    }
    const struct arena lasting = session->arena;
    session->arena = (struct arena){0};
    bool ok = dispatch(runner, err);
    if (!ok) {
        hint_fill_in(err, &session->hint_names);
    }
    session->hint_names = (struct hint_names){0};
    session_reset(session);
    arena_free(&session->arena);
    session->arena = lasting;
    session->connections = NULL;
    session->identities = NULL;
    return ok;
}

static void add_location(const struct runner *runner, struct error *err)
{
    const struct script_task *first = runner->task;
    const struct script_task *last = first + runner->span - 1;
    err->kind = err->kind == ERROR_USAGE ? ERROR_STOP : err->kind;
    if (strstr(err->hint, "--") != NULL && strstr(err->hint, "--server") == NULL) {
        const struct error cause = *err;
        error_record_hint(err, "%s. In a script, options are clauses such as REPLACE; see docs/reference/asnclp.md",
                          cause.hint);
    }
    if (first->line == last->line) {
        error_record_context(err, "%s, line %d, column %d", runner->script->path, first->line, first->column);
    } else {
        error_record_context(err, "%s, lines %d to %d", runner->script->path, first->line, last->line);
    }
}

static bool run_tasks(struct runner *runner, struct error *err)
{
    const struct asnclp_script *script = runner->script;
    size_t failures = 0;
    for (size_t start = 0, end = 0; start < script->task_count; start = end) {
        runner->task = &script->tasks[start];
        runner->span = measure_span(runner);
        end = start + runner->span;
        if (run_task(runner, err)) {
            continue;
        }
        add_location(runner, err);
        if (!runner->task->context.continues_on_error || !session_runs_plans(runner->session) ||
            err->kind == ERROR_CANCELLED) {
            return false;
        }
        log_error(err);
        failures++;
    }
    if (failures > 0) {
        error_set(err, ERROR_STOP, "%zu statement%s of %s failed", failures, text_plural((int64_t)failures),
                  script->path);
        return error_hint(
            err,
            "correct the causes, then run the script again; statements that have run change nothing the second time");
    }
    return true;
}

bool run_script(const struct asnclp_script *script, struct session *session, struct error *err)
{
    struct asnclp_script ordered = *script;
    struct runner runner = {.session = session, .script = &ordered};
    struct pending_catalog pending_catalog = {0};
    for (size_t i = 0; i < script->notice_count; i++) {
        log_notice("%s, line %d: %s", script->path, script->notices[i].line, script->notices[i].text);
    }
    if (!choose_output(script, session, err)) {
        return false;
    }
    ordered.tasks = order_tasks(script, &runner.arena);
    session->pending_catalog = session_runs_plans(session) ? NULL : &pending_catalog;
    /* Even an empty plan is saved, so that an older one does not stay in its file. */
    bool ok = run_tasks(&runner, err) && session_execute(session, err);
    session->pending_catalog = NULL;
    string_map_free(&runner.created);
    arena_free(&runner.arena);
    if (ok && script->task_count == 0) {
        log_warning("%s has no statement that creates, alters or drops anything", script->path);
    } else if (ok && session->step_count == 0) {
        log_info("%s changes nothing", script->path);
    } else if (ok) {
        runner_report(&runner, "ran", script->path);
    }
    return ok;
}
