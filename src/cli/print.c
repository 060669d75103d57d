#include "cli/print.h"

#include "admin/monitor/status.h"
#include "base/clock.h"
#include "base/log.h"

enum {
    MOST_COLUMNS = 8
};

const char *print_cell(const json_t *object, const char *key, struct arena *arena)
{
    const json_t *value = json_object_get(object, key);
    value = json_is_object(value) ? json_object_get(value, "url") : value;
    if (json_is_integer(value) || json_is_array(value)) {
        int64_t number = json_is_array(value) ? (int64_t)json_array_size(value) : json_integer_value(value);
        return arena_text(arena, (strstr(key, "bytes") != NULL ? text_of_size(number) : text_of_count(number)).text);
    }
    if (json_is_real(value)) {
        return arena_text(arena, text_of_duration((int64_t)(json_real_value(value) * SECOND)).text);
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

const char *print_text(const json_t *object, const char *key, struct arena *arena)
{
    const char *text = json_text_at(object, key);
    return text != NULL ? text_make_printable(arena_text(arena, text)) : "-";
}

static int display_width(const char *text)
{
    int width = 0;
    for (; *text != '\0'; text++) {
        width += ((unsigned char)*text & 0xc0) != 0x80;
    }
    return width;
}

void print_table(const json_t *rows, const char *indent, const char *const *keys, struct arena *arena)
{
    int widths[MOST_COLUMNS] = {0};
    for (int printing = 0; printing < 2; printing++) {
        for (size_t line = 0; line <= json_array_size(rows); line++) {
            for (size_t i = 0; keys[i] != NULL; i++) {
                const char *text = line == 0 ? keys[i] : print_cell(json_array_get(rows, line - 1), keys[i], arena);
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

void print_json(const struct invocation *invocation, json_t *report)
{
    if (invocation->result != NULL) {
        *invocation->result = json_incref(report);
        return;
    }
    json_dumpf(report, stdout,
               json_exact_precision(report) | (option_given(invocation, OPTION_WATCH) ? JSON_COMPACT : JSON_INDENT(2)));
    putchar('\n');
}

bool print_success(const struct invocation *invocation, bool ok, const char *message)
{
    if (ok && session_runs_plans(&invocation->session)) {
        log_info("%s", message);
    }
    return ok;
}

bool print_success_for_each(struct invocation *invocation, bool ok, const char *what, size_t argument)
{
    for (size_t i = argument; i < invocation->arguments.count; i++) {
        print_success(invocation, ok,
                      arena_format(&invocation->session.arena, "%s %s", what, invocation->arguments.items[i]));
    }
    return ok;
}

void print_diagnostics(struct invocation *invocation, size_t table_count)
{
    struct arena *arena = &invocation->session.arena;
    json_auto_t *report = status_diagnostics(&invocation->session.diagnostics);
    const json_t *diagnostics = json_object_get(report, "findings");
    invocation->unhealthy = !json_is_true(json_object_get(report, "ok"));
    if (option_given(invocation, OPTION_JSON)) {
        print_json(invocation, report);
    } else {
        for (size_t i = 0; i < json_array_size(diagnostics); i++) {
            const json_t *diagnostic = json_array_get(diagnostics, i);
            const char *fix = print_text(diagnostic, "fix", arena);
            printf("%s: %s\n%s%s%s", print_cell(diagnostic, "level", arena), print_text(diagnostic, "message", arena),
                   fix[0] != '\0' ? "  fix: " : "", fix, fix[0] != '\0' ? "\n" : "");
        }
        printf(invocation->unhealthy ? "Not ready to replicate %zu table%s.\n" : "Ready to replicate %zu table%s.\n",
               table_count, text_plural((int64_t)table_count));
    }
}
