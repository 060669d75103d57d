#include "cli/options.h"

#include "cli/option_table.h"

static bool is_listed(const enum option_id *list, size_t option)
{
    while (list != NULL && *list != OPTION_COUNT && *list != option) {
        list++;
    }
    return list != NULL && *list == option;
}

bool command_takes(const struct command *command, size_t option)
{
    return option == OPTION_HELP || is_listed(command->options, option);
}

const char *options_hide_secret(const char *word, struct arena *arena)
{
    bool may_be_secret = strchr(word, '@') != NULL || strstr(word, "password") != NULL;
    size_t start = strcspn(word, ":=@");
    /* A login without a colon may be a token. */
    return may_be_secret ? arena_format(arena, "%.*s...", word[start] == '@' ? 0 : (int)start, word) : word;
}

const char *options_label(struct invocation *invocation, const char *database)
{
    struct session *session = &invocation->session;
    const char *label = NULL;
    struct error ignored;
    return db_parse_url(servers_expand(&session->servers, database), &session->arena, &label, &ignored)
               ? label
               : options_hide_secret(database, &session->arena);
}

struct hint_arguments arguments_source(struct invocation *invocation)
{
    return source_label_arguments(options_label(invocation, invocation->arguments.items[0]),
                                  invocation->session.capture_schema);
}

static bool point_to_help(const struct command *command, struct error *err)
{
    return error_hint(err, "usage: spillway %s %s; see `spillway %s --help`", command->name, command->arguments,
                      command->name);
}

static bool find_option(const struct command *command, const char *name, size_t *found, struct error *err)
{
    const char *similar = NULL;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (command_takes(command, i) && text_equal(options[i].name, name)) {
            *found = i;
            return true;
        }
        if (command_takes(command, i) &&
            (text_resembles(name, options[i].name) || (strlen(name) > 3 && text_starts_with(options[i].name, name)))) {
            similar = options[i].name;
        }
    }
    error_set(err, ERROR_USAGE, "`spillway %s` has no option %s", command->name, name);
    return similar != NULL ? error_hint(err, "did you mean %s?", similar) : point_to_help(command, err);
}

static bool take_value(const struct command *command, size_t id, const char *value, struct invocation *invocation,
                       struct error *err)
{
    const struct option *option = &options[id];
    struct text_list *values = &invocation->values[id];
    if ((option->value == NULL) != (value == NULL) || (value != NULL && value[0] == '\0')) {
        error_set(err, ERROR_USAGE, option->value != NULL ? "%s needs a value" : "%s takes no value", option->name);
        return error_hint(err, "write %s%s%s", option->name, option->value != NULL ? " " : "",
                          option->value != NULL ? option->value : "");
    }
    if (value != NULL && values->count > 0 && !option->repeats) {
        error_set(err, ERROR_USAGE, "%s is given twice", option->name);
        return point_to_help(command, err);
    }
    const char *expected =
        option->parse != NULL && value != NULL ? option->parse(value, &invocation->numbers[id]) : NULL;
    if (expected != NULL) {
        error_set(err, ERROR_USAGE, "%s cannot be \"%.300s\"", option->name,
                  options_hide_secret(value, &invocation->session.arena));
        return error_hint(err, "give %s", expected);
    }
    text_list_add(values, value, &invocation->session.arena);
    return true;
}

static bool check_complete(const struct command *command, struct invocation *invocation, struct error *err)
{
    const struct text_list *arguments = &invocation->arguments;
    if (arguments->count > command->most) {
        error_set(err, ERROR_USAGE, "`spillway %s` did not expect \"%s\"", command->name,
                  options_hide_secret(arguments->items[command->most], &invocation->session.arena));
        return point_to_help(command, err);
    }
    bool lacking = arguments->count < command->fewest;
    for (size_t i = 0; i < arguments->count; i++) {
        lacking |= arguments->items[i][0] == '\0';
    }
    if (lacking) {
        error_set(err, ERROR_USAGE, "`spillway %s` needs %s", command->name, command->arguments);
        return point_to_help(command, err);
    }
    for (const enum option_id *pair = contradictions; *pair != OPTION_COUNT; pair += 2) {
        if (option_given(invocation, pair[0]) && option_given(invocation, pair[1])) {
            error_set(err, ERROR_USAGE, "%s and %s do not go together", options[pair[0]].name, options[pair[1]].name);
            return point_to_help(command, err);
        }
    }
    SCOPED(buffer_free) struct buffer names = {0};
    bool satisfied = command->needs_one_of == NULL;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (is_listed(command->needs_one_of, i)) {
            satisfied |= option_given(invocation, (enum option_id)i);
            buffer_add_format(&names, "%s%s", names.length > 0 ? " or " : "", options[i].name);
        }
    }
    if (!satisfied) {
        error_set(err, ERROR_USAGE, "`spillway %s` needs %s", command->name, buffer_text(&names));
    }
    return satisfied || point_to_help(command, err);
}

bool options_parse(const struct command *command, int count, char **words, struct invocation *invocation,
                   struct error *err)
{
    struct arena *arena = &invocation->session.arena;
    bool only_arguments = false;
    for (int i = 0; i < count; i++) {
        const char *word = text_equal(words[i], "-h") && !only_arguments ? "--help" : words[i];
        if (only_arguments || word[0] != '-') {
            text_list_add(&invocation->arguments, word, arena);
            continue;
        }
        if (text_equal(word, "--")) {
            only_arguments = true;
            continue;
        }
        size_t id = 0;
        size_t length = strcspn(word, "=");
        const char *value = word[length] == '=' ? word + length + 1 : NULL;
        if (!find_option(command, arena_copy(arena, word, length), &id, err)) {
            return false;
        }
        if (value == NULL && options[id].value != NULL && i + 1 < count && !text_starts_with(words[i + 1], "--")) {
            value = words[++i];
        }
        if (!take_value(command, id, value, invocation, err)) {
            return false;
        }
    }
    return option_given(invocation, OPTION_HELP) || check_complete(command, invocation, err);
}

void options_print_help(const struct command *command, FILE *out)
{
    (void)fprintf(out, "Usage: spillway %s %s [OPTION]...\n\n%s.\n%s\nOptions:\n", command->name, command->arguments,
                  command->summary, command->details);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        if (command_takes(command, i)) {
            char form[40];
            (void)snprintf(form, sizeof form, "%s %s", options[i].name,
                           options[i].value != NULL ? options[i].value : "");
            (void)fprintf(out, "  %-27s %s%s\n", form, options[i].help, options[i].repeats ? " (repeatable)" : "");
        }
    }
    (void)fprintf(out, "\nExample:\n  spillway %s %s\n", command->name, command->example);
}
