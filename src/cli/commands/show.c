#include "cli/commands/show.h"

#include "admin/monitor/listings.h"
#include "admin/monitor/status.h"
#include "admin/operate/exceptions.h"
#include "admin/operate/rejections.h"
#include "cli/print.h"

enum {
    DEFAULT_MAX_ROWS = 1000
};

/* Always true. */
static bool print_list(struct invocation *invocation, json_t *rows, const char *const *keys)
{
    if (option_given(invocation, OPTION_JSON)) {
        print_json(invocation, rows);
    } else {
        print_table(rows, "", keys, &invocation->session.arena);
    }
    return true;
}

static bool list_of_database(struct invocation *invocation,
                             bool (*list)(struct session *, const char *, json_t *, struct error *),
                             const char *const *keys, struct error *err)
{
    json_auto_t *rows = json_array();
    return list(&invocation->session, invocation->arguments.items[0], rows, err) && print_list(invocation, rows, keys);
}

static bool list_latest(struct invocation *invocation,
                        bool (*list)(struct session *, const struct set_name *, size_t, json_t *, struct error *),
                        const char *const *keys, struct error *err)
{
    struct set_name set = arguments_set(invocation);
    int64_t most = option_number(invocation, OPTION_MAX_ROWS, DEFAULT_MAX_ROWS);
    json_auto_t *rows = json_array();
    return list(&invocation->session, &set, (size_t)(most < INT32_MAX ? most : INT32_MAX), rows, err) &&
           print_list(invocation, rows, keys);
}

static bool list_part(struct invocation *invocation, const char *part, const char *const *keys, struct error *err)
{
    json_auto_t *report = NULL;
    return status_report(&invocation->session, invocation->arguments.items[0], STATUS_OF_DEFINITIONS, &report, err) &&
           print_list(invocation, json_object_get(report, part), keys);
}

bool command_source_list(struct invocation *invocation, struct error *err)
{
    return list_part(invocation, "sources", KEYS("table", "kind", "state", "disable_refresh", "cd_table"), err);
}

bool command_set_list(struct invocation *invocation, struct error *err)
{
    return list_part(invocation, "sets",
                     KEYS("name", "qualifier", "route", "state", "schedule", "members", "source", "target"), err);
}

static bool list_of_sets(struct invocation *invocation, const char *part, const char *const *keys, struct error *err)
{
    const char *wanted = invocation->arguments.count > 1 ? invocation->arguments.items[1] : NULL;
    json_auto_t *report = NULL;
    json_auto_t *rows = json_array();
    bool ok = status_report(&invocation->session, invocation->arguments.items[0], STATUS_OF_DEFINITIONS, &report, err);
    bool found = wanted == NULL;
    const json_t *sets = json_object_get(report, "sets");
    for (size_t i = 0; i < json_array_size(sets); i++) {
        json_t *name = json_object_get(json_array_get(sets, i), "name");
        json_t *items = json_object_get(json_array_get(sets, i), part);
        if (wanted == NULL || text_equal(json_string_value(name), wanted)) {
            found = true;
            json_array_extend(rows, items);
            for (size_t j = 0; j < json_array_size(items); j++) {
                json_object_set(json_array_get(items, j), "set", name);
                json_object_set(json_array_get(items, j), "qualifier",
                                json_object_get(json_array_get(sets, i), "qualifier"));
            }
        }
    }
    if (ok && !found) {
        error_set(err, ERROR_STOP, "there is no set named %s", wanted);
        ok = error_hint(err, "`spillway set list %s` shows the sets",
                        shell_word(options_label(invocation, invocation->arguments.items[0])).text);
    }
    return ok && print_list(invocation, rows, keys);
}

bool command_member_list(struct invocation *invocation, struct error *err)
{
    return list_of_sets(invocation, "members", KEYS("set", "source", "target", "type", "state", "where"), err);
}

bool command_statement_list(struct invocation *invocation, struct error *err)
{
    return list_of_sets(invocation, "statements", KEYS("set", "number", "when", "accept", "sql"), err);
}

bool command_table_list(struct invocation *invocation, struct error *err)
{
    return list_of_database(invocation, listings_tables,
                            KEYS("table", "kind", "columns", "estimated_rows", "registered"), err);
}

bool command_set_trail(struct invocation *invocation, struct error *err)
{
    return list_latest(invocation, listings_trail,
                       KEYS("time", "direction", "kind", "inserted", "updated", "deleted", "rejected", "error"), err);
}

bool command_event_list(struct invocation *invocation, struct error *err)
{
    return list_of_database(invocation, listings_events, KEYS("name", "time", "end_of_period"), err);
}

bool command_exception_list(struct invocation *invocation, struct error *err)
{
    return list_latest(invocation, exceptions_list,
                       KEYS("time", "table", "operation", "reason", "outcome", "id", "key"), err);
}

bool command_rejection_list(struct invocation *invocation, struct error *err)
{
    return list_latest(invocation, rejections_list,
                       KEYS("commitseq", "time", "code", "table", "operation", "key", "reason"), err);
}
