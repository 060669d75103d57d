#include "admin/monitor/set_stats.h"

#include "base/task.h"
#include "catalog/queues.h"
#include "catalog/tables.h"
#include "checkpoint/freshness.h"
#include "checkpoint/watermark.h"

#define SOURCE_TIMEOUT (4 * SECOND)
/* The stall limit for a cycle that no timer started, which may be one long transaction. */
#define CYCLE_LIMIT (5 * MINUTE)

/* What was read from a source, once for all its sets. */
struct source_stats {
    const char *server;
    const char *schema;
    const char *failure; /* or NULL */
    bool is_unreachable; /* as opposed to refusing the login */
    bool is_unusable;    /* the login worked, but the source cannot serve its sets */
    struct retention retention;
    struct upstream_sets upstream_sets;
    struct capture_settings settings;
    struct result loads;
    struct result member_loads;
    struct result progress; /* within long transactions */
};

struct collector {
    struct session *session;
    struct db *control;
    bool is_target; /* the control server is also a target */
    struct source_stats **sources;
    size_t source_count;
    struct set *to_master;
    size_t to_master_count;
    struct result errors;
    struct result rejections;
};

bool set_stats_capture_state(struct db *capture, const char *route, const char **state, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool is_queue = route_is_queue(route);
    bool is_running = false;
    struct result row = {0};
    bool ok = capture->driver->locks->is_locked(capture, route_lock_name(route, &arena), &is_running, err) &&
              db_query(capture, &arena, &row, err, "SELECT (SELECT max(attended) FROM %C WHERE %R), suspended FROM %C",
                       is_queue ? "spillway_queue" : "ibmsnap_restart",
                       is_queue ? queue_condition(capture, route, &arena) : "1 = 1", "ibmsnap_capparms");
    bool is_attended = ok && row.row_count > 0 && result_integer(&row, 0, 0) != 0;
    bool is_suspended = ok && row.row_count > 0 && result_integer(&row, 0, 1) != 0;
    *state = is_attended && !is_running ? "dead" : is_suspended ? "suspended" : is_running ? "running" : "stopped";
    return ok;
}

static json_t *seconds_of(int64_t duration)
{
    return json_real((double)(duration - duration % MILLISECOND) / SECOND);
}

/* Each row starts with a qualifier and a set's name. Returns row_count if no row is this set's. */
static size_t find_row(const struct result *rows, const struct set *set)
{
    size_t row = 0;
    while (row < rows->row_count && !(text_equal(result_text(rows, row, 1), set->name) &&
                                      text_equal(result_text(rows, row, 0), set->qualifier))) {
        row++;
    }
    return row;
}

static json_t *last_error_of(const struct collector *collector, const struct set *set)
{
    const struct result *errors = &collector->errors;
    size_t row = find_row(errors, set);
    return row == errors->row_count
               ? json_null()
               : json_pack("{s:o, s:o}", "time", json_of_time(value_time(result_value(errors, row, 2))), "message",
                           json_of_name(result_text(errors, row, 3)));
}

static bool read_source(struct collector *collector, struct source_stats *source, struct error *err)
{
    struct session *session = collector->session;
    struct retention *retention = &source->retention;
    if (!session_open_server(session, collector->control, source->server, source->schema, &retention->data, err) ||
        !db_open_again(retention->data, DB_CAPTURE, &retention->capture, err)) {
        return false;
    }
    session_adopt(session, retention->capture);
    bool is_source = false;
    return db_require_primary(retention->data, false, err) &&
           catalog_has(retention->capture, CONTROL_CAPTURE, &is_source, err) &&
           (is_source ||
            error_set(err, ERROR_STOP, "Capture's control tables are missing from %s", retention->capture->location)) &&
           retention_read(retention, &session->arena, err) &&
           capture_settings_read(retention->capture, &source->settings, err) &&
           freshness_read_upstream(retention->data, &session->arena, &source->upstream_sets, err) &&
           db_query(retention->capture, &session->arena, &source->progress, err,
                    "SELECT set_id, max(progress_time) FROM %C WHERE progress_time IS NOT NULL GROUP BY set_id",
                    "ibmsnap_pruncntl") &&
           db_query(retention->capture, &session->arena, &source->loads, err,
                    "SELECT set_id, load_rows, load_percent FROM %C WHERE load_rows IS NOT NULL", "ibmsnap_pruncntl") &&
           db_query(
               retention->capture, &session->arena, &source->member_loads, err,
               "SELECT target_owner, target_table, set_id, member_rows, member_percent, member_is_refreshed FROM %C"
               " WHERE member_rows IS NOT NULL",
               "ibmsnap_pruncntl");
}

