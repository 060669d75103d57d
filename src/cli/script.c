/* The commands that print and run deferred SQL. */
#include "admin/control_sql.h"
#include "base/log.h"
#include "cli/commands.h"

/* Under a mistyped name, the SQL would run where it was saved for. The overrides are the first of the servers. */
static bool check_overrides(struct invocation *invocation, const struct script *script, struct error *err)
{
    const struct server_entry *overrides = invocation->admin.servers.entries;
    size_t count = invocation->values[OPTION_SERVER].count;
    bool *used = ARENA_NEW(&invocation->admin.arena, bool, count);
    const char *unmoved = NULL;
    for (size_t i = 0; i < script->place_count; i++) {
        bool moved = false;
        for (size_t j = 0; j < count; j++) {
            bool applies = text_equal(overrides[j].name, script->places[i].name) ||
                           text_equal(overrides[j].label, script->places[i].label);
            used[j] |= applies;
            moved |= applies;
        }
        unmoved = moved ? unmoved : script->places[i].name;
    }
    for (size_t j = 0; unmoved != NULL && j < count; j++) {
        if (!used[j]) {
            error_set(err, ERROR_USAGE, "%s has no server named %s", script->path, overrides[j].name);
            return error_hint(err, "the file's first lines name its servers, such as %s", unmoved);
        }
    }
    return true;
}

bool command_script(struct invocation *invocation, struct error *err)
{
    const struct admin *admin = &invocation->admin;
    struct script script = {0};
    bool ok = script_read(&script, invocation->arguments.items[0], &admin->servers, err) &&
              check_overrides(invocation, &script, err) && script_run(&script, admin->dry_run, err);
    if (ok && admin->dry_run) {
        script_list(&script, stdout);
    } else if (ok) {
        log_info(script.count > 0 ? "ran %s" : "%s has nothing to run", script.path);
    }
    script_free(&script);
    return ok;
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
            error_set(err, ERROR_USAGE, "--for cannot be \"%s\"", word_for_display(name, &invocation->admin.arena));
            return error_hint(err, "give source, control or target; for several, repeat --for");
        }
        roles |= role;
    }
    if (option_given(invocation, OPTION_SCHEMA) && !(roles & ROLE_SOURCE)) {
        error_set(err, ERROR_USAGE, "--schema is only for the tables of a source");
        return error_hint(err, "leave it out, or add --for source");
    }
    return admin_print_control_sql(&invocation->admin, invocation->arguments.items[0], roles, stdout, err);
}
