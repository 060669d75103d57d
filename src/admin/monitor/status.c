#include "admin/monitor/status.h"

#include "admin/monitor/set_stats.h"
#include "base/format/json.h"
#include "catalog/queues.h"
#include "define/source/source_site.h"

static json_t *sequence_or_null(struct sequence sequence)
{
    return json_of_name(sequence_is_zero(sequence) ? NULL : sequence_text(sequence).text);
}

static json_t *table_name(const char *schema, const char *name, struct arena *arena)
{
    return json_of_name(arena_format(arena, "%s.%s", schema, name));
}

static const char *state_of(const struct set *set, bool running)
{
    if (set->activate == SET_INACTIVE) {
        return "inactive";
    }
    return set->status == STATUS_FAILED                        ? "failed"
           : running                                           ? "running"
           : set->is_attended || set->status == STATUS_RUNNING ? "dead"
                                                               : "stopped";
}

static json_t *server_report(const struct result *servers, const char *name)
{
    const char *url = NULL;
    for (size_t i = 0; i < servers->row_count; i++) {
        url = text_equal(result_text(servers, i, 0), name) ? result_text(servers, i, 1) : url;
    }
    return json_pack("{s:o, s:o}", "name", json_of_name(name), "url", json_of_name(url));
}

/* A running set is about to apply a dropped table's last changes, and then marks the member itself. */
static json_t *member_report(const struct member *member, bool is_running, struct arena *arena)
{
    bool has_lost_table = !is_running && member_awaits_drain(member) && !sequence_is_zero(member->drain_until);
    const char *state = has_lost_table                        ? "dropped"
                        : member->state == MEMBER_ACTIVE      ? "active"
                        : member->state == MEMBER_WAITING     ? "waiting"
                        : member->state == MEMBER_DROPPED     ? "dropped"
                        : member->state == MEMBER_CATCHING_UP ? "catching-up"
                                                              : "loading";
    return json_pack("{s:o, s:o, s:s, s:s, s:b, s:b, s:s, s:o, s:o, s:b}", "source",
                     table_name(member->source_schema, member->source_name, arena), "target",
                     table_name(member->target_schema, member->target_name, arena), "state", state, "type",
                     member->type->name, "condensed", member->condensed, "complete", member->complete, "feed",
                     feed_names[member->feed], "where", json_of_name(member->predicate), "where_changes",
                     json_of_name(member->change_predicate), "load_begun", member->state == MEMBER_LOADING);
}

static json_t *statement_report(const struct set_statement *statement)
{
    const char *when = statement->moment == STATEMENT_AT_SOURCE ? "source"
                       : statement->moment == STATEMENT_BEFORE  ? "before"
                                                                : "after";
    return json_pack("{s:I, s:s, s:o, s:o}", "number", (json_int_t)statement->number, "when", when, "accept",
                     json_of_name(statement->accepted), "sql", json_of_name(statement->sql));
}

static json_t *schedule_report(const struct timing *timing, struct arena *arena)
{
    const char *timer = timing->interval > 0 ? arena_format(arena, "every %s", text_of_duration(timing->interval).text)
                        : timing->event == NULL ? "continuous"
                                                : "";
    const char *event = timing->event != NULL
                            ? arena_format(arena, "%son event %s", timing->interval > 0 ? " and " : "", timing->event)
                            : "";
    const char *slices =
        timing->blocking > 0 ? arena_format(arena, ", in slices of %s", text_of_duration(timing->blocking).text) : "";
    return json_of_name(arena_format(arena, "%s%s%s", timer, event, slices));
}

static bool add_set(struct session *session, struct db *control, struct direction *direction,
                    const struct result *servers, json_t *list, struct error *err)
{
    const struct set *set = direction->set;
    struct set_statements statements;
    bool running = false;
    if (!members_read(control, set, &session->arena, &direction->members, &direction->member_count, err) ||
        !set_statements_read(control, set, &session->arena, &statements, err) ||
        !control->driver->locks->is_locked(control, qualifier_lock_name(set->qualifier, &session->arena), &running,
                                           err)) {
        return false;
    }
    json_t *member_list = json_array();
    json_t *statement_list = json_array();
    for (size_t i = 0; i < direction->member_count; i++) {
        json_array_append_new(member_list, member_report(&direction->members[i], running, &session->arena));
    }
    for (size_t i = 0; i < statements.count; i++) {
        json_array_append_new(statement_list, statement_report(&statements.items[i]));
    }
    json_array_append_new(
        list,
        json_pack(
            "{s:o, s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:s, s:s, s:s}",
            "name", json_of_name(set->name), "qualifier", json_of_name(set->qualifier), "route",
            json_of_name(set->route), "state", state_of(set, running), "source",
            server_report(servers, set->source_server), "target", server_report(servers, set->target_server),
            "schedule", schedule_report(&set->timing, &session->arena), "every_seconds",
            json_of_seconds(set->timing.interval), "event", json_of_name(set->timing.event), "blocking_seconds",
            json_of_seconds(set->timing.blocking), "synchpoint", sequence_or_null(set->synchpoint), "synchtime",
            json_of_time(set->synchtime), "lastsuccess", json_of_time(set->lastsuccess), "error",
            json_of_name(set->error), "hint", json_of_name(set->hint), "members", member_list, "statements",
            statement_list, "on_conflict", conflict_policy_names[set->on_conflict], "on_ddl",
            ddl_policy_names[set->on_ddl], "structure", structure_rule_names[set->structure]));
    json_t *report = json_array_get(list, json_array_size(list) - 1);
    bool adds_tables = set->on_ddl == DDL_FOLLOW;
    json_object_set_new(report, "new_table_error", json_of_name(adds_tables ? set->new_table_error : NULL));
    json_object_set_new(report, "new_table_hint", json_of_name(adds_tables ? set->new_table_hint : NULL));
    return true;
}

