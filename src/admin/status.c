#include "admin/status.h"

#include "capture/capture.h"

/* JSON cannot hold a name that is not UTF-8, so such a one is shown with its other bytes replaced. */
static json_t *text_or_null(const char *text)
{
    if (text == NULL || text_is_utf8(text, strlen(text))) {
        return text == NULL ? json_null() : json_string(text);
    }
    struct buffer plain = {0};
    for (; *text != '\0'; text++) {
        buffer_add_byte(&plain, (unsigned char)*text < 0x80 ? *text : '?');
    }
    json_t *string = json_string(buffer_text(&plain));
    buffer_free(&plain);
    return string;
}

/* Engines spell times differently. */
static json_t *time_or_null(const char *text)
{
    int64_t moment = text_parse_time(text);
    return moment == 0 ? json_null()
                       : json_sprintf("%.10sT%.8sZ", text_of_time(moment).text, text_of_time(moment).text + 11);
}

static json_t *sequence_or_null(struct sequence sequence)
{
    return text_or_null(sequence_is_zero(sequence) ? NULL : sequence_text(sequence).text);
}

static json_t *table_name(const char *schema, const char *name, struct arena *arena)
{
    return text_or_null(arena_format(arena, "%s.%s", schema, name));
}

static const char *state_of(const struct set *set, bool running)
{
    if (set->activate == SET_INACTIVE) {
        return "inactive";
    }
    return set->status == STATUS_FAILED ? "failed" : running ? "running" : "stopped";
}

static json_t *server_report(const struct result *servers, const char *name)
{
    const char *url = NULL;
    for (size_t i = 0; i < servers->row_count; i++) {
        url = text_equal(result_text(servers, i, 0), name) ? result_text(servers, i, 1) : url;
    }
    return json_pack("{s:o, s:o}", "name", text_or_null(name), "url", text_or_null(url));
}

static bool add_set(struct admin *admin, struct db *control, const struct set *set, const struct result *servers,
                    json_t *list, struct error *err)
{
    struct member *members = NULL;
    size_t count = 0;
    bool running = false;
    if (!members_read(control, set, &admin->arena, &members, &count, err) ||
        !control->driver->is_locked(control, qualifier_lock_name(set->qualifier, &admin->arena), &running, err)) {
        return false;
    }
    json_t *member_list = json_array();
    for (const struct member *member = members; member < members + count; member++) {
        json_array_append_new(member_list,
                              json_pack("{s:o, s:o, s:s}", "source",
                                        table_name(member->source_schema, member->source_name, &admin->arena), "target",
                                        table_name(member->target_schema, member->target_name, &admin->arena), "state",
                                        text_equal(member->state, "A") ? "active" : "loading"));
    }
    json_array_append_new(
        list, json_pack("{s:o, s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name", text_or_null(set->name),
                        "qualifier", text_or_null(set->qualifier), "route", text_or_null(set->route), "state",
                        state_of(set, running), "source", server_report(servers, set->source_server), "target",
                        server_report(servers, set->target_server), "synchpoint", sequence_or_null(set->synchpoint),
                        "synchtime", time_or_null(set->synchtime), "lastsuccess", time_or_null(set->lastsuccess),
                        "error", text_or_null(set->error), "hint", text_or_null(set->hint), "members", member_list));
    return true;
}

static bool add_sets(struct admin *admin, struct db *control, json_t *list, struct error *err)
{
    struct set *sets = NULL;
    size_t count = 0;
    struct result servers = {0};
    bool ok =
        sets_read(control, NULL, NULL, &admin->arena, &sets, &count, err) &&
        (count == 0 || db_query(control, &admin->arena, &servers, err, "SELECT name, url FROM %C", "spillway_server"));
    for (size_t i = 0; ok && i < count; i++) {
        ok = add_set(admin, control, &sets[i], &servers, list, err);
    }
    return ok;
}

static void add_sources(struct admin *admin, const struct source_site *site, json_t *list)
{
    for (size_t i = 0; i < site->registrations.count; i++) {
        const struct registration *item = &site->registrations.items[i];
        const char *state = item->cd_table == NULL         ? "direct"
                            : text_equal(item->state, "A") ? "captured"
                            : text_equal(item->state, "S") ? "stopped"
                                                           : "inactive";
        json_array_append_new(list, json_pack("{s:o, s:s, s:o, s:b, s:o}", "table",
                                              table_name(item->schema, item->name, &admin->arena), "state", state,
                                              "cd_table", text_or_null(item->cd_table), "disable_refresh",
                                              item->disable_refresh, "error", text_or_null(item->state_info)));
    }
}

