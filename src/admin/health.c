#include "admin/health.h"

#include "base/clock.h"
#include "base/text.h"

struct judgement {
    json_t *problems;
    const json_t *set; /* that is being judged; or NULL */
    struct arena arena;
};

static void complain(struct judgement *judgement, const char *message, const char *hint)
{
    json_array_append_new(judgement->problems,
                          json_pack("{s:s?, s:s?, s:s, s:s?}", "set", json_text_at(judgement->set, "name"), "qualifier",
                                    json_text_at(judgement->set, "qualifier"), "message", message, "hint", hint));
}

static bool is_in_state(const json_t *item, const char *state)
{
    return text_equal(json_text_at(item, "state"), state);
}

/* `direction` is the set itself, or its way back. */
static void judge_direction(struct judgement *judgement, const json_t *direction, const char *name, int64_t max_lag)
{
    struct arena *arena = &judgement->arena;
    const json_t *lag = json_object_get(direction, "lag_seconds");
    const char *capture = json_text_at(direction, "capture");
    int64_t behind = (int64_t)(json_number_value(lag) * SECOND);
    if (json_is_false(json_object_get(direction, "source_answers")) && is_in_state(judgement->set, "running")) {
        complain(judgement,
                 arena_format(arena, "the source of %s cannot be reached: %s", name,
                              json_text_at(direction, "source_error")),
                 "look at that server, and at the way to it; the set goes on by itself once it answers");
    }
    if (json_is_true(json_object_get(direction, "log_lost"))) {
        complain(judgement,
                 arena_format(arena, "the source of %s no longer keeps its log, so changes are being missed", name),
                 "run the set again, with its Capture if it has one: it reloads its tables, or stops and says what it "
                 "needs");
    }
    if (text_equal(capture, "dead")) {
        complain(judgement, arena_format(arena, "the Capture of %s has died", name),
                 "look at its last messages, and start `spillway capture` again");
    }
    if (max_lag > 0 && (json_is_null(lag) || behind > max_lag)) {
        complain(judgement,
                 json_is_null(lag) ? arena_format(arena, "%s has never caught up", name)
                                   : arena_format(arena, "%s is %s behind", name, text_of_duration(behind).text),
                 !is_in_state(judgement->set, "running") ? "run its Apply"
                 : capture != NULL && !text_equal(capture, "running")
                     ? "run its Capture"
                     : "look for a load, a backlog or a lock at the target");
    }
}

static void judge_set(struct judgement *judgement, int64_t max_lag)
{
    const json_t *set = judgement->set;
    const json_t *way_back = json_object_get(set, "way_back");
    struct arena *arena = &judgement->arena;
    const char *name = arena_format(arena, "set %s", json_text_at(set, "name"));
    const char *error = json_text_at(set, "error");
    if (is_in_state(set, "inactive")) {
        return;
    }
    if (is_in_state(set, "failed")) {
        complain(judgement,
                 arena_format(arena, "%s has failed: %s", name, error != NULL ? error : "no reason is recorded"),
                 json_text_at(set, "hint"));
    } else if (is_in_state(set, "dead")) {
        complain(judgement, arena_format(arena, "the Apply of %s has died", name),
                 "nothing is lost: run the same `spillway apply` or `spillway sync` again");
    }
    judge_direction(judgement, set, name, max_lag);
    if (json_is_object(way_back)) {
        judge_direction(judgement, way_back, arena_format(arena, "the way back of %s", name), max_lag);
    }
}

static void judge_source(struct judgement *judgement, const json_t *report)
{
    struct arena *arena = &judgement->arena;
    const json_t *sources = json_object_get(report, "sources");
    const json_t *queues = json_object_get(report, "queues");
    bool has_died = is_in_state(json_object_get(report, "capture"), "dead");
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const json_t *source = json_array_get(sources, i);
        const char *error = json_text_at(source, "error");
        if (is_in_state(source, "stopped")) {
            complain(judgement,
                     arena_format(arena, "table %s is no longer captured: %s", json_text_at(source, "table"),
                                  error != NULL ? error : "no reason is recorded"),
                     "register it again with `spillway source add`, or drop its registration");
        }
    }
    for (size_t i = 0; i < json_array_size(queues); i++) {
        const json_t *queue = json_array_get(queues, i);
        has_died |= is_in_state(queue, "dead");
        if (is_in_state(queue, "failed")) {
            complain(judgement,
                     arena_format(arena, "queue %s has failed: %s", json_text_at(queue, "route"),
                                  json_text_at(queue, "error")),
                     json_text_at(queue, "hint"));
        }
    }
    if (has_died) {
        complain(judgement, "Capture has died",
                 "look at its last messages, and start it again; the source keeps its log meanwhile");
    }
}

bool health_judge(json_t *report, int64_t max_lag)
{
    const json_t *sets = json_object_get(report, "sets");
    struct judgement judgement = {.problems = json_array()};
    judge_source(&judgement, report);
    for (size_t i = 0; i < json_array_size(sets); i++) {
        judgement.set = json_array_get(sets, i);
        judge_set(&judgement, max_lag);
    }
    bool is_healthy = json_array_size(judgement.problems) == 0;
    json_object_set_new(report, "healthy", json_boolean(is_healthy));
    json_object_set_new(report, "problems", judgement.problems);
    arena_free(&judgement.arena);
    return is_healthy;
}
