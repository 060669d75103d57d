/* The commands that report. Their text is made from their JSON, so the two cannot disagree. */
#include "admin/exceptions.h"
#include "admin/rejections.h"
#include "admin/status.h"
#include "cli/commands.h"

enum {
    MOST_COLUMNS = 8,
    LISTED_EXCEPTIONS = 1000
};

static const char *cell(const json_t *object, const char *key, struct arena *arena)
{
    const json_t *value = json_object_get(object, key);
    value = json_is_object(value) ? json_object_get(value, "url") : value;
    if (json_is_integer(value) || json_is_array(value)) {
        int64_t number = json_is_array(value) ? (int64_t)json_array_size(value) : json_integer_value(value);
        return arena_text(arena, (strstr(key, "bytes") != NULL ? text_of_size(number) : text_of_count(number)).text);
    }
    if (!json_is_string(value)) {
        return json_is_boolean(value) ? (json_is_true(value) ? "yes" : "no") : "-";
    }
    char *text = arena_text(arena, json_string_value(value));
    for (char *at = text; *at != '\0'; at++) {
        *at = (unsigned char)*at < ' ' ? '?' : *at;
    }
    return text;
}

static int display_width(const char *text)
{
    int width = 0;
    for (; *text != '\0'; text++) {
        width += ((unsigned char)*text & 0xc0) != 0x80;
    }
    return width;
}

/* `keys` ends with NULL. */
static void print_table(const json_t *rows, const char *indent, const char *const *keys, struct arena *arena)
{
    int widths[MOST_COLUMNS] = {0};
    for (int printing = 0; printing < 2; printing++) {
        for (size_t line = 0; line <= json_array_size(rows); line++) {
            for (size_t i = 0; keys[i] != NULL; i++) {
                const char *text = line == 0 ? keys[i] : cell(json_array_get(rows, line - 1), keys[i], arena);
                widths[i] = display_width(text) > widths[i] ? display_width(text) : widths[i];
                if (printing) {
                    bool last = keys[i + 1] == NULL;
                    printf("%s%s%*s%s", i == 0 ? indent : "", text, last ? 0 : widths[i] - display_width(text) + 2, "",
                           last ? "\n" : "");
                }
            }
        }
    }
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_set(const json_t *set, struct arena *arena)
{
    printf("Set %s is %s (%s route, qualifier %s)\n", cell(set, "name", arena), cell(set, "state", arena),
           cell(set, "route", arena), cell(set, "qualifier", arena));
    printf("  from     %s (server %s)\n", cell(set, "source", arena),
           cell(json_object_get(set, "source"), "name", arena));
    printf("  to       %s (server %s)\n", cell(set, "target", arena),
           cell(json_object_get(set, "target"), "name", arena));
    printf("  runs     %s\n", cell(set, "schedule", arena));
    printf("  policies --on-conflict %s --on-ddl %s --structure %s\n", cell(set, "on_conflict", arena),
           cell(set, "on_ddl", arena), cell(set, "structure", arena));
    printf("  as of    %s\n", cell(set, "synchtime", arena));
    const json_t *way_back = json_object_get(set, "way_back");
    if (json_is_object(way_back)) {
        printf("  way back as of %s; transactions rejected in the last week: %s\n", cell(way_back, "synchtime", arena),
               cell(way_back, "rejected", arena));
    }
    if (json_is_string(json_object_get(set, "error"))) {
        printf("  error    %s\n  remedy   %s\n", cell(set, "error", arena), cell(set, "hint", arena));
    }
    putchar('\n');
    print_table(json_object_get(set, "members"), "  ", KEYS("source", "target", "type", "state"), arena);
}

static void print_section(const json_t *report, const char *key, const char *title, const char *const *keys,
                          int *sections, struct arena *arena)
{
    if (json_array_size(json_object_get(report, key)) > 0) {
        printf("%s%s\n", (*sections)++ > 0 ? "\n" : "", title);
        print_table(json_object_get(report, key), "  ", keys, arena);
    }
}

static void print_status(const json_t *report, struct arena *arena)
{
    const json_t *sets = json_object_get(report, "sets");
    const json_t *capture = json_object_get(report, "capture");
    int sections = 0;
    for (size_t i = 0; i < json_array_size(sets); i++) {
        printf("%s", sections++ > 0 ? "\n" : "");
        print_set(json_array_get(sets, i), arena);
    }
    if (json_is_object(capture)) {
        printf("%sCapture is %s, as of %s, with %s staged\n", sections++ > 0 ? "\n" : "", cell(capture, "state", arena),
               cell(capture, "synchtime", arena), cell(capture, "staged_bytes", arena));
    }
    print_section(report, "queues", "Queues", KEYS("route", "stream", "state", "synchtime", "error", "hint"), &sections,
                  arena);
    print_section(report, "sources", "Registered tables", KEYS("table", "state", "error"), &sections, arena);
    print_section(report, "readers", "Sets that read this source",
                  KEYS("set", "target", "route", "members", "synchtime"), &sections, arena);
    print_section(report, "logs", "Log held for them", KEYS("name", "active", "retained_bytes"), &sections, arena);
    if (sections == 0) {
        puts("This database is no source and no control server. `spillway sync SOURCE TARGET` starts replication.");
    }
}

static bool any_in_state(const json_t *list, const char *state)
{
    bool any = false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        any |= text_equal(json_string_value(json_object_get(json_array_get(list, i), "state")), state);
    }
    return any;
}