static bool add_logs(struct admin *admin, const struct source_site *site, json_t *list, struct error *err)
{
    struct log_state *logs = NULL;
    size_t count = 0;
    if (!site->data->driver->source->list_logs(site->data, &admin->arena, &logs, &count, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(list,
                              json_pack("{s:o, s:b, s:I}", "name",
                                        text_or_null(logs[i].label != NULL ? logs[i].label : logs[i].name), "active",
                                        logs[i].active, "retained_bytes", (json_int_t)logs[i].retained_bytes));
    }
    return true;
}

static bool add_capture(struct admin *admin, const struct source_site *site, json_t *report, struct error *err)
{
    struct result global;
    struct result readers;
    bool running = false;
    if (!site->capture->driver->is_locked(site->capture, CAPTURE_LOCK, &running, err) ||
        !db_query(site->capture, &admin->arena, &global, err,
                  "SELECT synchpoint, synchtime, (SELECT sum(bytes) FROM %C) FROM %C"
                  " WHERE global_record = 'Y' AND synchpoint IS NOT NULL",
                  "spillway_segment", "ibmsnap_register") ||
        !db_query(site->capture, &admin->arena, &readers, err,
                  "SELECT set_name, target_server, route, min(synchtime), count(*) FROM %C"
                  " GROUP BY set_id, set_name, target_server, route ORDER BY 1, 2",
                  "ibmsnap_pruncntl")) {
        return false;
    }
    if (global.row_count > 0) {
        json_object_set_new(report, "capture",
                            json_pack("{s:s, s:o, s:o, s:I}", "state", running ? "running" : "stopped", "synchpoint",
                                      sequence_or_null(result_sequence(&global, 0, 0)), "synchtime",
                                      time_or_null(result_text(&global, 0, 1)), "staged_bytes",
                                      (json_int_t)result_integer(&global, 0, 2)));
    }
    for (size_t i = 0; i < readers.row_count; i++) {
        json_array_append_new(json_object_get(report, "readers"),
                              json_pack("{s:o, s:o, s:o, s:o, s:I}", "set", text_or_null(result_text(&readers, i, 0)),
                                        "target", text_or_null(result_text(&readers, i, 1)), "route",
                                        text_or_null(result_text(&readers, i, 2)), "synchtime",
                                        time_or_null(result_text(&readers, i, 3)), "members",
                                        (json_int_t)result_integer(&readers, i, 4)));
    }
    return true;
}

bool admin_status(struct admin *admin, const char *database, json_t **report, struct error *err)
{
    struct db *control = NULL;
    struct source_site site;
    *report = json_pack("{s:[], s:[], s:[], s:[], s:n}", "sets", "sources", "logs", "readers", "capture");
    if (!admin_open(admin, database, DB_EXISTING, &control, err) ||
        !add_sets(admin, control, json_object_get(*report, "sets"), err) ||
        !source_site_open(admin, database, &site, err)) {
        return false;
    }
    add_sources(admin, &site, json_object_get(*report, "sources"));
    return add_logs(admin, &site, json_object_get(*report, "logs"), err) &&
           (!site.has_control_tables || add_capture(admin, &site, *report, err));
}

json_t *findings_report(const struct findings *findings)
{
    static const char *const levels[] = {
        [FINDING_NOTICE] = "notice", [FINDING_WARNING] = "warning", [FINDING_PROBLEM] = "problem"};
    json_t *list = json_array();
    bool ok = true;
    for (int level = FINDING_PROBLEM; level >= FINDING_NOTICE; level--) {
        for (size_t i = 0; i < findings->count; i++) {
            const struct finding *finding = &findings->items[i];
            if ((int)finding->level == level) {
                json_array_append_new(list,
                                      json_pack("{s:s, s:o, s:o}", "level", levels[level], "message",
                                                text_or_null(finding->message), "fix", text_or_null(finding->fix)));
                ok &= level != FINDING_PROBLEM;
            }
        }
    }
    return json_pack("{s:b, s:o}", "ok", ok, "findings", list);
}
