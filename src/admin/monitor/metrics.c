#include "admin/monitor/metrics.h"

#include "base/error.h"
#include "base/text.h"

enum scope {
    OF_DATABASE,
    OF_SET,
    OF_DIRECTION, /* each set, and the to-master direction of a two-way set */
    OF_CAPTURE,
    OF_LOG
};

struct metric {
    const char *name;
    enum scope scope;
    const char *key;
    const char *const *states; /* if set, each gets a sample, which is 1 for the current state */
    const char *help;
};

static const char *const set_states[] = {"running", "suspended", "stopped", "inactive", "failed", "dead", NULL};
static const char *const capture_states[] = {"running", "stopped", "suspended", "dead", NULL};

static const struct metric metrics[] = {
    {"spillway_healthy", OF_DATABASE, "healthy", NULL, "Whether `spillway status` finds no problem"},
    {"spillway_set_healthy", OF_SET, "healthy", NULL, "Whether a set has no problem"},
    {"spillway_set_state", OF_SET, "state", set_states, "The state of a set"},
    {"spillway_set_lag_seconds", OF_DIRECTION, "lag_seconds", NULL,
     "How far a set is behind the original source, by heartbeat"},
    {"spillway_set_upstream_lag_seconds", OF_DIRECTION, "upstream_lag_seconds", NULL,
     "How far behind a set's source is, if other sets write to it"},
    {"spillway_set_log_lost", OF_DIRECTION, "log_lost", NULL, "Whether changes that a set needs are no longer kept"},
    {"spillway_set_applied_changes_total", OF_DIRECTION, "applied", NULL, "Changes that a set has applied"},
    {"spillway_set_backlog_changes", OF_DIRECTION, "backlog_changes", NULL,
     "Staged changes that a set has yet to read"},
    {"spillway_set_backlog_bytes", OF_DIRECTION, "backlog_bytes", NULL, "The size of a set's staged backlog"},
    {"spillway_set_retained_log_bytes", OF_DIRECTION, "retained_log_bytes", NULL,
     "Log that the source keeps for a set, or for its Capture"},
    {"spillway_set_capture_state", OF_DIRECTION, "capture", capture_states,
     "The state of the Capture that serves a set"},
    {"spillway_set_rejected_transactions", OF_DIRECTION, "rejected", NULL,
     "A replica's transactions that were rejected in the last week"},
    {"spillway_capture_state", OF_CAPTURE, "state", capture_states,
     "The state of the Capture that stages a source's changes"},
    {"spillway_capture_staged_bytes", OF_CAPTURE, "staged_bytes", NULL, "The size of the staged changes"},
    {"spillway_log_retained_bytes", OF_LOG, "retained_bytes", NULL, "Log that a source keeps for one slot or bookmark"},
    {"spillway_log_active", OF_LOG, "active", NULL, "Whether a slot or bookmark is being read"},
};

static void add_label(struct buffer *labels, const char *name, const char *value)
{
    buffer_add_format(labels, "%s%s=\"", labels->length > 0 ? "," : "", name);
    for (; value != NULL && *value != '\0'; value++) {
        buffer_add(labels, "\\", *value == '"' || *value == '\\' || *value == '\n');
        buffer_add_byte(labels, *value == '\n' ? 'n' : *value);
    }
    buffer_add_byte(labels, '"');
}

static void write_samples(const struct metric *metric, const json_t *item, struct buffer *labels, struct buffer *out)
{
    const json_t *value = json_object_get(item, metric->key);
    if (value == NULL || json_is_null(value)) {
        return;
    }
    for (const char *const *state = metric->states; state != NULL && *state != NULL; state++) {
        buffer_add_format(out, "%s{%s,state=\"%s\"} %d\n", metric->name, buffer_text(labels), *state,
                          text_equal(json_string_value(value), *state));
    }
    if (metric->states == NULL) {
        buffer_add_format(out, "%s{%s} %.15g\n", metric->name, buffer_text(labels),
                          json_is_true(value) + json_number_value(value));
    }
}

static void write_item(const struct metric *metric, const json_t *item, struct buffer *labels, struct buffer *out)
{
    if (metric->scope == OF_LOG) {
        add_label(labels, "log", json_text_at(item, "name"));
    } else {
        add_label(labels, "qualifier", json_text_at(item, "qualifier"));
        add_label(labels, "set", json_text_at(item, "name"));
    }
    size_t shared = labels->length;
    if (metric->scope == OF_DIRECTION) {
        add_label(labels, "direction", "back");
        write_samples(metric, json_object_get(item, "way_back"), labels, out);
        labels->length = shared;
        add_label(labels, "direction", "out");
    }
    write_samples(metric, item, labels, out);
}

static void write_report(const struct metric *metric, const json_t *report, struct buffer *out)
{
    SCOPED(buffer_free) struct buffer labels = {0};
    add_label(&labels, "database", json_text_at(report, "database"));
    if (metric->scope == OF_DATABASE || metric->scope == OF_CAPTURE) {
        write_samples(metric, metric->scope == OF_CAPTURE ? json_object_get(report, "capture") : report, &labels, out);
    } else {
        const json_t *items = json_object_get(report, metric->scope == OF_LOG ? "logs" : "sets");
        for (size_t i = 0, shared = labels.length; i < json_array_size(items); i++) {
            labels.length = shared;
            write_item(metric, json_array_get(items, i), &labels, out);
        }
    }
}

void metrics_write(const json_t *reports, struct buffer *out)
{
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        buffer_add_format(out, "# HELP %s %s.\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                          strstr(metric->name, "_total") != NULL ? "counter" : "gauge");
        for (size_t i = 0; i < json_array_size(reports); i++) {
            write_report(metric, json_array_get(reports, i), out);
        }
    }
}
