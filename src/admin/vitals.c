#include "admin/vitals.h"

#include "base/task.h"
#include "catalog/queues.h"
#include "catalog/tables.h"

/* Apply looks at the clock, and reports, once a second. */
#define PULSE_SLACK (2 * SECOND)
#define SOURCE_PATIENCE (4 * SECOND)

/* A source as it was reached for the first of its sets. */
struct visit {
    const char *server;
    const char *schema;
    const char *failure; /* or NULL */
    bool is_away;        /* as against refusing us, say, for want of a password */
    struct db *capture;
    struct log_state *logs;
    size_t log_count;
    struct result readers; /* the sets that have a place in a log */
    struct result loads;
};

struct survey {
    struct admin *admin;
    struct db *control;
    struct visit **visits;
    size_t visit_count;
    struct set *ways_back;
    size_t way_back_count;
    struct result errors;
    struct result rejections;
};

bool vitals_of_capture(struct db *capture, const char *route, const char **state, struct error *err)
{
    struct arena arena = {0};
    bool is_queue = route_is_queue(route);
    bool is_running = false;
    struct result row = {0};
    bool ok = capture->driver->is_locked(capture, route_lock_name(route, &arena), &is_running, err) &&
              db_query(capture, &arena, &row, err, "SELECT (SELECT max(attended) FROM %C WHERE %R), suspended FROM %C",
                       is_queue ? "spillway_queue" : "ibmsnap_restart",
                       is_queue ? queue_condition(capture, route, &arena) : "1 = 1", "ibmsnap_capparms");
    bool is_attended = ok && row.row_count > 0 && result_integer(&row, 0, 0) != 0;
    bool is_suspended = ok && row.row_count > 0 && result_integer(&row, 0, 1) != 0;
    *state = is_attended && !is_running ? "dead" : is_suspended ? "suspended" : is_running ? "running" : "stopped";
    arena_free(&arena);
    return ok;
}

/* Between two pulses nothing is known to be missing, so the time since the last counts only once the next is late. */
static json_t *lag_of(const struct set *set, bool is_pulsing)
{
    int64_t lag = clock_utc() - set->heartbeat - (is_pulsing ? PULSE_INTERVAL + PULSE_SLACK : 0);
    lag = lag > set->heartbeat_delay ? lag : set->heartbeat_delay;
    return set->heartbeat == 0 ? json_null() : json_real((double)(lag - lag % MILLISECOND) / SECOND);
}

/* The rows start with a qualifier and a set's name. Returns their count if none is this set's. */
static size_t find_row(const struct result *rows, const struct set *set)
{
    size_t row = 0;
    while (row < rows->row_count && !(text_equal(result_text(rows, row, 1), set->name) &&
                                      text_equal(result_text(rows, row, 0), set->qualifier))) {
        row++;
    }
    return row;
}

static json_t *last_error_of(const struct survey *survey, const struct set *set)
{
    const struct result *errors = &survey->errors;
    size_t row = find_row(errors, set);
    return row == errors->row_count
               ? json_null()
               : json_pack("{s:o, s:o}", "time", json_of_time(value_time(result_value(errors, row, 2))), "message",
                           json_of_name(result_text(errors, row, 3)));
}

static bool reach(struct survey *survey, struct visit *visit, struct error *err)
{
    struct admin *admin = survey->admin;
    struct db *data = NULL;
    if (!admin_open_server(admin, survey->control, visit->server, visit->schema, &data, err) ||
        !db_open_again(data, DB_CAPTURE, &visit->capture, err)) {
        return false;
    }
    admin_adopt(admin, visit->capture);
    /* A log is started before a member gets a place in it, so the places are read first. */
    return db_query(visit->capture, &admin->arena, &visit->readers, err,
                    "SELECT DISTINCT set_id FROM %C WHERE route <> 'polled' AND synchpoint >= %P", "ibmsnap_pruncntl",
                    &first_real_sequence) &&
           data->driver->source->list_logs(data, &admin->arena, &visit->logs, &visit->log_count, err) &&
           db_query(visit->capture, &admin->arena, &visit->loads, err,
                    "SELECT set_id, load_rows, load_percent FROM %C WHERE load_rows IS NOT NULL", "ibmsnap_pruncntl");
}