static bool add_sets(struct session *session, struct db *control, enum status_depth depth, json_t *list,
                     struct error *err)
{
    struct set *sets = NULL;
    size_t count = 0;
    struct result servers = {0};
    bool ok = sets_read(control, NULL, NULL, &session->arena, &sets, &count, err) &&
              (count == 0 ||
               db_query(control, &session->arena, &servers, err, "SELECT name, url FROM %C", "spillway_server"));
    struct direction *directions = ARENA_NEW(&session->arena, struct direction, count);
    for (size_t i = 0; ok && i < count; i++) {
        directions[i].set = &sets[i];
        ok = add_set(session, control, &directions[i], &servers, list, err);
    }
    return ok &&
           (count == 0 || set_stats_add(session, control, directions, count, depth == STATUS_OF_HEALTH, list, err));
}

static void add_sources(struct session *session, const struct source_site *site, const bool *is_queued, json_t *list)
{
    for (size_t i = 0; i < site->registrations.count; i++) {
        const struct registration *item = &site->registrations.items[i];
        const char *kind = item->refresh_only               ? "refresh-only"
                           : item->structure == SOURCE_VIEW ? "view"
                           : item->structure == SOURCE_CCD  ? "ccd"
                                                            : "table";
        const char *state = !text_equal(kind, "table")                      ? "polled"
                            : is_queued[i] && !text_equal(item->state, "A") ? "queued"
                            : item->cd_table == NULL                        ? "direct"
                            : text_equal(item->state, "A")                  ? "captured"
                            : text_equal(item->state, "S")                  ? "stopped"
                                                                            : "inactive";
        json_array_append_new(
            list,
            json_pack("{s:o, s:s, s:s, s:o, s:o, s:o, s:b, s:b, s:b, s:b, s:s, s:b, s:o}", "table",
                      table_name(item->schema, item->name, &session->arena), "kind", kind, "state", state, "cd_table",
                      json_of_name(item->cd_table), "ccd_table", json_of_name(item->ccd_table), "signature",
                      json_of_name(item->signature), "before_images", item->before_images == IMAGES_ASKED,
                      "split_updates", item->splits_updates, "changes_only", item->changes_only, "disable_refresh",
                      item->disable_refresh, "conflict_level", conflict_level_names[item->conflict_level], "recapture",
                      item->recaptures, "error", json_of_name(item->state_info)));
    }
}

/* Each row of `readers` has a set's id and its route. */
static bool is_needed(const struct log_state *log, const struct result *readers, const char *schema,
                      struct arena *arena)
{
    bool needed = false;
    for (size_t i = 0; !needed && i < readers->row_count; i++) {
        const struct set set = {
            .id = result_text(readers, i, 0), .route = result_text(readers, i, 1), .capture_schema = schema};
        needed = text_equal(set_log_name(&set, arena), log->name);
    }
    return needed;
}

