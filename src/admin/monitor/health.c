#include "admin/monitor/health.h"

#include "base/clock.h"
#include "catalog/sets.h"
#include "catalog/sources.h"

#define RELOADS_OR_STOPS "each set then reloads its tables, or stops and says what it needs"

struct checker {
    json_t *problems;
    const char *database;
    int64_t max_lag;
    struct arena arena;
    /* The set that is being checked, if any. The texts are quoted for a shell. */
    const json_t *set;
    size_t earlier_problems; /* how many were found before this set */
    const char *set_arguments;
    const char *apply_command;
};

/* A one-way set, or one direction of a two-way set. */
struct checked_direction {
    const json_t *report;
    const char *name;   /* for messages */
    const char *source; /* as arguments of a command */
};

static void add_problem(struct checker *checker, const char *summary, const char *message, const char *hint)
{
    json_array_append_new(checker->problems,
                          json_pack("{s:s?, s:s?, s:s, s:s, s:o}", "set", json_text_at(checker->set, "name"),
                                    "qualifier", json_text_at(checker->set, "qualifier"), "summary", summary, "message",
                                    message, "hint", json_of_name(hint)));
}

static bool is_in_state(const json_t *item, const char *state)
{
    return text_equal(json_text_at(item, "state"), state);
}

static bool is_true_at(const json_t *item, const char *key)
{
    return json_is_true(json_object_get(item, key));
}

static int64_t duration_at(const json_t *item, const char *key)
{
    return (int64_t)(json_number_value(json_object_get(item, key)) * SECOND);
}

static const char *error_of(const json_t *item)
{
    return json_text_at(item, "error") != NULL ? json_text_at(item, "error") : "no reason is recorded";
}

/* A control table that was edited by hand may leave a name NULL. */
static const char *name_at(const json_t *item, const char *key)
{
    return json_text_at(item, key) != NULL ? json_text_at(item, key) : "";
}

/* A stopped Capture is a problem only beside a continuous Apply: under cron, the two may run one after the other. */
static void check_source_of(struct checker *checker, const struct checked_direction *direction)
{
    struct arena *arena = &checker->arena;
    const json_t *report = direction->report;
    const char *name = direction->name;
    const char *capture = json_text_at(report, "capture");
    const char *error = json_text_at(report, "source_error");
    bool is_running = is_in_state(checker->set, "running");
    if (json_is_false(json_object_get(report, "source_answers")) && is_running) {
        add_problem(
            checker, "source away", arena_format(arena, "the source of %s cannot be reached: %s", name, error),
            arena_format(
                arena,
                "check that server and the network; the set resumes by itself once `spillway status %s` gets an answer",
                direction->source));
    }
    if (json_is_false(json_object_get(report, "source_usable"))) {
        add_problem(
            checker, "source unusable", arena_format(arena, "the source of %s cannot serve it: %s", name, error),
            arena_format(
                arena,
                "restart the set, for example with `%s`: it repairs what it can, or stops and says what it needs",
                checker->apply_command));
    }
    if (is_true_at(report, "log_lost")) {
        add_problem(
            checker, "log lost",
            arena_format(arena, "the source of %s no longer keeps its log, so changes are being missed", name),
            capture != NULL
                ? arena_format(
                      arena,
                      "restart Capture and Apply, for example with `spillway capture %s` and `%s`: " RELOADS_OR_STOPS,
                      direction->source, checker->apply_command)
                : arena_format(arena, "restart Apply, for example with `%s`: " RELOADS_OR_STOPS,
                               checker->apply_command));
    }
    if (text_equal(capture, "dead")) {
        add_problem(checker, "Capture dead", arena_format(arena, "the Capture of %s has died", name),
                    arena_format(arena,
                                 "read its last messages, then restart it, for example with `spillway capture %s`",
                                 direction->source));
    } else if (is_true_at(report, "suspended")) {
        add_problem(checker, capture != NULL ? "Capture suspended" : "suspended",
                    arena_format(arena, "the source of %s is suspended", name),
                    arena_format(arena, "run `spillway resume %s`", direction->source));
    } else if (text_equal(capture, "stopped") && is_running && is_true_at(checker->set, "attended")) {
        add_problem(checker, "Capture stopped", arena_format(arena, "the Capture of %s is not running", name),
                    arena_format(arena, "start `spillway capture %s`", direction->source));
    }
}