static void note_failure(struct survey *survey, struct visit *visit, const struct error *err)
{
    visit->failure = arena_text(&survey->admin->arena, err->message);
    visit->is_away = err->kind == ERROR_RETRY;
}

static struct visit *visit_source(struct survey *survey, const struct set *set)
{
    struct arena *arena = &survey->admin->arena;
    struct error err;
    for (size_t i = 0; i < survey->visit_count; i++) {
        if (text_equal(survey->visits[i]->server, set->source_server) &&
            text_equal(survey->visits[i]->schema, set->capture_schema)) {
            return survey->visits[i];
        }
    }
    struct visit *visit = *ARENA_PUSH(arena, survey->visits, survey->visit_count) = ARENA_NEW(arena, struct visit, 1);
    *visit = (struct visit){set->source_server, .schema = set->capture_schema};
    if (!reach(survey, visit, &err)) {
        note_failure(survey, visit, &err);
    }
    return visit;
}

static bool has_members_that(const json_t *report, const char *key, const char *value)
{
    const json_t *members = json_object_get(report, "members");
    bool has = false;
    for (size_t i = 0; !has && i < json_array_size(members); i++) {
        has = text_equal(json_text_at(json_array_get(members, i), key), value);
    }
    return has;
}

static void add_log(const struct visit *visit, const struct set *set, struct arena *arena, json_t *report)
{
    const char *name = set_log_name(set, arena);
    bool is_needed = false;
    bool is_kept = false;
    for (size_t i = 0; i < visit->readers.row_count; i++) {
        is_needed |= text_equal(result_text(&visit->readers, i, 0), set->id);
    }
    for (const struct log_state *log = visit->logs; log < visit->logs + visit->log_count; log++) {
        if (text_equal(log->name, name)) {
            json_object_set_new(report, "retained_log_bytes", json_integer(log->retained_bytes));
            is_kept = !log->is_lost;
        }
    }
    json_object_set_new(report, "log_lost", json_boolean(is_needed && !is_kept));
}

/* Segments hold the changes of all registered tables, so the backlog is an upper bound. */
static bool ask_source(struct survey *survey, const struct visit *visit, const struct set *set, json_t *report,
                       struct error *err)
{
    struct arena *arena = &survey->admin->arena;
    const char *state = NULL;
    struct result staged = {0};
    if ((set_is_captured(set) && !vitals_of_capture(visit->capture, set->route, &state, err)) ||
        (set_is_staged(set) &&
         !db_query(visit->capture, arena, &staged, err,
                   "SELECT sum(last_intentseq - first_intentseq + 1), sum(bytes) FROM %C WHERE commitseq > %P",
                   "spillway_segment", &set->synchpoint))) {
        return false;
    }
    json_object_set_new(report, "capture", json_of_name(state));
    if (staged.row_count > 0) {
        json_object_set_new(report, "backlog_changes", json_integer(result_integer(&staged, 0, 0)));
        json_object_set_new(report, "backlog_bytes", json_integer(result_integer(&staged, 0, 1)));
    }
    add_log(visit, set, arena, report);
    return true;
}

static void add_source(struct survey *survey, const struct set *set, bool asks, json_t *report)
{
    static const char *const keys[] = {"capture",  "backlog_changes", "backlog_bytes", "retained_log_bytes",
                                       "log_lost", "source_error",    "source_answers"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_object_set_new(report, keys[i], json_null());
    }
    int64_t limit = task_limit_waits(SOURCE_PATIENCE);
    struct visit *visit = asks ? visit_source(survey, set) : NULL;
    struct error err;
    if (visit != NULL && visit->failure == NULL && !ask_source(survey, visit, set, report, &err)) {
        note_failure(survey, visit, &err);
    }
    task_end_limit(limit);
    if (visit != NULL) {
        json_object_set_new(report, "source_answers", json_boolean(!visit->is_away));
        json_object_set_new(report, "source_error", json_of_name(visit->failure));
    }
}

