/* Finds the problems in a status report, each with a hint. */
#pragma once

#include "base/format/json.h"
#include "base/memory.h"

/*
 * Adds "healthy" to the report and to each set, and "problems" to the report. A problem has a "summary" of a word or
 * two, a "message", a "hint" and, if it concerns a set, that "set" and its "qualifier". `database` is the label that
 * hints give for the reported database. A `max_lag` of 0 means no limit. Returns whether there is no problem.
 */
bool health_check(json_t *report, const char *database, const char *capture_schema, int64_t max_lag);
