#include "cli/options.h"

#include <strings.h>

#include "apply/apply.h"

struct option {
    const char *name;
    const char *value; /* its placeholder; NULL for a flag */
    /* Returns what a value must be, or NULL if this one is right. */
    const char *(*parse)(const char *text, int64_t *number);
    bool repeats;
    const char *help;
};

static const char *parse_route(const char *text, int64_t *number)
{
    *number = text_equal(text, ROUTE_STAGED);
    return *number || text_equal(text, ROUTE_DIRECT) ? NULL : "direct or staged";
}

static const char *parse_yes_no(const char *text, int64_t *number)
{
    bool yes = false;
    bool ok = text_parse_yes_no(text, &yes);
    *number = yes;
    return ok ? NULL : "yes or no";
}

static const char *parse_activation(const char *text, int64_t *number)
{
    *number = SET_ONCE;
    return strcasecmp(text, "once") == 0 || parse_yes_no(text, number) == NULL ? NULL : "yes, no or once";
}

static const char *parse_jobs(const char *text, int64_t *number)
{
    return text_parse_integer(text, strlen(text), number) && *number >= 1 && *number <= MOST_JOBS
               ? NULL
               : "a number from 1 to 64";
}

static const char *parse_rate(const char *text, int64_t *number)
{
    char size[32];
    size_t length = strlen(text);
    length -= length > 2 && text_equal(text + length - 2, "/s") ? 2 : 0;
    (void)snprintf(size, sizeof size, "%.*s", (int)length, text);
    return length < sizeof size && text_parse_size(size, number) && *number > 0 ? NULL : "a size such as 500kB or 20MB";
}

static const char *parse_memory(const char *text, int64_t *number)
{
    return text_parse_size(text, number) && *number >= SMALLEST_MEMORY ? NULL
                                                                       : "a size of at least 64kB, such as 256MB";
}

static const char *parse_rename(const char *text, int64_t *number)
{
    const char *equals = strchr(text, '=');
    *number = 0;
    return equals != NULL && equals != text && equals[1] != '\0' ? NULL : "two schemas, as in public=archive";
}

/* It becomes part of the names of slots. */
static const char *parse_schema(const char *text, int64_t *number)
{
    *number = (int64_t)strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return text[*number] == '\0' && *number <= 24 ? NULL : "up to 24 lower-case letters, digits and underscores";
}

static const struct option options[OPTION_COUNT] = {
    [OPTION_TABLE] = {"--table", "PATTERN", NULL, true, "take only these tables: a glob on NAME or SCHEMA.NAME"},
    [OPTION_EXCLUDE] = {"--exclude", "PATTERN", NULL, true, "leave these tables out"},
    [OPTION_MAP_SCHEMA] = {"--map-schema", "FROM=TO", parse_rename, true,
                           "put a schema's tables in another (in SQLite and MySQL, a prefix)"},
    [OPTION_SOURCE] = {"--source", "URL", NULL, false, "the database to copy from"},
    [OPTION_TARGET] = {"--target", "URL", NULL, false, "the database to copy to (default: CONTROL)"},
    [OPTION_AS] = {"--as", "TARGET_TABLE", NULL, false, "the copy's name (default: the source table's)"},
    [OPTION_QUALIFIER] = {"--qualifier", "Q", NULL, false, "the name of the Apply process that runs the set"},
    [OPTION_VIA] = {"--via", "ROUTE", parse_route, false, "direct, or staged through change tables at the source"},
    [OPTION_ONCE] = {"--once", NULL, NULL, false, "handle what was committed before the start, then exit"},
    [OPTION_COLD] = {"--cold", NULL, NULL, false, "discard what is staged and start now; sets are refreshed"},
    [OPTION_REPLACE] = {"--replace", NULL, NULL, false, "take over tables that hold rows; redefine changed ones"},
    [OPTION_ACTIVATE] = {"--activate", "yes|no|once", parse_activation, false,
                         "switch the set on, off, or on for one cycle"},
    [OPTION_REFRESH] = {"--refresh", NULL, NULL, false, "load the rows afresh"},
    [OPTION_DISABLE_REFRESH] = {"--disable-refresh", "yes|no", parse_yes_no, false,
                                "stop a set sooner than load this table"},
    [OPTION_FIRE_TRIGGERS] = {"--fire-triggers", NULL, NULL, false, "let the target's triggers and foreign keys act"},
    [OPTION_NO_FIRE_TRIGGERS] = {"--no-fire-triggers", NULL, NULL, false, "keep them from acting again"},
    [OPTION_REPLACE_UNFIT] = {"--replace-unfit", NULL, NULL, false,
                              "replace and count values that the target cannot hold"},
    [OPTION_NO_REPLACE_UNFIT] = {"--no-replace-unfit", NULL, NULL, false, "stop at them again"},
    [OPTION_ALLOW_KEYLESS_PARTITIONS] = {"--allow-keyless-partitions", NULL, NULL, false,
                                         "accept partitioned tables with no primary key"},
    [OPTION_JOBS] = {"--jobs", "N", parse_jobs, false,
                     "tables, or ranges of one, to load side by side (default: by the cores)"},
    [OPTION_MAX_LOAD_RATE] = {"--max-load-rate", "SIZE", parse_rate, false,
                              "load at most this much a second, such as 20MB"},
    [OPTION_MEMORY] = {"--memory", "SIZE", parse_memory, false, "room for changes in flight (default: 96MB)"},
    [OPTION_SCHEMA] = {"--schema", "NAME", parse_schema, false, "the source's Capture schema (default: asn)"},
    [OPTION_SERVER] = {"--server", "NAME=URL", NULL, true, "reach a server by this URL, not by the stored one"},
    [OPTION_FOR] = {"--for", "ROLE", NULL, true,
                    "only the tables of a source, a control server or a target: source, control or target"},
    [OPTION_DRY_RUN] = {"--dry-run", NULL, NULL, false, "print the SQL, and change nothing"},
    [OPTION_SAVE_SQL] = {"--save-sql", "FILE", NULL, false, "save the SQL, and change nothing"},
    [OPTION_JSON] = {"--json", NULL, NULL, false, "print JSON"},
    [OPTION_HELP] = {"--help", NULL, NULL, false, "show this text"},
};

