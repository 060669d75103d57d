#include "define/source/queues.h"

#include "base/clock.h"
#include "base/log.h"
#include "capture/queue/queue_cursor.h"

#define CAPTURE_TIMEOUT (30 * SECOND)

bool queue_check(struct session *session, const char *route, struct error *err)
{
    struct queue_address address;
    struct queue_state state;
    struct queue *queue = NULL;
    if (!route_is_queue(route) || !session_runs_plans(session)) {
        return true;
    }
    bool ok = queue_parse_url(route, &session->arena, &address, err) &&
              servers_open_queue(&session->servers, route, address.stream != NULL ? address.stream : "spillway_probe",
                                 &queue, err) &&
              queue->driver->describe(queue, &state, err);
    queue_close(queue);
    err->kind = !ok && err->kind == ERROR_RETRY ? ERROR_STOP : err->kind;
    return ok;
}

void queue_plan_limits(struct session *session, const struct source_site *source, const char *url)
{
    struct db *capture = source->capture;
    struct queue_address address;
    struct error ignored;
    const struct queue_limits *limits = &address.limits;
    if (route_is_queue(url) && queue_parse_url(url, &session->arena, &address, &ignored) &&
        (limits->bytes != 0 || limits->age != 0 || limits->replicas != 0)) {
        plan_sql(
            &session->plan, capture,
            "%R;\nUPDATE %C SET max_bytes = nullif(%l, 0), max_age_seconds = nullif(%l, 0), replicas = nullif(%l, 0)"
            " WHERE %R",
            queue_row_insert(capture, address.label, &session->arena), "spillway_queue", limits->bytes,
            limits->age / SECOND, limits->replicas, queue_condition(capture, address.label, &session->arena));
        struct queue_row row;
        if (source->has_control_tables && queue_row_read(capture, address.label, &session->arena, &row, &ignored) &&
            row.last_message > 0 && memcmp(&row.limits, limits, sizeof *limits) != 0) {
            plan_notice(&session->plan, "stream %s exists, and keeps its limits until `nats stream edit` changes them",
                        row.stream);
        }
    }
}

bool queue_plan_unpublish(struct session *session, const struct set_site *site, const struct member *member,
                          struct error *err)
{
    struct db *capture = site->source.capture;
    struct db *data = site->source.data;
    const char *which = queue_condition(capture, site->set.route, &session->arena);
    const char *table = source_condition(capture, member->source_schema, member->source_name, &session->arena);
    int64_t others = 0;
    if (!db_number(capture, &others, err,
                   "SELECT count(*) FROM %C WHERE %R AND route = %S AND NOT (set_id = %S AND %R)", "ibmsnap_pruncntl",
                   table, site->set.route, site->set.id, member_condition(capture, member, &session->arena))) {
        return false;
    }
    if (others > 0) {
        return true;
    }
    plan_alone(&session->plan, capture,
               "DELETE FROM %C WHERE %R AND %R;\nUPDATE %C SET revision = revision + 1 WHERE %R",
               "spillway_queue_table", which, table, "spillway_queue", which);
    return data->driver->source->plan_unwatch(data, set_log_name(&site->set, &session->arena), member->source_schema,
                                              member->source_name, &session->plan, err);
}

/* A stream that the user named may be the user's own, so it is only purged. */
static bool discard_stream(struct session *session, const struct queue_row *row, struct error *err)
{
    struct queue_address address;
    struct queue_cursor cursor = {0};
    struct queue_slot last;
    bool ok = queue_parse_url(row->route, &session->arena, &address, err) &&
              queue_cursor_open(&cursor, &session->servers, row, err) && queue_cursor_describe(&cursor, err) &&
              queue_cursor_fetch_last(&cursor, &last, err);
    bool is_ours = ok && (last.fault == NULL || address.stream == NULL);
    ok = ok && (!cursor.state.exists || !is_ours ||
                (address.stream != NULL ? cursor.queue->driver->purge : cursor.queue->driver->drop)(cursor.queue, err));
    queue_close(cursor.queue);
    return ok;
}

/* A copy of the source must leave the original's stream alone. */
static void release_stream(struct session *session, const struct source_site *source, const struct queue_row *row)
{
    struct error failure;
    if (!session_runs_plans(session) ||
        (row->source_url != NULL && !text_equal(row->source_url, source->capture->label))) {
        plan_notice(&session->plan, "stream %s stays at %s; `nats stream rm` deletes it", row->stream, row->route);
    } else if (!discard_stream(session, row, &failure)) {
        log_warning("%s; stream %s stays there until you delete it with `nats stream rm`", failure.message,
                    row->stream);
    }
}

/* Capture releases a queue whose history column is NULL. */
static bool drop_queue(struct session *session, const struct source_site *source, const struct queue_row *row,
                       struct error *err)
{
    struct db *capture = source->capture;
    const char *which = queue_condition(capture, row->route, &session->arena);
    bool released = true;
    plan_alone(&session->plan, capture,
               "UPDATE %C SET history = NULL, commitseq = NULL, token = NULL, error = NULL, hint = NULL WHERE %R;\n"
               "DELETE FROM %C WHERE %R",
               "spillway_queue", which, "spillway_queue_table", which);
    if (!session_execute(session, err) ||
        (session_runs_plans(session) &&
         !db_await_release(capture, route_lock_name(row->route, &session->arena), CAPTURE_TIMEOUT, &released, err))) {
        return false;
    }
    if (!released) {
        error_set(err, ERROR_STOP, "Capture is still publishing to %s", row->route);
        return error_hint(err, "stop it, then run this again");
    }
    if (row->stream != NULL) {
        release_stream(session, source, row);
    }
    return source->data->driver->source->plan_unwatch(source->data, row->log, NULL, NULL, &session->plan, err) &&
           session_execute(session, err);
}

/* A queue that was never started has no row, but its log may watch tables. */
bool queues_drop_unread(struct session *session, const struct source_site *source, const char *leaving,
                        struct error *err)
{
    struct db *capture = source->capture;
    struct result routes = {0};
    bool ok =
        !source->has_control_tables ||
        db_query(capture, &session->arena, &routes, err,
                 "SELECT route FROM (SELECT route FROM %C WHERE %R UNION SELECT route FROM %C WHERE history IS NOT "
                 "NULL) found WHERE route NOT IN (SELECT route FROM %C WHERE NOT (%R))",
                 "ibmsnap_pruncntl", leaving, "spillway_queue", "ibmsnap_pruncntl", leaving);
    for (size_t i = 0; ok && i < routes.row_count; i++) {
        const char *route = result_text(&routes, i, 0);
        struct queue_row row;
        if (route_is_queue(route) && (ok = queue_row_read(capture, route, &session->arena, &row, err))) {
            row.route = route;
            row.log = route_log_name(route, capture->control_schema, &session->arena);
            ok = drop_queue(session, source, &row, err);
        }
    }
    return ok;
}
