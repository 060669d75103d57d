#include "web/monitor.h"

#include "admin/monitor/health.h"
#include "admin/monitor/metrics.h"
#include "admin/monitor/status.h"
#include "base/log.h"
#include "base/task.h"

/* A database that hangs must show as a problem, and must not block the response. */
#define TIMEOUT (8 * SECOND)

static void filter_report(const struct monitor *monitor, json_t *report)
{
    json_t *sets = json_object_get(report, "sets");
    for (size_t i = json_array_size(sets); i-- > 0;) {
        if (monitor->ignores_sets ||
            (monitor->qualifier != NULL &&
             !text_equal(json_text_at(json_array_get(sets, i), "qualifier"), monitor->qualifier))) {
            json_array_remove(sets, i);
        }
    }
    if (monitor->qualifier != NULL) {
        json_object_update_new(report, json_pack("{s:[], s:[], s:[], s:n}", "sources", "logs", "queues", "capture"));
    }
}

static bool is_to_be_created(const struct monitor *monitor, const char *database)
{
    struct error ignored;
    SCOPED(db_close_at) struct db *db = NULL;
    return text_list_has(&monitor->missing, database) &&
           db_open(database, DEFAULT_CONTROL_SCHEMA, DB_DATA, DB_DEFERRED, &db, &ignored) && db->creation != NULL;
}

static json_t *report_database(const struct monitor *monitor, const char *database)
{
    struct session session;
    struct error err = {0};
    json_t *report = NULL;
    int64_t limit = task_limit_waits(TIMEOUT);
    session_init_like(&session, monitor->servers, monitor->capture_schema);
    bool ok =
        session_finish(&session,
                       status_report(&session, database,
                                     monitor->ignores_sets ? STATUS_OF_DEFINITIONS : STATUS_OF_HEALTH, &report, &err),
                       &err);
    task_end_limit(limit);
    bool is_missing_file = !ok && is_to_be_created(monitor, database);
    if (!ok) {
        json_array_clear(json_object_get(report, "sets"));
    }
    filter_report(monitor, report);
    (void)health_check(report, database, monitor->capture_schema, monitor->max_lag);
    json_object_set_new(report, "database", json_of_name(database));
    json_object_set_new(report, "exists", json_boolean(!is_missing_file));
    json_object_set_new(report, "error", json_of_name(ok || is_missing_file ? NULL : err.message));
    if (!ok && !is_missing_file) {
        json_object_set_new(report, "healthy", json_false());
        json_array_append_new(json_object_get(report, "problems"),
                              json_pack("{s:n, s:n, s:s, s:o, s:o}", "set", "qualifier", "summary", "unreadable",
                                        "message", json_of_name(err.message), "hint", json_of_name(err.hint)));
    }
    return report;
}

json_t *monitor_report(const struct monitor *monitor)
{
    json_t *reports = json_array();
    for (size_t i = 0; i < monitor->databases.count; i++) {
        json_array_append_new(reports, report_database(monitor, monitor->databases.items[i]));
    }
    return reports;
}

/* /health may be served without a token, and an error can quote a row. So it gives only the number of problems. */
static void answer_health(const json_t *reports, struct http_request *request)
{
    json_int_t count = 0;
    for (size_t i = 0; i < json_array_size(reports); i++) {
        count += (json_int_t)json_array_size(json_object_get(json_array_get(reports, i), "problems"));
    }
    http_answer(request, count == 0 ? HTTP_OK : HTTP_UNAVAILABLE,
                json_pack("{s:b, s:I}", "healthy", count == 0, "problems", count));
}

static bool is_for_monitor(const struct http_request *request)
{
    return !request->is_post && (text_equal(request->path, "/health") || text_equal(request->path, "/metrics"));
}

bool monitor_answer(const struct monitor *monitor, struct http_request *request)
{
    if (!is_for_monitor(request)) {
        return false;
    }
    json_auto_t *reports = monitor_report(monitor);
    if (text_equal(request->path, "/health")) {
        answer_health(reports, request);
    } else {
        request->status = HTTP_OK;
        request->type = "text/plain; version=0.0.4; charset=utf-8";
        metrics_write(reports, &request->answer);
    }
    return true;
}

static void screen(struct http_service *service, struct http_request *request)
{
    (void)service;
    if (!is_for_monitor(request)) {
        http_refuse(request, HTTP_NOT_FOUND, "there is no such page", "get /metrics or /health");
    }
}

static void serve(struct http_service *service, struct http_request *request)
{
    (void)monitor_answer((struct monitor *)service, request);
}

bool monitor_start(struct monitor *monitor, const char *address, struct error *err)
{
    monitor->service = (struct http_service){screen, .serve = serve};
    if (!http_start(&monitor->service, address, err)) {
        return false;
    }
    log_info("serving http://%s/metrics and /health", monitor->service.address);
    return true;
}