static json_t *load_of(const struct visit *visit, const struct set *set)
{
    const struct result *loads = &visit->loads;
    for (size_t i = 0; visit->failure == NULL && i < loads->row_count; i++) {
        if (text_equal(result_text(loads, i, 0), set->id)) {
            return json_pack("{s:I, s:I}", "rows", (json_int_t)result_integer(loads, i, 1), "percent",
                             (json_int_t)result_integer(loads, i, 2));
        }
    }
    return json_null();
}

static void add_pulse(const struct set *set, bool is_pulsing, json_t *report)
{
    json_object_set_new(report, "heartbeat", json_of_time(set->heartbeat));
    json_object_set_new(report, "lag_seconds", lag_of(set, is_pulsing));
    json_object_set_new(report, "applied", json_integer(set->applied));
}

static json_t *way_back_of(struct survey *survey, const struct set *set, bool is_pulsing, bool asks)
{
    const struct set *back = survey->ways_back;
    while (back < survey->ways_back + survey->way_back_count && !text_equal(back->id, set->id)) {
        back++;
    }
    if (back == survey->ways_back + survey->way_back_count) {
        return json_null();
    }
    size_t row = find_row(&survey->rejections, set);
    json_t *report =
        json_pack("{s:o, s:I}", "synchtime", json_of_time(back->synchtime), "rejected",
                  (json_int_t)(row < survey->rejections.row_count ? result_integer(&survey->rejections, row, 2) : 0));
    add_pulse(back, is_pulsing, report);
    add_source(survey, back, asks, report);
    return report;
}

static bool read_trail(struct survey *survey, struct error *err)
{
    struct db *control = survey->control;
    struct arena *arena = &survey->admin->arena;
    return db_query(control, arena, &survey->errors, err,
                    "SELECT apply_qual, set_name, endtime, apperrm FROM (SELECT apply_qual, set_name, endtime, apperrm,"
                    " row_number() OVER (PARTITION BY apply_qual, set_name ORDER BY endtime DESC) AS place"
                    " FROM %C WHERE status = %d) failures WHERE place = 1",
                    "ibmsnap_applytrail", STATUS_FAILED) &&
           (survey->way_back_count == 0 ||
            db_query(control, arena, &survey->rejections, err,
                     "SELECT apply_qual, set_name, sum(set_rejected_trxs) FROM %C WHERE set_rejected_trxs > 0"
                     " GROUP BY apply_qual, set_name",
                     "ibmsnap_applytrail"));
}

bool vitals_add(struct admin *admin, struct db *control, const struct set *sets, size_t count, bool asks_sources,
                json_t *list, struct error *err)
{
    struct survey survey = {admin, .control = control};
    if (!sets_read_ways_back(control, NULL, NULL, &admin->arena, &survey.ways_back, &survey.way_back_count, err) ||
        !read_trail(&survey, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const struct set *set = &sets[i];
        json_t *report = json_array_get(list, i);
        bool is_running = text_equal(json_text_at(report, "state"), "running");
        bool is_pulsing = is_running && set_is_continuous(set);
        bool asks = asks_sources && set->fault.message == NULL && has_members_that(report, "feed", "log");
        bool is_loading = asks && is_running && has_members_that(report, "state", "loading");
        add_pulse(set, is_pulsing, report);
        add_source(&survey, set, asks, report);
        json_object_set_new(report, "load", is_loading ? load_of(visit_source(&survey, set), set) : json_null());
        json_object_set_new(report, "last_error", last_error_of(&survey, set));
        json_object_set_new(report, "way_back", way_back_of(&survey, set, is_pulsing, asks));
    }
    return task_check(err);
}