/* The user of `status` may have fewer privileges than Apply, so a denial says nothing about the set. */
static void note_failure(struct collector *collector, struct source_stats *source, const struct error *err)
{
    bool is_denied = err->cause == CAUSE_NO_PRIVILEGE || err->cause == CAUSE_BAD_STATEMENT;
    source->failure = arena_text(&collector->session->arena, err->message);
    source->is_unreachable = err->kind == ERROR_RETRY && err->cause != CAUSE_READ_ONLY;
    source->is_unusable =
        !source->is_unreachable && !is_denied && (source->retention.data != NULL || err->cause == CAUSE_NO_DATABASE);
}

static struct source_stats *find_source(struct collector *collector, const struct set *set)
{
    struct arena *arena = &collector->session->arena;
    struct error err;
    for (size_t i = 0; i < collector->source_count; i++) {
        if (text_equal(collector->sources[i]->server, set->source_server) &&
            text_equal(collector->sources[i]->schema, set->capture_schema)) {
            return collector->sources[i];
        }
    }
    struct source_stats *source = *ARENA_PUSH(arena, collector->sources, collector->source_count) =
        ARENA_NEW(arena, struct source_stats, 1);
    *source = (struct source_stats){set->source_server, .schema = set->capture_schema};
    if (!read_source(collector, source, &err)) {
        note_failure(collector, source, &err);
    }
    return source;
}

static bool has_member_with(const json_t *report, const char *key, const char *value)
{
    const json_t *members = json_object_get(report, "members");
    bool has = false;
    for (size_t i = 0; !has && i < json_array_size(members); i++) {
        has = text_equal(json_text_at(json_array_get(members, i), key), value);
    }
    return has;
}

/* Segments hold the changes of all registered tables, so the backlog is an upper bound. */
static bool add_log(struct collector *collector, const struct source_stats *source, const struct direction *direction,
                    json_t *report, struct error *err)
{
    const struct set *set = direction->set;
    struct db *capture = source->retention.capture;
    struct arena *arena = &collector->session->arena;
    const struct log_state *log = retention_find_log(&source->retention, set_log_name(set, arena));
    const char *state = NULL;
    struct result staged = {0};
    if ((set_is_captured(set) && !set_stats_capture_state(capture, set->route, &state, err)) ||
        (set_is_staged(set) &&
         !db_query(capture, arena, &staged, err,
                   "SELECT sum(last_intentseq - first_intentseq + 1), sum(bytes) FROM %C WHERE commitseq > %P",
                   "spillway_segment", &set->synchpoint))) {
        return false;
    }
    json_object_set_new(report, "capture", json_of_name(state));
    json_object_set_new(report, "suspended", json_boolean(source->settings.suspended != 0));
    if (staged.row_count > 0) {
        json_object_set_new(report, "backlog_changes", json_integer(result_integer(&staged, 0, 0)));
        json_object_set_new(report, "backlog_bytes", json_integer(result_integer(&staged, 0, 1)));
    }
    if (log != NULL) {
        json_object_set_new(report, "retained_log_bytes", json_integer(log->retained_bytes));
    }
    return true;
}

