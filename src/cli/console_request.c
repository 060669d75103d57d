#include "cli/console_request.h"

#include <stdlib.h>

#include "cli/option_table.h"
#include "define/plan_file/print.h"

static const struct command *commands_of(const struct console *console)
{
    return ((const struct command_console *)console)->commands;
}

/* The console leaves out the commands that run until they are stopped, and those that use this machine's files. */
static bool is_offered(const struct command *command)
{
    return (command_takes(command, OPTION_DRY_RUN) || command_takes(command, OPTION_JSON)) &&
           !command_takes(command, OPTION_ONCE) && !text_equal(command->arguments, "FILE");
}

static bool is_offered_option(const struct command *command, size_t option)
{
    static const enum option_id withheld[] = {OPTION_SERVER, OPTION_SAVE_SQL, OPTION_DRY_RUN,
                                              OPTION_JSON,   OPTION_WATCH,    OPTION_HELP};
    bool is = command_takes(command, option);
    for (size_t i = 0; i < COUNT_OF(withheld); i++) {
        is &= option != withheld[i];
    }
    return is;
}

/* `verify` pauses a running set and `check` runs the user's SQL at the source, so neither counts as read-only. */
static bool only_reads(const struct command *command)
{
    return !command_takes(command, OPTION_DRY_RUN) && !command_takes(command, OPTION_REPAIR) &&
           !command_takes(command, OPTION_WHERE);
}

json_t *console_request_list_commands(const struct console *console)
{
    json_t *list = json_array();
    for (const struct command *command = commands_of(console); command->name != NULL; command++) {
        if (!is_offered(command)) {
            continue;
        }
        json_t *taken = json_array();
        for (size_t i = 0; i < OPTION_COUNT; i++) {
            if (is_offered_option(command, i)) {
                json_array_append_new(taken, json_pack("{s:s, s:s?, s:b, s:s}", "name", options[i].name + 2, "value",
                                                       options[i].value, "repeats", options[i].repeats, "help",
                                                       options[i].help));
            }
        }
        json_array_append_new(list, json_pack("{s:s, s:s, s:s, s:b, s:b, s:o}", "name", command->name, "arguments",
                                              command->arguments, "summary", command->summary, "plans",
                                              command_takes(command, OPTION_DRY_RUN), "only_reads", only_reads(command),
                                              "options", taken));
    }
    return list;
}

static bool refuse(const char *what, const char *name, struct arena *arena, struct error *err)
{
    error_set(err, ERROR_USAGE, "%s \"%.200s\"", what, options_hide_secret(name, arena));
    return error_hint(
        err, "/api/commands lists the commands and their options; a value is true, a string or a list of strings");
}

struct words {
    struct arena *arena;
    char **items;
    size_t count;
};

static void add_word(struct words *words, const char *word)
{
    *ARENA_PUSH(words->arena, words->items, words->count) = arena_text(words->arena, word);
}

static bool add_option(struct words *words, const struct command *command, const char *name, const json_t *given,
                       struct error *err)
{
    size_t option = 0;
    while (option < OPTION_COUNT &&
           !(is_offered_option(command, option) && text_equal(options[option].name + 2, name))) {
        option++;
    }
    if (option == OPTION_COUNT) {
        return refuse("the command has no option", name, words->arena, err);
    }
    for (size_t i = 0; i < (json_is_array(given) ? json_array_size(given) : 1); i++) {
        const json_t *value = json_is_array(given) ? json_array_get(given, i) : given;
        if (!json_is_string(value) && !(json_is_true(value) && options[option].value == NULL)) {
            return refuse("the value has the wrong type for the option", name, words->arena, err);
        }
        add_word(words, json_is_true(value) ? options[option].name
                                            : arena_format(words->arena, "--%s=%s", name, json_string_value(value)));
    }
    return true;
}

static bool parse(const struct console_request *request, const struct command *command, struct invocation *invocation,
                  struct error *err)
{
    struct words words = {.arena = &invocation->session.arena};
    json_t *given = (json_t *)request->options;
    for (void *item = json_object_iter(given); item != NULL; item = json_object_iter_next(given, item)) {
        if (!add_option(&words, command, json_object_iter_key(item), json_object_iter_value(item), err)) {
            return false;
        }
    }
    if (command_takes(command, OPTION_JSON)) {
        add_word(&words, options[OPTION_JSON].name);
    }
    add_word(&words, "--");
    for (size_t i = 0; i < json_array_size(request->arguments); i++) {
        const char *argument = json_string_value(json_array_get(request->arguments, i));
        if (argument == NULL) {
            return refuse("an argument is not a string, for the command", command->name, words.arena, err);
        }
        add_word(&words, argument);
    }
    return options_parse(command, (int)words.count, words.items, invocation, err);
}

/* The console must not give access to arbitrary files, or to every host that this machine can reach. */
static bool check_databases(const struct console *console, const struct command *command,
                            const struct invocation *invocation, struct error *err)
{
    static const enum option_id naming[] = {OPTION_SOURCE, OPTION_TARGET, OPTION_CONTROL};
    bool names_two = strstr(command->arguments, "TARGET") != NULL || strstr(command->arguments, "OTHER") != NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < invocation->arguments.count && i < 1U + names_two; i++) {
        ok = console_require_known(console, invocation->arguments.items[i], err);
    }
    for (size_t i = 0; ok && i < COUNT_OF(naming); i++) {
        ok = !option_given(invocation, naming[i]) ||
             console_require_known(console, option_text(invocation, naming[i]), err);
    }
    return ok;
}

static json_t *plan_text(const struct plan_file *script)
{
    SCOPED(free_at) char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (out != NULL && script->count > 0) {
        plan_file_print(script, NULL, out);
    }
    json_t *plan = out != NULL && fclose(out) == 0 ? json_of_name(text) : NULL;
    return plan;
}

static bool run_found(struct console_request *request, const struct command *command, struct invocation *invocation,
                      struct error *err)
{
    struct session *session = &invocation->session;
    if (request->only_plans && !command_takes(command, OPTION_DRY_RUN)) {
        return refuse("there is no plan for the command", command->name, &session->arena, err);
    }
    request->is_forbidden = request->console->is_read_only && !only_reads(command);
    if (request->is_forbidden || !parse(request, command, invocation, err) ||
        !check_databases(request->console, command, invocation, err)) {
        return false;
    }
    session->capture_schema =
        option_given(invocation, OPTION_SCHEMA) ? option_text(invocation, OPTION_SCHEMA) : session->capture_schema;
    session->dry_run = request->only_plans;
    bool ok = command->run(invocation, err);
    request->sql = ok && session->dry_run ? plan_text(session_close_plan_file(session)) : NULL;
    session->dry_run = false;
    return ok;
}

bool console_request_run(struct console_request *request, struct error *err)
{
    const struct monitor *monitor = &request->console->monitor;
    const struct command *command = commands_of(request->console);
    struct invocation invocation = {.result = &request->result};
    session_init_like(&invocation.session, monitor->servers, monitor->capture_schema);
    while (command->name != NULL && !(is_offered(command) && text_equal(command->name, request->command))) {
        command++;
    }
    return session_finish(&invocation.session,
                          command->name != NULL
                              ? run_found(request, command, &invocation, err)
                              : refuse("the console has no command", request->command, &invocation.session.arena, err),
                          err);
}
