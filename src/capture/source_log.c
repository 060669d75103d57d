#include "capture/source_log.h"

#include "base/clock.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "catalog/queues.h"
#include "catalog/sources.h"

bool capture_fail_suspended(const struct db *capture, struct error *err)
{
    error_set(err, ERROR_STOP, "capturing is suspended at %s", capture->label);
    return error_hint(err, "run `spillway resume %s`", source_arguments(capture).text);
}

/* The control table that holds the route's restart point. */
static const char *restart_table(const char *route)
{
    return route_is_queue(route) ? "spillway_queue" : "ibmsnap_restart";
}

/* Selects the route's row of that table. */
static const char *restart_condition(struct db *capture, const char *route, struct arena *arena)
{
    return route_is_queue(route) ? queue_condition(capture, route, arena) : "1 = 1";
}

bool restart_point_set_attended(struct db *capture, const char *route, bool attended, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    return db_run(capture, err, "UPDATE %C SET attended = %d WHERE attended <> %d AND %R", restart_table(route),
                  attended, attended, restart_condition(capture, route, &arena));
}

bool restart_point_read(struct db *capture, const char *route, struct restart_point *point, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    bool is_queue = route_is_queue(route);
    *point = (struct restart_point){0};
    bool ok = db_query(capture, &arena, &row, err,
                       "SELECT commitseq, coalesce(token, ''), coalesce(history, ''), moved_from, %R FROM %C WHERE %R",
                       is_queue ? "synchpoint, 0, NULL" : "commitseq, intentseq, complete_until", restart_table(route),
                       restart_condition(capture, route, &arena));
    if (ok && row.row_count != 1 && !is_queue) {
        error_set(err, ERROR_STOP, "ibmsnap_restart at %s does not have exactly one row", capture->label);
        ok = error_hint(err, "run `spillway capture %s --cold`", source_arguments(capture).text);
    }
    if (ok && row.row_count == 1) {
        point->position.sequence = result_sequence(&row, 0, 0);
        (void)snprintf(point->position.token, TOKEN_SIZE, "%s", result_text(&row, 0, 1));
        (void)snprintf(point->history, TOKEN_SIZE, "%s", result_text(&row, 0, 2));
        point->moved_from = result_sequence(&row, 0, 3);
        point->delivered = result_sequence(&row, 0, 4);
        point->intent = result_integer(&row, 0, 5);
        point->complete_until = text_parse_time(result_text(&row, 0, 6));
    }
    return ok;
}

bool source_log_watch(struct db *data, const char *log, const struct source_table *source_tables, size_t count,
                      struct error *err)
{
    SCOPED(plan_free) struct plan plan = {0};
    struct source_table *existing = ARENA_NEW(&plan.arena, struct source_table, count);
    size_t existing_count = 0;
    for (size_t i = 0; i < count; i++) {
        existing[existing_count] = source_tables[i];
        existing_count += !source_tables[i].table->is_dropped;
    }
    return data->driver->source->plan_watch(data, log, existing, existing_count, &plan, err) && plan_run(&plan, err);
}

bool source_log_guard_writes(struct db *data, struct error *err)
{
    return data->driver->source->guard_writes == NULL || data->driver->source->guard_writes(data, err);
}

bool source_log_relocate(struct db *data, struct position *position, struct error *err)
{
    return data->driver->source->relocate == NULL || data->driver->source->relocate(data, position, err);
}

void source_log_report_move(const struct db *data)
{
    log_notice("found our position again in the log of %s, which has a new history", data->label);
}

const char *capture_trace_sql(const struct db *capture, const char *operation, const char *description,
                              struct arena *arena)
{
    return sql_format(capture, arena, "INSERT INTO %C (operation, trace_time, description) VALUES (%S, %W, %S)",
                      "ibmsnap_trace", operation, clock_utc(), description);
}

bool capture_trace(struct db *capture, const char *operation, const char *description, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    return db_run(capture, err, "%R", capture_trace_sql(capture, operation, description, &arena));
}

/* The remaining CD rows belong to no segment, so nothing reads them, and the next pruning removes them. */
static bool store_staging_start(struct db *capture, const struct restart_point *point, const char *cause,
                                struct error *err)
{
    const struct sequence *sequence = &point->position.sequence;
    return db_run(capture, err,
                  "UPDATE %C SET synchpoint = %P, synchtime = %W, cd_gap_cause = %S WHERE global_record = 'Y';"
                  "UPDATE %C SET cd_old_synchpoint = %P, cd_old_synchtime = %W, cd_gap_cause = %S WHERE "
                  "cd_old_synchpoint IS NOT NULL;"
                  "DELETE FROM %C;"
                  "UPDATE %C SET commitseq = %P, token = %S, history = %S, moved_from = NULL;%R",
                  "ibmsnap_register", sequence, clock_utc(), cause, "ibmsnap_register", sequence, clock_utc(), cause,
                  "spillway_segment", "ibmsnap_restart", sequence, point->position.token, point->history,
                  capture->driver->locks->notify_sql);
}