/* A set is at least as stale as its source, which may have fallen behind since the set's last heartbeat. */
static void add_upstream(const struct source_stats *source, const struct direction *direction, json_t *report)
{
    const struct set *set = direction->set;
    const struct upstream upstream =
        freshness_upstream_of_set(&source->upstream_sets, set->id, set->is_attended, direction->members,
                                  direction->member_count, &source->retention.registrations);
    if (!upstream.exists) {
        return;
    }
    json_object_set_new(report, "upstream_lag_seconds", seconds_of(upstream.lag));
    json_object_set_new(report, "upstream_problem",
                        json_of_name(upstream.problem[0] != '\0' ? upstream.problem : NULL));
    json_object_set_new(report, "upstream_stalled", json_boolean(upstream.is_stall));
    const json_t *lag = json_object_get(report, "lag_seconds");
    if (!json_is_null(lag) && json_number_value(lag) * SECOND < (double)upstream.lag) {
        json_object_set_new(report, "lag_seconds", seconds_of(upstream.lag));
    }
}

/* A running Apply checks this itself. The watermark is at the target, so this needs a set that is controlled there. */
static bool check_not_rewound(const struct collector *collector, const struct source_stats *source,
                              const struct set *set, struct error *err)
{
    const struct retention *retention = &source->retention;
    struct watermark_scope scope = {set, .source = retention->data, retention->capture, collector->control};
    return set->is_attended || set->is_to_master || !collector->is_target ||
           (catalog_read_identity(retention->data, &collector->session->arena, &scope.source_id, err) &&
            watermark_check(&scope, err));
}

static void add_source(struct collector *collector, const struct direction *direction, bool queries_source,
                       json_t *report)
{
    static const char *const keys[] = {"capture",   "backlog_changes",      "backlog_bytes",    "retained_log_bytes",
                                       "log_lost",  "source_error",         "source_answers",   "source_usable",
                                       "suspended", "upstream_lag_seconds", "upstream_problem", "upstream_stalled"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_object_set_new(report, keys[i], json_null());
    }
    if (!queries_source) {
        return;
    }
    bool is_logged = false;
    for (size_t i = 0; i < direction->member_count; i++) {
        is_logged |= member_is_logged(&direction->members[i]);
    }
    int64_t limit = task_limit_waits(SOURCE_TIMEOUT);
    struct source_stats *source = find_source(collector, direction->set);
    struct error err;
    bool is_lost = false;
    if (source->failure == NULL &&
        !(check_not_rewound(collector, source, direction->set, &err) &&
          (!is_logged || add_log(collector, source, direction, report, &err)) &&
          retention_check(&source->retention, &collector->session->servers, direction, &is_lost, &err))) {
        note_failure(collector, source, &err);
    }
    json_object_set_new(report, "log_lost", source->failure == NULL ? json_boolean(is_lost) : json_null());
    task_end_limit(limit);
    add_upstream(source, direction, report);
    for (size_t i = 0; i < source->progress.row_count; i++) {
        if (text_equal(result_text(&source->progress, i, 0), direction->set->id) &&
            clock_utc() < value_time(result_value(&source->progress, i, 1)) + STALL_LIMIT) {
            json_object_set_new(report, "stalled_seconds", json_null());
        }
    }
    json_object_set_new(report, "source_answers", json_boolean(!source->is_unreachable));
    json_object_set_new(report, "source_usable", json_boolean(!source->is_unusable));
    json_object_set_new(report, "source_error", json_of_name(source->failure));
}

static json_t *load_of(const struct source_stats *source, const struct set *set)
{
    const struct result *loads = &source->loads;
    for (size_t i = 0; source->failure == NULL && i < loads->row_count; i++) {
        if (text_equal(result_text(loads, i, 0), set->id)) {
            return json_pack("{s:I, s:I}", "rows", (json_int_t)result_integer(loads, i, 1), "percent",
                             (json_int_t)result_integer(loads, i, 2));
        }
    }
    return json_null();
}

