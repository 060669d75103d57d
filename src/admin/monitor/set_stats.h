/* Gathers each set's lag, last error and backlog for the status report. */
#pragma once

#include "admin/monitor/retention.h"
#include "base/format/json.h"
#include "define/session.h"

/* Adds the figures to each set's report in the list. An unreachable source is reported, and is not a failure. */
MUST_CHECK bool set_stats_add(struct session *session, struct db *control, const struct direction *sets, size_t count,
                              bool queries_sources, json_t *list, struct error *err);
/* The state of the route's Capture: running, suspended, stopped or dead. */
MUST_CHECK bool set_stats_capture_state(struct db *capture, const char *route, const char **state, struct error *err);