bool command_status(struct invocation *invocation, struct error *err)
{
    json_t *report = NULL;
    bool ok = admin_status(&invocation->admin, invocation->arguments.items[0], &report, err);
    if (ok && option_given(invocation, OPTION_JSON)) {
        print_json(report);
    } else if (ok) {
        print_status(report, &invocation->admin.arena);
    }
    invocation->unhealthy = any_in_state(json_object_get(report, "sets"), "failed") ||
                            any_in_state(json_object_get(report, "queues"), "failed") ||
                            any_in_state(json_object_get(report, "sources"), "stopped");
    json_decref(report);
    return ok;
}

static void print_list(struct invocation *invocation, const json_t *rows, const char *const *keys)
{
    if (option_given(invocation, OPTION_JSON)) {
        print_json(rows);
    } else {
        print_table(rows, "", keys, &invocation->admin.arena);
    }
}

static bool list_part(struct invocation *invocation, const char *part, const char *const *keys, struct error *err)
{
    json_t *report = NULL;
    bool ok = admin_status(&invocation->admin, invocation->arguments.items[0], &report, err);
    if (ok) {
        print_list(invocation, json_object_get(report, part), keys);
    }
    json_decref(report);
    return ok;
}

bool command_source_list(struct invocation *invocation, struct error *err)
{
    return list_part(invocation, "sources", KEYS("table", "kind", "state", "disable_refresh", "cd_table"), err);
}

bool command_set_list(struct invocation *invocation, struct error *err)
{
    return list_part(invocation, "sets",
                     KEYS("name", "qualifier", "route", "state", "schedule", "members", "source", "target"), err);
}

static bool list_of_sets(struct invocation *invocation, const char *part, const char *const *keys, struct error *err)
{
    const char *wanted = invocation->arguments.count > 1 ? invocation->arguments.items[1] : NULL;
    json_t *report = NULL;
    json_t *rows = json_array();
    bool ok = admin_status(&invocation->admin, invocation->arguments.items[0], &report, err);
    bool found = wanted == NULL;
    const json_t *sets = json_object_get(report, "sets");
    for (size_t i = 0; i < json_array_size(sets); i++) {
        json_t *name = json_object_get(json_array_get(sets, i), "name");
        json_t *items = json_object_get(json_array_get(sets, i), part);
        if (wanted == NULL || text_equal(json_string_value(name), wanted)) {
            found = true;
            json_array_extend(rows, items);
            for (size_t j = 0; j < json_array_size(items); j++) {
                json_object_set(json_array_get(items, j), "set", name);
            }
        }
    }
    if (ok && !found) {
        error_set(err, ERROR_STOP, "there is no set named %s", wanted);
        ok = error_hint(err, "`spillway set list` shows the sets");
    }
    if (ok) {
        print_list(invocation, rows, keys);
    }
    json_decref(rows);
    json_decref(report);
    return ok;
}

bool command_member_list(struct invocation *invocation, struct error *err)
{
    return list_of_sets(invocation, "members", KEYS("set", "source", "target", "type", "state", "where"), err);
}

bool command_statement_list(struct invocation *invocation, struct error *err)
{
    return list_of_sets(invocation, "statements", KEYS("set", "number", "when", "accept", "sql"), err);
}

bool command_event_list(struct invocation *invocation, struct error *err)
{
    json_t *rows = json_array();
    bool ok = admin_events(&invocation->admin, invocation->arguments.items[0], rows, err);
    if (ok) {
        print_list(invocation, rows, KEYS("name", "time", "end_of_period"));
    }
    json_decref(rows);
    return ok;
}

bool command_exception_list(struct invocation *invocation, struct error *err)
{
    struct set_name set = named_set(invocation);
    json_t *rows = json_array();
    bool ok = admin_exceptions(&invocation->admin, &set, LISTED_EXCEPTIONS, rows, err);
    if (ok) {
        print_list(invocation, rows, KEYS("time", "table", "operation", "reason", "outcome", "key"));
    }
    json_decref(rows);
    return ok;
}

bool command_rejection_list(struct invocation *invocation, struct error *err)
{
    struct set_name set = named_set(invocation);
    json_t *rows = json_array();
    int64_t most = option_number(invocation, OPTION_MAX_ROWS, LISTED_EXCEPTIONS);
    bool ok = admin_rejections(&invocation->admin, &set, (size_t)(most < INT32_MAX ? most : INT32_MAX), rows, err);
    if (ok) {
        print_list(invocation, rows, KEYS("commitseq", "time", "code", "table", "operation", "key", "reason"));
    }
    json_decref(rows);
    return ok;
}

void show_findings(struct invocation *invocation, size_t table_count)
{
    struct arena *arena = &invocation->admin.arena;
    json_t *report = findings_report(&invocation->admin.findings);
    const json_t *findings = json_object_get(report, "findings");
    invocation->unhealthy = !json_is_true(json_object_get(report, "ok"));
    if (option_given(invocation, OPTION_JSON)) {
        print_json(report);
    } else {
        for (size_t i = 0; i < json_array_size(findings); i++) {
            const json_t *finding = json_array_get(findings, i);
            const char *fix = cell(finding, "fix", arena);
            printf("%s: %s\n%s%s%s", cell(finding, "level", arena), cell(finding, "message", arena),
                   fix[0] != '\0' ? "  fix: " : "", fix, fix[0] != '\0' ? "\n" : "");
        }
        printf(invocation->unhealthy ? "Not ready to replicate %zu table%s.\n" : "Ready to replicate %zu table%s.\n",
               table_count, text_plural((int64_t)table_count));
    }
    json_decref(report);
}
