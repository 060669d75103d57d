/* Answers /metrics and /health from the control tables, as `status` would. */
#pragma once

#include "define/table_filter.h"
#include "web/http.h"

struct monitor {
    struct http_service service;
    const struct servers *servers;
    struct text_list databases; /* labels, which `servers` resolves to URLs */
    struct text_list missing;   /* the SQLite files among them that did not exist at the start */
    const char *capture_schema;
    const char *qualifier; /* if set, only this qualifier's sets are reported, and no sources */
    bool ignores_sets;
    int64_t max_lag; /* or 0 */
};

/* A health report for each database. One that cannot be read gets an "error" and a problem that says why. */
json_t *monitor_report(const struct monitor *monitor);
/* Answers the request and returns true if its path is /metrics or /health. */
bool monitor_answer(const struct monitor *monitor, struct http_request *request);
/* Serves only those two paths, without a token, until http_stop. */
MUST_CHECK bool monitor_start(struct monitor *monitor, const char *address, struct error *err);