static json_t *member_load_of(const struct source_stats *source, const struct set *set, const struct member *member)
{
    const struct result *loads = &source->member_loads;
    for (size_t i = 0; source->failure == NULL && i < loads->row_count; i++) {
        if (member_has_target(member, result_text(loads, i, 0), result_text(loads, i, 1)) &&
            text_equal(result_text(loads, i, 2), set->id)) {
            return json_pack("{s:I, s:o, s:b}", "rows", (json_int_t)result_integer(loads, i, 3), "percent",
                             value_has_data(result_value(loads, i, 4)) ? json_integer(result_integer(loads, i, 4))
                                                                       : json_null(),
                             "refresh", result_integer(loads, i, 5) != 0);
        }
    }
    return json_null();
}

static void add_loads(struct collector *collector, const struct direction *direction, bool is_loading, json_t *report)
{
    const struct source_stats *source = is_loading ? find_source(collector, direction->set) : NULL;
    json_object_set_new(report, "load", source != NULL ? load_of(source, direction->set) : json_null());
    for (size_t i = 0; i < direction->member_count; i++) {
        const struct member *member = &direction->members[i];
        json_object_set_new(json_array_get(json_object_get(report, "members"), i), "load",
                            source != NULL && member->state == MEMBER_LOADING
                                ? member_load_of(source, direction->set, member)
                                : json_null());
    }
}

/* For how long a running set has made no progress; or 0 while the timing of `schedule` allows for that. */
static int64_t stall_of(const struct set *set, const struct set *schedule)
{
    int64_t progress = set->heartbeat != 0 ? set->heartbeat + set->heartbeat_delay : 0;
    progress = set->lastsuccess > progress ? set->lastsuccess : progress;
    bool runs_regularly = schedule->is_attended && (set_is_continuous(schedule) || schedule->timing.interval > 0);
    progress = (!runs_regularly || progress == 0) && set->lastrun > progress ? set->lastrun : progress;
    int64_t idle = clock_utc() - progress;
    bool is_stalled = runs_regularly ? idle > schedule->timing.interval + STALL_LIMIT
                                     : set->status == STATUS_RUNNING && idle > CYCLE_LIMIT;
    return progress != 0 && is_stalled ? idle : 0;
}

/* The to-master direction runs whenever its set does, so `schedule` is the set in both directions. */
static void add_heartbeat(const struct direction *direction, const struct set *schedule, bool is_running,
                          json_t *report)
{
    const struct set *set = direction->set;
    int64_t interval = is_running && set_is_continuous(schedule) ? SET_HEARTBEAT_INTERVAL : 0;
    int64_t stall = is_running && direction->member_count > 0 ? stall_of(set, schedule) : 0;
    json_object_set_new(report, "capture_schema", json_of_name(set->capture_schema));
    json_object_set_new(report, "heartbeat", json_of_time(set->heartbeat));
    json_object_set_new(report, "lag_seconds",
                        set->heartbeat != 0
                            ? seconds_of(freshness_heartbeat_lag(set->heartbeat, set->heartbeat_delay, interval))
                            : json_null());
    json_object_set_new(report, "stalled_seconds", stall > 0 ? seconds_of(stall) : json_null());
    json_object_set_new(report, "applied", json_integer(set->applied));
}

static bool add_to_master(struct collector *collector, const struct set *set, bool is_running, bool queries_source,
                          json_t *set_report, struct error *err)
{
    struct direction direction = {.set = collector->to_master};
    while (direction.set < collector->to_master + collector->to_master_count &&
           !text_equal(direction.set->id, set->id)) {
        direction.set++;
    }
    json_object_set_new(set_report, "way_back", json_null());
    if (direction.set == collector->to_master + collector->to_master_count) {
        return true;
    }
    if (!members_read(collector->control, direction.set, &collector->session->arena, &direction.members,
                      &direction.member_count, err)) {
        return false;
    }
    size_t row = find_row(&collector->rejections, set);
    json_t *report = json_pack(
        "{s:o, s:I}", "synchtime", json_of_time(direction.set->synchtime), "rejected",
        (json_int_t)(row < collector->rejections.row_count ? result_integer(&collector->rejections, row, 2) : 0));
    add_heartbeat(&direction, set, is_running, report);
    add_source(collector, &direction, queries_source, report);
    json_object_set_new(set_report, "way_back", report);
    return true;
}

