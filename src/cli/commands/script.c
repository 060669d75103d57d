#include "cli/commands/script.h"

#include "admin/asnclp/aliases.h"
#include "admin/asnclp/export/export.h"
#include "admin/asnclp/parse/parse.h"
#include "admin/asnclp/run/run.h"
#include "base/log.h"
#include "define/plan_file/control_sql.h"
#include "define/plan_file/print.h"
#include "define/plan_file/read.h"
#include "define/plan_file/run.h"

/* With a mistyped --server name, the SQL would run at the saved URL. The overrides come first among the servers. */
static bool check_overrides(struct invocation *invocation, const struct plan_file *plan, struct error *err)
{
    const struct server_entry *overrides = invocation->session.servers.entries;
    size_t count = invocation->values[OPTION_SERVER].count;
    bool *used = ARENA_NEW(&invocation->session.arena, bool, count);
    const char *not_overridden = NULL;
    for (size_t i = 0; i < plan->server_count; i++) {
        bool is_overridden = false;
        for (size_t j = 0; j < count; j++) {
            bool applies = text_equal(overrides[j].name, plan->servers[i].name) ||
                           text_equal(overrides[j].label, plan->servers[i].label);
            used[j] |= applies;
            is_overridden |= applies;
        }
        not_overridden = is_overridden ? not_overridden : plan->servers[i].name;
    }
    for (size_t j = 0; not_overridden != NULL && j < count; j++) {
        if (!used[j]) {
            error_set(err, ERROR_USAGE, "%s has no server named %s", plan->path, overrides[j].name);
            return error_hint(err, "the file's first lines name its servers, such as %s", not_overridden);
        }
    }
    return true;
}

static bool run_saved_plan(struct invocation *invocation, struct plan_file *plan, const char *text, struct error *err)
{
    const struct session *session = &invocation->session;
    if (session->save_path != NULL) {
        error_set(err, ERROR_USAGE, "--save-sql is for ASNCLP scripts, and %s is a saved plan already", plan->path);
        return error_hint(err, "leave it out; --dry-run prints what the plan would do");
    }
    bool ok = plan_file_parse(plan, text, &session->servers, err) && check_overrides(invocation, plan, err) &&
              plan_file_run(plan, session->dry_run, err);
    if (ok && session->dry_run) {
        plan_file_list(plan, stdout);
    } else if (ok) {
        log_info(plan->count > 0 ? "ran %s" : "%s has nothing to run", plan->path);
    }
    return ok;
}

static bool run_asnclp(struct invocation *invocation, const char *path, const char *text, struct error *err)
{
    struct session *session = &invocation->session;
    struct asnclp_script script = {0};
    bool ok = parse_script(&script, path, text, err) &&
              aliases_resolve(&script, &session->servers, invocation->values[OPTION_SERVER].count, err) &&
              run_script(&script, session, err);
    arena_free(&script.arena);
    return ok;
}

bool command_script(struct invocation *invocation, struct error *err)
{
    SCOPED(plan_file_free) struct plan_file plan = {.path = invocation->arguments.items[0]};
    char *text = NULL;
    return plan_file_read_text(&plan, &text, err) &&
           (plan_file_detect(text) ? run_saved_plan(invocation, &plan, text, err)
                                   : run_asnclp(invocation, plan.path, text, err));
}

bool command_export(struct invocation *invocation, struct error *err)
{
    return export_script(&invocation->session, &invocation->arguments, stdout, err);
}

bool command_control_sql(struct invocation *invocation, struct error *err)
{
    const struct text_list *names = &invocation->values[OPTION_FOR];
    unsigned roles = names->count > 0 ? 0 : ROLE_SOURCE | ROLE_CONTROL | ROLE_TARGET;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        unsigned role = text_equal(name, "source")    ? ROLE_SOURCE
                        : text_equal(name, "control") ? ROLE_CONTROL
                        : text_equal(name, "target")  ? ROLE_TARGET
                                                      : 0;
        if (role == 0) {
            error_set(err, ERROR_USAGE, "--for cannot be \"%s\"",
                      options_hide_secret(name, &invocation->session.arena));
            return error_hint(err, "give source, control or target; for several, repeat --for");
        }
        roles |= role;
    }
    if (option_given(invocation, OPTION_SCHEMA) && !(roles & ROLE_SOURCE)) {
        error_set(err, ERROR_USAGE, "--schema is only for the tables of a source");
        return error_hint(err, "leave it out, or add --for source");
    }
    return control_sql_print(&invocation->session, invocation->arguments.items[0], roles, stdout, err);
}
