#include "catalog/sets.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "catalog/tables.h"

#define SET_COLUMNS                                                                                                    \
    "apply_qual, set_name, set_id, source_server, target_server, route, capture_schema, activate, status,"             \
    " fire_triggers, replace_unfit, generation, synchpoint, synchtime, lastrun, lastsuccess, last_event, error, hint," \
    " whos_on_first, refresh_type, sleep_minutes, event_name, max_synch_minutes, ccd_schema, on_conflict, on_ddl, "    \
    "structure, source_rewound, attended, heartbeat, heartbeat_delay, applied, new_table_error, new_table_hint"

const char *const conflict_policy_names[] = {"force", "skip", "stop", "exit", "audit", NULL};
const char *const ddl_policy_names[] = {"follow", "stop", "ignore", NULL};
const char *const structure_rule_names[] = {"identical", "compatible", "any", NULL};

static void read_timing(struct record *row, struct set *set)
{
    char type = record_letter(row, "refresh_type", "REB");
    int64_t interval = record_minutes(row, "sleep_minutes");
    const char *event = record_optional_text(row);
    if (type != 'R' && event == NULL) {
        record_reject(row, "event_name", "the name of an event, since refresh_type is E or B");
    }
    /* With refresh_type B, an interval of 0 makes the set continuous, so the event is ignored. */
    set->timing =
        (struct timing){type == 'E' ? 0 : interval, type == 'E' || (type == 'B' && interval > 0) ? event : NULL,
                        record_minutes(row, "max_synch_minutes")};
    if (set->timing.blocking > 0 && !set_is_staged(set)) {
        record_reject(row, "max_synch_minutes", "NULL, unless the route is staged");
    }
}

static void read_route(struct record *row, struct set *set)
{
    static const char *const words[] = {ROUTE_DIRECT, ROUTE_STAGED, NULL};
    if (!route_is_queue(result_text(row->rows, row->row, row->next))) {
        set->route = words[record_word(row, "route", words)];
    } else if (!route_is_valid(set->route = record_text(row, "route"), row->arena)) {
        /* The value is not shown, as it may hold a password. */
        set->route = ROUTE_DIRECT;
        *row->fault = (struct fault){
            arena_format(row->arena, "column route in the row of %s is not a queue's plain URL", row->description),
            "write nats://HOST:PORT, with no login and no parameter but stream"};
    }
}

static void read_set(const struct result *rows, size_t i, struct arena *arena, struct set *set)
{
    struct record row = {
        rows, i, 0, arena_format(arena, "ibmsnap_subs_set for set %s", result_text(rows, i, 1)), arena, &set->fault};
    set->qualifier = record_text(&row, "apply_qual");
    set->name = record_text(&row, "set_name");
    set->id = record_text(&row, "set_id");
    set->source_server = record_text(&row, "source_server");
    set->target_server = record_text(&row, "target_server");
    read_route(&row, set);
    set->capture_schema = record_text(&row, "capture_schema");
    set->activate = (enum activation)record_integer(&row, "activate", SET_INACTIVE, SET_ONCE);
    set->status = (enum set_status)result_integer(rows, i, row.next++);
    set->fire_triggers = record_integer(&row, "fire_triggers", 0, 1) != 0;
    set->replace_unfit = record_integer(&row, "replace_unfit", 0, 1) != 0;
    set->generation = record_integer(&row, "generation", 0, INT64_MAX);
    const struct value *synchpoint = record_value(&row);
    set->has_synchpoint = value_has_data(synchpoint);
    set->synchpoint = sequence_from_value(synchpoint);
    set->synchtime = record_time(&row, "synchtime");
    set->lastrun = record_time(&row, "lastrun");
    set->lastsuccess = record_time(&row, "lastsuccess");
    set->last_event = record_time(&row, "last_event");
    set->error = record_optional_text(&row);
    set->hint = record_optional_text(&row);
    set->is_to_master = record_letter(&row, "whos_on_first", "SF") == 'F';
    read_timing(&row, set);
    set->ccd_schema = record_text(&row, "ccd_schema");
    set->on_conflict = (enum conflict_policy)record_word(&row, "on_conflict", conflict_policy_names);
    set->on_ddl = (enum ddl_policy)record_word(&row, "on_ddl", ddl_policy_names);
    set->structure = (enum structure_rule)record_word(&row, "structure", structure_rule_names);
    set->source_is_rewound = result_integer(rows, i, row.next++) != 0;
    set->is_attended = result_integer(rows, i, row.next++) != 0;
    set->heartbeat = value_time(record_value(&row));
    set->heartbeat_delay = result_integer(rows, i, row.next++);
    set->applied = result_integer(rows, i, row.next++);
    set->new_table_error = record_optional_text(&row);
    set->new_table_hint = record_optional_text(&row);
}