/* The causes are stored at the target, so they are known only where that is the control server. */
static bool add_load_causes(struct collector *collector, const struct direction *direction, json_t *report,
                            struct error *err)
{
    struct result rows = {0};
    if (collector->is_target && has_member_with(report, "state", "loading") &&
        !db_query(collector->control, &collector->session->arena, &rows, err,
                  "SELECT target_owner, target_table, load_cause FROM %C WHERE set_id = %S AND load_cause IS NOT NULL "
                  "AND cut IS NULL"
                  " ORDER BY 1, 2",
                  "spillway_member", direction->set->id)) {
        return false;
    }
    for (size_t i = 0, row = 0; i < direction->member_count; i++) {
        bool is_found = member_find_row(&rows, &direction->members[i], &row);
        json_object_set_new(json_array_get(json_object_get(report, "members"), i), "load_cause",
                            json_of_name(is_found ? result_text(&rows, row, 2) : NULL));
    }
    return true;
}

static bool read_trail(struct collector *collector, struct error *err)
{
    struct db *control = collector->control;
    struct arena *arena = &collector->session->arena;
    return db_query(control, arena, &collector->errors, err,
                    "SELECT apply_qual, set_name, endtime, apperrm FROM (SELECT apply_qual, set_name, endtime, apperrm,"
                    " row_number() OVER (PARTITION BY apply_qual, set_name ORDER BY endtime DESC) AS place"
                    " FROM %C WHERE status = %d) failures WHERE place = 1",
                    "ibmsnap_applytrail", STATUS_FAILED) &&
           (collector->to_master_count == 0 ||
            db_query(control, arena, &collector->rejections, err,
                     "SELECT apply_qual, set_name, sum(set_rejected_trxs) FROM %C WHERE set_rejected_trxs > 0"
                     " GROUP BY apply_qual, set_name",
                     "ibmsnap_applytrail"));
}

bool set_stats_add(struct session *session, struct db *control, const struct direction *sets, size_t count,
                   bool queries_sources, json_t *list, struct error *err)
{
    struct collector collector = {session, .control = control};
    if (!catalog_has(control, CONTROL_TARGET, &collector.is_target, err) ||
        !sets_read_to_master(control, NULL, NULL, &session->arena, &collector.to_master, &collector.to_master_count,
                             err) ||
        !read_trail(&collector, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const struct set *set = sets[i].set;
        json_t *report = json_array_get(list, i);
        bool is_running = text_equal(json_text_at(report, "state"), "running");
        bool queries_source = queries_sources && set->fault.message == NULL && sets[i].member_count > 0;
        bool is_loading = queries_source && is_running && has_member_with(report, "state", "loading");
        add_heartbeat(&sets[i], set, is_running, report);
        add_source(&collector, &sets[i], queries_source, report);
        json_object_set_new(report, "attended", json_boolean(set->is_attended));
        add_loads(&collector, &sets[i], is_loading, report);
        json_object_set_new(report, "last_error", last_error_of(&collector, set));
        if (is_running && !set_is_captured(set) && json_is_true(json_object_get(report, "suspended"))) {
            json_object_set_new(report, "state", json_string("suspended"));
        }
        if (!add_load_causes(&collector, &sets[i], report, err) ||
            !add_to_master(&collector, set, is_running, queries_source, report, err)) {
            return false;
        }
    }
    return task_check(err);
}