static const char *hint_for_lag(struct checker *checker, const struct checked_direction *direction)
{
    struct arena *arena = &checker->arena;
    const char *capture = json_text_at(direction->report, "capture");
    if (duration_at(direction->report, "upstream_lag_seconds") > checker->max_lag) {
        return arena_format(arena, "check the sets that write to its source, starting with `spillway status %s`",
                            direction->source);
    }
    if (is_true_at(direction->report, "suspended")) {
        return arena_format(arena, "run `spillway resume %s`", direction->source);
    }
    if (!is_in_state(checker->set, "running")) {
        return arena_format(arena, "start its Apply, for example with `%s`", checker->apply_command);
    }
    if (capture != NULL && !text_equal(capture, "running")) {
        return arena_format(arena, "start `spillway capture %s`", direction->source);
    }
    return arena_format(
        arena, "look for a load, a backlog or a lock at the target; `spillway set trail %s` shows its latest cycles",
        checker->set_arguments);
}

/* --max-lag replaces the built-in limits on a stall. */
static void check_direction(struct checker *checker, const json_t *report, const char *name, const json_t *server)
{
    struct arena *arena = &checker->arena;
    const char *label = name_at(server, json_text_at(server, "url") != NULL ? "url" : "name");
    const struct hint_arguments source = source_label_arguments(label, name_at(report, "capture_schema"));
    const struct checked_direction direction = {report, name, source.text};
    const char *upstream = json_text_at(report, "upstream_problem");
    bool has_lag = !json_is_null(json_object_get(report, "lag_seconds"));
    int64_t max_lag = checker->max_lag;
    int64_t lag = duration_at(report, "lag_seconds");
    int64_t stall = duration_at(report, "stalled_seconds");
    check_source_of(checker, &direction);
    if (upstream != NULL && (max_lag == 0 || !is_true_at(report, "upstream_stalled"))) {
        add_problem(checker, "source stale", arena_format(arena, "the source of %s is stale: %s", name, upstream),
                    arena_format(arena,
                                 "check that set at its control server, usually with `spillway status %s`; drop the "
                                 "set if it is no longer wanted",
                                 direction.source));
    }
    if (max_lag > 0 && (!has_lag || lag > max_lag)) {
        add_problem(checker, "behind",
                    has_lag ? arena_format(arena, "%s is %s behind", name, text_of_duration(lag).text)
                            : arena_format(arena, "%s has never caught up", name),
                    hint_for_lag(checker, &direction));
    }
    if (max_lag == 0 && stall > 0 && json_array_size(checker->problems) == checker->earlier_problems) {
        add_problem(
            checker, "stalled",
            arena_format(arena, "%s has made no progress for %s", name, text_of_duration(stall).text),
            arena_format(arena,
                         "look for a lock at the target, a hung Apply or Capture, or a source that holds changes back; "
                         "`spillway set trail %s` shows its latest cycles; to allow for slow cycles, give --max-lag",
                         checker->set_arguments));
    }
}

static const char *hint_for_member(struct checker *checker, const json_t *member)
{
    struct arena *arena = &checker->arena;
    const struct shell_word table = shell_word(name_at(member, "target"));
    if (is_in_state(member, "dropped")) {
        return arena_format(arena, "restore the source table, or run `spillway member drop %s %s`",
                            checker->set_arguments, table.text);
    }
    if (is_in_state(member, "waiting")) {
        return arena_format(arena, "load the table, then run `spillway load done %s %s`", checker->set_arguments,
                            table.text);
    }
    return is_in_state(checker->set, "running")
               ? arena_format(arena, "wait for the load; `spillway status %s --watch` shows its progress",
                              shell_word(checker->database).text)
               : arena_format(arena, "start its Apply, for example with `%s`", checker->apply_command);
}

/* Reports the first member in each state. A new member of a stopped set is no problem: the next run loads it. */
static void check_members(struct checker *checker, const char *name)
{
    static const struct {
        const char *state;
        const char *summary;
        const char *words;
    } faults[] = {
        {"dropped", "table dropped", "has lost its source table"},
        {"waiting", "waiting", "awaits a manual load"},
        {"loading", "loading", "has yet to finish its load or refresh"},
    };
    const json_t *members = json_object_get(checker->set, "members");
    bool is_reported[COUNT_OF(faults)] = {false};
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        bool is_new = is_in_state(member, "loading") && json_is_false(json_object_get(member, "load_begun"));
        for (size_t j = 0; j < COUNT_OF(faults) && (!is_new || is_in_state(checker->set, "running")); j++) {
            if (!is_reported[j] && is_in_state(member, faults[j].state)) {
                const char *cause = json_string_value(json_object_get(member, "load_cause"));
                add_problem(checker, faults[j].summary,
                            arena_format(&checker->arena, "target table %s of %s %s%s%s",
                                         json_text_at(member, "target"), name, faults[j].words,
                                         cause != NULL ? "; it needs a full refresh, because " : "",
                                         cause != NULL ? cause : ""),
                            hint_for_member(checker, member));
                is_reported[j] = true;
            }
        }
    }
}