/* The next publisher empties the stream. */
static bool store_queue_start(struct db *capture, const char *route, const struct restart_point *point,
                              const char *cause, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct sequence *sequence = &point->position.sequence;
    const char *row_condition = queue_condition(capture, route, &arena);
    return db_run(capture, err,
                  "%R; UPDATE %C SET commitseq = %P, token = %S, history = %S, moved_from = NULL, synchpoint = %P,"
                  " synchtime = %W, last_message = 0 * last_message WHERE %R;"
                  "UPDATE %C SET old_synchpoint = %P, gap_cause = %S WHERE %R",
                  queue_row_insert(capture, route, &arena), "spillway_queue", sequence, point->position.token,
                  point->history, sequence, clock_utc(), row_condition, "spillway_queue_table", sequence, cause,
                  row_condition);
}

static bool store_start(struct db *capture, const char *route, const struct restart_point *point, bool first,
                        const char *cause, struct error *err)
{
    bool ok = db_begin(capture, DB_WRITE, err) &&
              (route_is_queue(route) ? store_queue_start(capture, route, point, cause, err)
                                     : store_staging_start(capture, point, cause, err)) &&
              capture_trace(capture, first ? "START" : "COLD",
                            route_is_queue(route) ? route
                            : first               ? "first start"
                                                  : "cold start: staged changes were discarded",
                            err);
    return db_end(capture, ok, err);
}

void capture_warn_of_cold_start(const char *route, const struct error *reason)
{
    log_warning("Capture: %s; making a cold start, after which %s sets are refreshed", reason->message,
                route_is_queue(route) ? "the queue's" : "staged");
}

bool capture_fail_cold_start(struct db *capture, const char *route, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result global = {0};
    if (route_is_queue(route) ||
        db_query(capture, &arena, &global, err,
                 "SELECT cd_gap_cause FROM %C WHERE global_record = 'Y' AND cd_gap_cause IS NOT NULL",
                 "ibmsnap_register")) {
        error_set(err, ERROR_GAP, "%s",
                  global.row_count > 0 ? result_text(&global, 0, 0) : "Capture has made a cold start");
    }
    return false;
}

static bool relocate(struct db *data, struct db *capture, const char *route, struct restart_point *point,
                     struct arena *arena, struct error *err)
{
    struct sequence from = point->position.sequence;
    if (!source_log_relocate(data, &point->position, err)) {
        return false;
    }
    if (!sequence_before(from, point->position.sequence)) {
        return true;
    }
    point->moved_from = from;
    source_log_report_move(data);
    return db_run(capture, err, "UPDATE %C SET commitseq = %P, token = %S, moved_from = %P WHERE commitseq = %P AND %R",
                  restart_table(route), &point->position.sequence, point->position.token, &from, &from,
                  restart_condition(capture, route, arena)) &&
           capture_trace(capture, "MOVE", "the restart point was found again in another log", err);
}

bool capture_start_log(struct db *data, const char *route, const char *cold_cause, struct restart_point *point,
                       struct error *err)
{
    bool cold = cold_cause != NULL;
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(db_close_at) struct db *capture = NULL;
    bool taken = false;
    bool ok = db_open_again(data, DB_CAPTURE, &capture, err) &&
              db_lock(capture, "capture start", MINUTE, &taken, err) &&
              (taken || error_set(err, ERROR_RETRY, "another process is starting Capture's log")) &&
              (!cold || route_is_queue(route) ||
               db_run(capture, err,
                      "INSERT INTO %C (intentseq) SELECT coalesce((SELECT max(last_intentseq) FROM %C), 0)"
                      " FROM (SELECT 1) one WHERE NOT EXISTS (SELECT 1 FROM %C)",
                      "ibmsnap_restart", "spillway_segment", "ibmsnap_restart")) &&
              restart_point_read(capture, route, point, err);
    bool first = sequence_is_zero(point->position.sequence);
    if (ok && !cold && !first && !relocate(data, capture, route, point, &arena, err)) {
        ok = cold = capture_needs_cold_start(err);
        if (cold) {
            capture_warn_of_cold_start(route, err);
            cold_cause = arena_text(&arena, err->message);
        }
    }
    if (ok && (cold || first)) {
        point->moved_from = (struct sequence){0};
        (void)snprintf(point->history, TOKEN_SIZE, "%s", text_random(16).text);
        ok = data->driver->source->start_log(data, route_log_name(route, data->control_schema, &arena),
                                             sequence_epoch(point->position.sequence) + 1, &point->position, err);
        fail_point("capture.after_log_start");
        point->delivered = point->position.sequence;
        ok = ok &&
             store_start(capture, route, point, first,
                         cold ? arena_format(&arena, "Capture has made a cold start (%s)", cold_cause) : NULL, err);
    }
    return ok;
}

bool capture_check_log(struct db *data, const char *route, struct restart_point *point, struct error *err)
{
    struct position found = point->position;
    if (sequence_is_zero(found.sequence) ||
        (source_log_relocate(data, &found, err) && sequence_equal(found.sequence, point->position.sequence))) {
        return true;
    }
    return capture_start_log(data, route, NULL, point, err);
}