static bool read_sets(struct db *control, bool to_master, const char *qualifier, const char *name, struct arena *arena,
                      struct set **sets, size_t *count, struct error *err)
{
    bool found = false;
    struct result rows = {0};
    if (!catalog_has(control, CONTROL_APPLY, &found, err) ||
        (found && !db_query(control, arena, &rows, err,
                            "SELECT " SET_COLUMNS " FROM %C"
                            " WHERE apply_qual = coalesce(%S, apply_qual) AND set_name = coalesce(%S, set_name)"
                            " AND whos_on_first %R 'F' ORDER BY 1, 2",
                            "ibmsnap_subs_set", qualifier, name, to_master ? "=" : "<>"))) {
        return false;
    }
    *count = rows.row_count;
    *sets = ARENA_NEW(arena, struct set, *count);
    for (size_t i = 0; i < *count; i++) {
        read_set(&rows, i, arena, &(*sets)[i]);
    }
    return true;
}

bool sets_read(struct db *control, const char *qualifier, const char *name, struct arena *arena, struct set **sets,
               size_t *count, struct error *err)
{
    return read_sets(control, false, qualifier, name, arena, sets, count, err);
}

bool sets_read_to_master(struct db *control, const char *qualifier, const char *name, struct arena *arena,
                         struct set **sets, size_t *count, struct error *err)
{
    return read_sets(control, true, qualifier, name, arena, sets, count, err);
}

const char *set_failure_sql(const struct db *control, const struct set *set, const struct error *failure,
                            struct arena *arena)
{
    return sql_format(control, arena, "UPDATE %C SET status = %d, error = %S, hint = %S%R WHERE %R", "ibmsnap_subs_set",
                      STATUS_FAILED, failure->message, failure->hint,
                      failure->kind == ERROR_REWOUND ? ", source_rewound = 1" : "", set_condition(control, set, arena));
}

const char *set_new_table_error_sql(const struct db *control, const struct set *set, const char *message,
                                    const char *hint, struct arena *arena)
{
    return sql_format(control, arena, "UPDATE %C SET new_table_error = %S, new_table_hint = %S WHERE %R",
                      "ibmsnap_subs_set", message, hint, set_condition(control, set, arena));
}

bool sqlstates_parse(const char *text, const char *code, bool *accepts)
{
    enum {
        LENGTH = 5
    };
    *accepts = false;
    for (; text != NULL && *(text += strspn(text, ", ")) != '\0'; text += LENGTH) {
        for (size_t i = 0; i < LENGTH; i++) {
            if (!isalnum((unsigned char)text[i])) {
                return false;
            }
        }
        *accepts |= strncasecmp(text, code, text_starts_with(text + 2, "000") ? 2 : LENGTH) == 0;
    }
    return true;
}

bool set_statements_read(struct db *control, const struct set *set, struct arena *arena,
                         struct set_statements *statements, struct error *err)
{
    struct result rows;
    if (!db_query(control, arena, &rows, err,
                  "SELECT stmt_number, before_or_after, sql_stmt, accept_sqlstates FROM %C WHERE %R ORDER BY 2 DESC, 1",
                  "ibmsnap_subs_stmts", set_condition(control, set, arena))) {
        return false;
    }
    *statements = (struct set_statements){ARENA_NEW(arena, struct set_statement, rows.row_count), rows.row_count};
    for (size_t i = 0; i < rows.row_count; i++) {
        struct set_statement *statement = &statements->items[i];
        struct record row = {&rows,
                             i,
                             0,
                             arena_format(arena, "ibmsnap_subs_stmts for statement %" PRId64 " of set %s",
                                          result_integer(&rows, i, 0), set->name),
                             arena,
                             &statement->fault};
        bool ignored = false;
        statement->number = record_integer(&row, "stmt_number", INT64_MIN, INT64_MAX);
        statement->moment = (enum statement_moment)record_letter(&row, "before_or_after", "SBA");
        statement->sql = record_text(&row, "sql_stmt");
        statement->accepted = record_optional_text(&row);
        if (!sqlstates_parse(statement->accepted, "", &ignored)) {
            record_reject(&row, "accept_sqlstates", "NULL or SQLSTATEs of five characters, as in 23505,42P01");
        }
    }
    return true;
}