/* A log is created before any member gets a position in it. Reading the positions first avoids a false "lost". */
static bool add_logs(struct session *session, const struct source_site *site, json_t *list, struct error *err)
{
    struct log_state *logs = NULL;
    size_t count = 0;
    struct result readers = {0};
    if ((site->has_control_tables &&
         !db_query(site->capture, &session->arena, &readers, err,
                   "SELECT DISTINCT set_id, route FROM %C WHERE route <> 'polled' AND synchpoint >= %P",
                   "ibmsnap_pruncntl", &first_real_sequence)) ||
        !site->data->driver->source->list_logs(site->data, &session->arena, &logs, &count, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        bool is_lost = logs[i].is_lost && is_needed(&logs[i], &readers, site->data->control_schema, &session->arena);
        json_array_append_new(list, json_pack("{s:o, s:b, s:I, s:b}", "name",
                                              json_of_name(logs[i].label != NULL ? logs[i].label : logs[i].name),
                                              "active", logs[i].active, "retained_bytes",
                                              (json_int_t)logs[i].retained_bytes, "lost", is_lost));
    }
    return true;
}

static bool add_queues(struct session *session, const struct source_site *site, json_t *list, struct error *err)
{
    struct queue_row *rows = NULL;
    size_t count = 0;
    bool ok = queues_read(site->capture, NULL, &session->arena, &rows, &count, err);
    for (const struct queue_row *row = rows; ok && row < rows + count; row++) {
        const char *state = NULL;
        ok = set_stats_capture_state(site->capture, row->route, &state, err);
        if (ok && row->history != NULL) {
            json_array_append_new(
                list, json_pack("{s:o, s:o, s:s, s:o, s:o, s:I, s:o, s:o}", "route", json_of_name(row->route), "stream",
                                json_of_name(row->stream), "state", row->error != NULL ? "failed" : state, "synchpoint",
                                sequence_or_null(row->published), "synchtime", json_of_time(row->published_time),
                                "last_message", (json_int_t)(row->last_message > 0 ? row->last_message : 0), "error",
                                json_of_name(row->error), "hint", json_of_name(row->hint)));
        }
    }
    return ok;
}

static bool add_capture(struct session *session, const struct source_site *site, json_t *report, struct error *err)
{
    struct result global;
    struct result readers;
    const char *state = NULL;
    if (!set_stats_capture_state(site->capture, ROUTE_STAGED, &state, err) ||
        !db_query(site->capture, &session->arena, &global, err,
                  "SELECT synchpoint, synchtime, (SELECT sum(bytes) FROM %C) FROM %C"
                  " WHERE global_record = 'Y' AND synchpoint IS NOT NULL",
                  "spillway_segment", "ibmsnap_register") ||
        !db_query(site->capture, &session->arena, &readers, err,
                  "SELECT set_name, target_server, route, min(synchtime), count(*) FROM %C"
                  " GROUP BY set_id, set_name, target_server, route ORDER BY 1, 2",
                  "ibmsnap_pruncntl")) {
        return false;
    }
    if (global.row_count > 0) {
        json_object_set_new(report, "capture",
                            json_pack("{s:s, s:o, s:o, s:I}", "state", state, "synchpoint",
                                      sequence_or_null(result_sequence(&global, 0, 0)), "synchtime",
                                      json_of_time(text_parse_time(result_text(&global, 0, 1))), "staged_bytes",
                                      (json_int_t)result_integer(&global, 0, 2)));
    }
    for (size_t i = 0; i < readers.row_count; i++) {
        json_array_append_new(json_object_get(report, "readers"),
                              json_pack("{s:o, s:o, s:o, s:o, s:I}", "set", json_of_name(result_text(&readers, i, 0)),
                                        "target", json_of_name(result_text(&readers, i, 1)), "route",
                                        json_of_name(result_text(&readers, i, 2)), "synchtime",
                                        json_of_time(text_parse_time(result_text(&readers, i, 3))), "members",
                                        (json_int_t)result_integer(&readers, i, 4)));
    }
    return true;
}

bool status_report(struct session *session, const char *database, enum status_depth depth, json_t **report,
                   struct error *err)
{
    struct db *control = NULL;
    struct source_site site;
    *report =
        json_pack("{s:[], s:[], s:[], s:[], s:[], s:n}", "sets", "sources", "logs", "readers", "queues", "capture");
    if (!session_open(session, database, DB_EXISTING, &control, err) ||
        !add_sets(session, control, depth, json_object_get(*report, "sets"), err) ||
        !source_site_open_without_tables(session, database, &site, err)) {
        return false;
    }
    struct registrations *registrations = &site.registrations;
    struct result queued = {0};
    if (site.has_control_tables &&
        !db_query(site.capture, &session->arena, &queued, err,
                  "SELECT source_owner, source_table FROM %C WHERE route NOT IN ('direct', 'staged', 'polled')",
                  "ibmsnap_pruncntl")) {
        return false;
    }
    bool *is_queued = ARENA_NEW(&session->arena, bool, registrations->count);
    for (size_t i = 0; i < queued.row_count; i++) {
        const struct registration *found =
            registrations_find(registrations, result_text(&queued, i, 0), result_text(&queued, i, 1));
        if (found != NULL) {
            is_queued[found - registrations->items] = true;
        }
    }
    add_sources(session, &site, is_queued, json_object_get(*report, "sources"));
    return add_logs(session, &site, json_object_get(*report, "logs"), err) &&
           (!site.has_control_tables || (add_capture(session, &site, *report, err) &&
                                         add_queues(session, &site, json_object_get(*report, "queues"), err)));
}

json_t *status_diagnostics(const struct diagnostics *diagnostics)
{
    static const char *const levels[] = {
        [DIAGNOSTIC_NOTICE] = "notice", [DIAGNOSTIC_WARNING] = "warning", [DIAGNOSTIC_PROBLEM] = "problem"};
    json_t *list = json_array();
    bool ok = true;
    for (int level = DIAGNOSTIC_PROBLEM; level >= DIAGNOSTIC_NOTICE; level--) {
        for (size_t i = 0; i < diagnostics->count; i++) {
            const struct diagnostic *diagnostic = &diagnostics->items[i];
            if ((int)diagnostic->level == level) {
                json_array_append_new(list, json_pack("{s:s, s:o, s:o}", "level", levels[level], "message",
                                                      json_of_name(diagnostic->message), "fix",
                                                      json_of_name(diagnostic->fix)));
                ok &= level != DIAGNOSTIC_PROBLEM;
            }
        }
    }
    return json_pack("{s:b, s:o}", "ok", ok, "findings", list);
}