static void check_set(struct checker *checker)
{
    const json_t *set = checker->set;
    const json_t *to_master = json_object_get(set, "way_back");
    struct arena *arena = &checker->arena;
    const struct set named = {name_at(set, "qualifier"), .name = name_at(set, "name")};
    const char *name = arena_format(arena, "set %s", named.name);
    if (is_in_state(set, "inactive")) {
        return;
    }
    checker->set_arguments = arena_text(arena, set_arguments(&(struct db){.label = checker->database}, &named).text);
    checker->apply_command = arena_format(arena, "spillway apply %s --qualifier %s", shell_word(checker->database).text,
                                          shell_word(named.qualifier).text);
    if (is_in_state(set, "failed")) {
        add_problem(checker, "failed", arena_format(arena, "%s has failed: %s", name, error_of(set)),
                    json_text_at(set, "hint"));
    } else if (is_in_state(set, "dead")) {
        add_problem(
            checker, "dead", arena_format(arena, "the Apply of %s has died", name),
            arena_format(arena, "nothing is lost: run the same command again, or `%s`", checker->apply_command));
    } else if (is_in_state(set, "running") && json_text_at(set, "error") != NULL) {
        add_problem(checker, "blocked", arena_format(arena, "%s waits for a lock: %s", name, error_of(set)),
                    json_text_at(set, "hint"));
    }
    check_members(checker, name);
    check_direction(checker, set, name, json_object_get(set, "source"));
    if (json_is_object(to_master)) {
        check_direction(checker, to_master, arena_format(arena, "the to-master direction of %s", name),
                        json_object_get(set, "target"));
    }
    /* This comes last, since an earlier problem would hide a stall. */
    if (json_text_at(set, "new_table_error") != NULL) {
        add_problem(checker, "table not copied",
                    arena_format(arena, "%s: %s", name, json_text_at(set, "new_table_error")),
                    json_text_at(set, "new_table_hint"));
    }
}

static void check_registrations(struct checker *checker, const json_t *registrations, const char *source)
{
    struct arena *arena = &checker->arena;
    for (size_t i = 0; i < json_array_size(registrations); i++) {
        const json_t *registration = json_array_get(registrations, i);
        const char *table = name_at(registration, "table");
        if (is_in_state(registration, "stopped")) {
            add_problem(
                checker, "not captured",
                arena_format(arena, "table %s is no longer captured: %s", table, error_of(registration)),
                arena_format(arena,
                             "register it again with `spillway source add %s %s`, or run `spillway source drop %s %s`",
                             source, shell_word(table).text, source, shell_word(table).text));
        }
    }
}

/* Checks the database in its role as a source. */
static void check_source(struct checker *checker, const json_t *report, const char *source)
{
    struct arena *arena = &checker->arena;
    const json_t *queues = json_object_get(report, "queues");
    const json_t *logs = json_object_get(report, "logs");
    bool has_died = is_in_state(json_object_get(report, "capture"), "dead");
    check_registrations(checker, json_object_get(report, "sources"), source);
    for (size_t i = 0; i < json_array_size(queues); i++) {
        const json_t *queue = json_array_get(queues, i);
        has_died |= is_in_state(queue, "dead");
        if (is_in_state(queue, "failed")) {
            add_problem(checker, "queue failed",
                        arena_format(arena, "queue %s has failed: %s", json_text_at(queue, "route"), error_of(queue)),
                        json_text_at(queue, "hint"));
        }
    }
    for (size_t i = 0; i < json_array_size(logs); i++) {
        const json_t *log = json_array_get(logs, i);
        if (is_true_at(log, "lost")) {
            add_problem(
                checker, "log lost",
                arena_format(arena, "log %s is no longer kept, so changes are being missed", json_text_at(log, "name")),
                arena_format(arena,
                             "restart the sets that `spillway status %s` lists, and their Capture: " RELOADS_OR_STOPS,
                             source));
        }
    }
    if (has_died) {
        add_problem(checker, "Capture dead", "Capture has died",
                    arena_format(arena,
                                 "read its last messages, then restart it, for example with `spillway capture %s`; the "
                                 "source keeps its log meanwhile",
                                 source));
    }
}

bool health_check(json_t *report, const char *database, const char *capture_schema, int64_t max_lag)
{
    const json_t *sets = json_object_get(report, "sets");
    struct checker checker = {json_array(), database, .max_lag = max_lag};
    check_source(&checker, report, source_label_arguments(database, capture_schema).text);
    for (size_t i = 0; i < json_array_size(sets); i++) {
        checker.set = json_array_get(sets, i);
        checker.earlier_problems = json_array_size(checker.problems);
        check_set(&checker);
        json_object_set_new(json_array_get(sets, i), "healthy",
                            json_boolean(json_array_size(checker.problems) == checker.earlier_problems));
    }
    bool is_healthy = json_array_size(checker.problems) == 0;
    json_object_set_new(report, "healthy", json_boolean(is_healthy));
    json_object_set_new(report, "problems", checker.problems);
    arena_free(&checker.arena);
    return is_healthy;
}