static bool is_listed(const enum option_id *list, size_t option)
{
    while (list != NULL && *list != OPTION_COUNT && *list != option) {
        list++;
    }
    return list != NULL && *list == option;
}

static bool takes(const struct command *command, size_t option)
{
    return option == OPTION_HELP || is_listed(command->options, option);
}

const char *word_for_display(const char *word, struct arena *arena)
{
    bool may_be_secret = strchr(word, '@') != NULL || strstr(word, "password") != NULL;
    return may_be_secret ? arena_format(arena, "%.*s...", (int)strcspn(word, ":=@"), word) : word;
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
        if (takes(command, i) && text_equal(options[i].name, name)) {
            *found = i;
            return true;
        }
        if (takes(command, i) &&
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
        error_set(err, ERROR_USAGE, "%s cannot be \"%s\"", option->name,
                  word_for_display(value, &invocation->admin.arena));
        return error_hint(err, "give %s", expected);
    }
    *ARENA_PUSH(&invocation->admin.arena, values->items, values->count) = value;
    return true;
}

static bool check_complete(const struct command *command, struct invocation *invocation, struct error *err)
{
    const struct text_list *arguments = &invocation->arguments;
    if (arguments->count > command->most) {
        error_set(err, ERROR_USAGE, "`spillway %s` did not expect \"%s\"", command->name,
                  word_for_display(arguments->items[command->most], &invocation->admin.arena));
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
    struct buffer names = {0};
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
    buffer_free(&names);
    return satisfied || point_to_help(command, err);
}

bool options_parse(const struct command *command, int count, char **words, struct invocation *invocation,
                   struct error *err)
{
    struct arena *arena = &invocation->admin.arena;
    bool only_arguments = false;
    for (int i = 0; i < count; i++) {
        const char *word = text_equal(words[i], "-h") && !only_arguments ? "--help" : words[i];
        if (only_arguments || word[0] != '-') {
            *ARENA_PUSH(arena, invocation->arguments.items, invocation->arguments.count) = word;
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
        if (takes(command, i)) {
            char form[40];
            (void)snprintf(form, sizeof form, "%s %s", options[i].name,
                           options[i].value != NULL ? options[i].value : "");
            (void)fprintf(out, "  %-27s %s%s\n", form, options[i].help, options[i].repeats ? " (repeatable)" : "");
        }
    }
    (void)fprintf(out, "\nExample:\n  spillway %s %s\n", command->name, command->example);
}