static int compare_events(const void *a, const void *b)
{
    int64_t left = ((const struct event *)a)->time;
    int64_t right = ((const struct event *)b)->time;
    return (left > right) - (left < right);
}

/* Times are compared here and not in SQL, since an engine that stores them as text accepts any format. */
bool events_read(struct db *control, const char *name, int64_t after, struct arena *arena, struct event **events,
                 size_t *count, struct error *err)
{
    struct result rows;
    if (!db_query(control, arena, &rows, err,
                  "SELECT event_name, event_time, end_of_period FROM %C WHERE event_name = coalesce(%S, event_name)",
                  "ibmsnap_subs_event", name)) {
        return false;
    }
    *events = ARENA_NEW(arena, struct event, rows.row_count + 1);
    *count = 0;
    for (size_t i = 0; i < rows.row_count; i++) {
        struct event event = {0};
        struct record row = {&rows, i,
                             0,     arena_format(arena, "ibmsnap_subs_event for event %s", result_text(&rows, i, 0)),
                             arena, &event.fault};
        event.name = record_text(&row, "event_name");
        event.time = record_time(&row, "event_time");
        event.end_of_period = record_time(&row, "end_of_period");
        if (event.time > after || event.time == 0) {
            (*events)[(*count)++] = event;
        }
    }
    qsort(*events, *count, sizeof **events, compare_events);
    return true;
}

const char *set_condition(const struct db *db, const struct set *set, struct arena *arena)
{
    return sql_format(db, arena, "%R AND whos_on_first %R 'F'", set_name_condition(db, set, arena),
                      set->is_to_master ? "=" : "<>");
}

const char *set_name_condition(const struct db *db, const struct set *set, struct arena *arena)
{
    return sql_format(db, arena, "apply_qual = %S AND set_name = %S", set->qualifier, set->name);
}

const char *set_log_name(const struct set *set, struct arena *arena)
{
    return set_is_captured(set) ? route_log_name(set->route, set->capture_schema, arena)
                                : arena_format(arena, "set_%s", set->id);
}

const char *qualifier_lock_name(const char *qualifier, struct arena *arena)
{
    return arena_format(arena, "apply %s", qualifier);
}

bool qualifier_lock(struct db *control, const char *qualifier, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool taken = false;
    bool ok = db_lock(control, qualifier_lock_name(qualifier, &arena), 2 * SECOND, &taken, err);
    if (ok && !taken) {
        error_set(err, ERROR_STOP, "an Apply is already running for qualifier %s at %s", qualifier, control->label);
        return error_hint(err, "stop that `spillway apply` or `spillway sync` first");
    }
    return ok;
}

const char *set_lock_name(const char *set_id, struct arena *arena)
{
    return arena_format(arena, "set %s", set_id);
}

struct hint_arguments set_arguments(const struct db *control, const struct set *set)
{
    struct hint_arguments arguments;
    bool is_qualified = !text_equal(set->qualifier, DEFAULT_QUALIFIER) && !text_equal(set->qualifier, set->name);
    (void)snprintf(arguments.text, sizeof arguments.text, "%s %s%s%s", shell_word(control->label).text,
                   shell_word(set->name).text, is_qualified ? " --qualifier " : "",
                   is_qualified ? shell_word(set->qualifier).text : "");
    return arguments;
}

void hint_fill_in(struct error *err, const struct hint_names *names)
{
    SCOPED(arena_free) struct arena arena = {0};
    if (names->set != NULL) {
        error_fill_hint(err, "CONTROL SET", names->set);
    }
    const char *ends = names->source != NULL && names->target != NULL
                           ? arena_format(&arena, "%s %s", names->source, names->target)
                           : names->source;
    if (ends != NULL && strstr(err->hint, "`spillway check") == NULL) {
        error_fill_hint(err, HINT_GRANT,
                        arena_format(&arena, HINT_GRANT "; `spillway check %s` prints the statements", ends));
    }
    if (ends != names->source) {
        error_fill_hint(err, "SOURCE TARGET", ends);
    }
}
