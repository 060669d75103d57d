#include "cli/commands/status.h"

#include "admin/monitor/status.h"

#include <unistd.h>

#include "admin/monitor/health.h"
#include "base/log.h"
#include "base/task.h"
#include "cli/print.h"

#define WATCH_INTERVAL (2 * SECOND)

static bool has(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value != NULL && !json_is_null(value);
}

/* Prints the figures of a set, or of its to-master direction. */
static void print_stats(const json_t *direction, const char *indent, struct arena *arena)
{
    printf("%slag      %s, as of %s\n", indent, print_cell(direction, "lag_seconds", arena),
           print_cell(direction, "synchtime", arena));
    if (has(direction, "upstream_lag_seconds")) {
        printf("%supstream %s behind\n", indent, print_cell(direction, "upstream_lag_seconds", arena));
    }
    if (has(direction, "backlog_changes")) {
        printf("%sbacklog  %s staged changes, %s\n", indent, print_cell(direction, "backlog_changes", arena),
               print_cell(direction, "backlog_bytes", arena));
    }
    if (has(direction, "retained_log_bytes")) {
        printf("%slog      %s kept at the source\n", indent, print_cell(direction, "retained_log_bytes", arena));
    }
    if (has(direction, "capture")) {
        printf("%sCapture  %s\n", indent, print_cell(direction, "capture", arena));
    }
    if (has(direction, "source_error")) {
        printf("%ssource   backlog and log unknown: %s\n", indent, print_cell(direction, "source_error", arena));
    }
}

static void print_members(const json_t *members, struct arena *arena)
{
    json_auto_t *shown = json_deep_copy(members);
    for (size_t i = 0; i < json_array_size(shown); i++) {
        json_t *member = json_array_get(shown, i);
        const json_t *load = json_object_get(member, "load");
        if (json_is_object(load)) {
            const char *activity = json_is_true(json_object_get(load, "refresh")) ? "refreshing" : "loading";
            const char *share =
                has(load, "percent") ? arena_format(arena, "%s%%, ", print_cell(load, "percent", arena)) : "";
            json_object_set_new(member, "state",
                                json_sprintf("%s: %s%s rows", activity, share, print_cell(load, "rows", arena)));
        }
    }
    print_table(shown, "  ", KEYS("source", "target", "type", "state"), arena);
}

static void print_set(const json_t *set, struct arena *arena)
{
    const json_t *load = json_object_get(set, "load");
    const json_t *to_master = json_object_get(set, "way_back");
    const json_t *last_error = json_object_get(set, "last_error");
    printf("Set %s is %s (%s route, qualifier %s)\n", print_cell(set, "name", arena), print_cell(set, "state", arena),
           print_cell(set, "route", arena), print_cell(set, "qualifier", arena));
    printf("  from     %s (server %s)\n", print_cell(set, "source", arena),
           print_cell(json_object_get(set, "source"), "name", arena));
    printf("  to       %s (server %s)\n", print_cell(set, "target", arena),
           print_cell(json_object_get(set, "target"), "name", arena));
    printf("  runs     %s\n", print_cell(set, "schedule", arena));
    printf("  policies --on-conflict %s --on-ddl %s --structure %s\n", print_cell(set, "on_conflict", arena),
           print_cell(set, "on_ddl", arena), print_cell(set, "structure", arena));
    print_stats(set, "  ", arena);
    if (json_is_object(load)) {
        printf("  loading  %s%%, %s rows\n", print_cell(load, "percent", arena), print_cell(load, "rows", arena));
    }
    if (has(set, "error")) {
        printf("  error    %s\n  hint     %s\n", print_text(set, "error", arena), print_text(set, "hint", arena));
    } else if (json_is_object(last_error)) {
        printf("  it last failed at %s: %s\n", print_cell(last_error, "time", arena),
               print_cell(last_error, "message", arena));
    }
    if (json_is_object(to_master)) {
        printf("  to the master, with %s of the last week's transactions rejected\n",
               print_cell(to_master, "rejected", arena));
        print_stats(to_master, "    ", arena);
    }
    putchar('\n');
    print_members(json_object_get(set, "members"), arena);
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
    const json_t *problems = json_object_get(report, "problems");
    int sections = 0;
    for (size_t i = 0; i < json_array_size(sets); i++) {
        printf("%s", sections++ > 0 ? "\n" : "");
        print_set(json_array_get(sets, i), arena);
    }
    if (json_is_object(capture)) {
        printf("%sCapture is %s, as of %s, with %s staged\n", sections++ > 0 ? "\n" : "",
               print_cell(capture, "state", arena), print_cell(capture, "synchtime", arena),
               print_cell(capture, "staged_bytes", arena));
    }
    print_section(report, "queues", "Queues", KEYS("route", "stream", "state", "synchtime", "error", "hint"), &sections,
                  arena);
    print_section(report, "sources", "Registered tables", KEYS("table", "state", "error"), &sections, arena);
    print_section(report, "readers", "Sets that read this source",
                  KEYS("set", "target", "route", "members", "synchtime"), &sections, arena);
    print_section(report, "logs", "Log kept for those sets", KEYS("name", "active", "retained_bytes"), &sections,
                  arena);
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        printf("%s  %s\n",
               i > 0            ? ""
               : sections++ > 0 ? "\nProblems\n"
                                : "Problems\n",
               print_text(problem, "message", arena));
        if (has(problem, "hint")) {
            printf("    hint: %s\n", print_text(problem, "hint", arena));
        }
    }
    if (sections == 0) {
        puts(
            "This database is no source and no control server. `spillway sync --help` shows how to start replication.");
    }
}

static bool show_status(struct invocation *invocation, const char *label, struct error *err)
{
    struct session session;
    json_t *report = NULL;
    session_init_like(&session, &invocation->session.servers, invocation->session.capture_schema);
    bool ok = status_report(&session, invocation->arguments.items[0], STATUS_OF_HEALTH, &report, err);
    if (ok) {
        invocation->unhealthy =
            !health_check(report, label, session.capture_schema, option_number(invocation, OPTION_MAX_LAG, 0));
    }
    if (ok && option_given(invocation, OPTION_JSON)) {
        print_json(invocation, report);
    } else if (ok) {
        if (option_given(invocation, OPTION_WATCH)) {
            printf("%s%.19s UTC\n\n", isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", text_of_time(clock_utc()).text);
        }
        print_status(report, &session.arena);
    }
    json_decref(report);
    return session_finish(&session, ok, err);
}

/* After the first report, --watch waits for a database that becomes unreachable. */
bool command_status(struct invocation *invocation, struct error *err)
{
    const char *label = options_label(invocation, invocation->arguments.items[0]);
    if (!show_status(invocation, label, err)) {
        return false;
    }
    while (option_given(invocation, OPTION_WATCH) && fflush(stdout) == 0 && task_sleep(WATCH_INTERVAL, err)) {
        if (!show_status(invocation, label, err) && err->kind != ERROR_CANCELLED) {
            invocation->unhealthy = true;
            log_error(err);
        }
    }
    return true;
}
