#include "define/source/sources.h"

#include "capture/staging/cd_table.h"

bool sources_check(struct session *session, const struct source_site *site, const struct source_table *source_tables,
                   size_t count, bool allow_keyless_partitions, struct error *err)
{
    for (size_t i = 0; !allow_keyless_partitions && i < count; i++) {
        const struct table *table = source_tables[i].table;
        if (table->kind == TABLE_PARTITIONED && !table_is_keyed(table)) {
            diagnostics_add(&session->diagnostics, DIAGNOSTIC_PROBLEM,
                            "partitioned table %s has no usable primary key, so once it is replicated the "
                            "application's updates and deletes would fail in each new partition",
                            table->label);
            diagnostics_fix(
                &session->diagnostics,
                "add a primary key; or give --allow-keyless-partitions, and set REPLICA IDENTITY FULL on every "
                "partition that you add");
        }
    }
    return site->data->driver->source->check(site->data, source_tables, count, &session->diagnostics, err);
}

bool source_plan_drop(struct session *session, const struct source_site *site, const struct registration *registration,
                      struct error *err)
{
    struct db *data = site->data;
    if (registration->cd_table != NULL &&
        !data->driver->source->plan_unwatch(data, capture_log_name(data, &session->arena), registration->schema,
                                            registration->name, &session->plan, err)) {
        return false;
    }
    plan_sql(&session->plan, site->capture, "DELETE FROM %C WHERE %R", "ibmsnap_register",
             source_condition(site->capture, registration->schema, registration->name, &session->arena));
    if (registration->cd_table != NULL) {
        plan_sql(&session->plan, site->capture, "DROP TABLE IF EXISTS %C", registration->cd_table);
    }
    return true;
}

bool source_plan_idle_capture(struct session *session, const struct source_site *site, const char *leaving,
                              struct error *err)
{
    struct db *capture = site->capture;
    int64_t idle = 0;
    bool running = false;
    if (!db_number(capture, &idle, err,
                   "SELECT count(*) FROM %C WHERE NOT EXISTS (SELECT 1 FROM %C WHERE route = 'staged' AND NOT (%R))",
                   "ibmsnap_restart", "ibmsnap_pruncntl", leaving) ||
        !capture->driver->locks->is_locked(capture, STAGING_LOCK, &running, err)) {
        return false;
    }
    if (idle == 0 || running) {
        return true;
    }
    plan_alone(&session->plan, capture,
               "UPDATE %C SET commitseq = NULL, token = NULL, history = NULL;\nDELETE FROM %C;\nDELETE FROM %C;\n"
               "UPDATE %C SET state = 'I', cd_old_synchpoint = NULL, cd_new_synchpoint = NULL, synchpoint = NULL",
               "ibmsnap_restart", "spillway_segment", "ibmsnap_uow", "ibmsnap_register");
    return site->data->driver->source->plan_unwatch(site->data, capture_log_name(capture, &session->arena), NULL, NULL,
                                                    &session->plan, err);
}

/* The target's control tables say whether a CCD table that Spillway maintains began with a load. */
static bool read_completeness(const struct source_site *site, struct registration_edit *edit, struct error *err)
{
    const struct dialect *dialect = &site->data->driver->dialect;
    const struct table *notes = schema_find(
        &site->tables, dialect->has_schemas ? DEFAULT_CONTROL_SCHEMA : dialect->default_schema, "spillway_member");
    int64_t incomplete = 0;
    bool ok = notes == NULL || edit->old != NULL || edit->new.structure != SOURCE_CCD ||
              db_number(site->data, &incomplete, err,
                        "SELECT count(*) FROM %T WHERE target_owner = %S AND target_table = %S AND complete = 0", notes,
                        edit->table->schema, edit->table->name);
    edit->new.complete &= incomplete == 0;
    return ok;
}

bool source_edit_registration(struct registration_edits *edits, const struct table *table,
                              struct registration_edit **edit, struct error *err)
{
    *edit = registration_edit_of(edits, table);
    return read_completeness(edits->site, *edit, err);
}

bool sources_register(struct registration_edits *edits, bool allow_keyless_partitions, struct error *err)
{
    struct session *session = edits->session;
    const struct source_site *site = edits->site;
    struct source_table *source_tables = NULL;
    size_t count = 0;
    for (size_t i = 0; edits->by_table != NULL && i < site->tables.count; i++) {
        const struct registration_edit *edit = edits->by_table[i];
        if (edit != NULL && edit->is_staged && registration_is_of_log(&edit->new)) {
            struct source_table *source_table = ARENA_PUSH(&session->arena, source_tables, count);
            *source_table = cd_table_source_table(site->data, edit->table);
            source_table->whole_rows = registration_wants_old_rows(&edit->new);
        }
    }
    return registration_edits_plan(edits, err) &&
           (count == 0 ||
            (sources_check(session, site, source_tables, count, allow_keyless_partitions, err) &&
             site->data->driver->source->plan_watch(site->data, capture_log_name(site->data, &session->arena),
                                                    source_tables, count, &session->plan, err))) &&
           session_execute(session, err);
}

bool source_add(struct session *session, const struct source_request *request, struct error *err)
{
    struct source_site site;
    struct registration_edits edits = {.session = session, .site = &site};
    if (!source_site_open(session, request->source, &site, err) || !source_site_plan(session, &site, err)) {
        return false;
    }
    for (size_t i = 0; i < request->tables.count; i++) {
        const struct table *table = NULL;
        struct registration_edit *edit = NULL;
        if (!table_filter_find(&site, request->tables.items[i], &table, err) ||
            !source_edit_registration(&edits, table, &edit, err)) {
            return false;
        }
        edit->is_staged = true;
        if (!registration_edit_set_options(&edits, edit, &request->options, err)) {
            return false;
        }
    }
    return sources_register(&edits, request->allow_keyless_partitions, err);
}

bool source_find_registration(const struct source_site *site, const char *name, const struct registration **found,
                              struct error *err)
{
    for (size_t i = 0; i < site->registrations.count; i++) {
        *found = &site->registrations.items[i];
        if (table_name_matches(site->data, name, (*found)->schema, (*found)->name)) {
            return true;
        }
    }
    error_set(err, ERROR_STOP, "table %s is not registered at %s", name, site->data->label);
    return error_hint(err, "`spillway source list %s` shows the registered tables", source_arguments(site->data).text);
}

bool source_alter(struct session *session, const struct source_request *request, struct error *err)
{
    struct source_site site;
    struct registration_edits edits = {.session = session, .site = &site};
    const struct registration *registration = NULL;
    const struct table *table = NULL;
    if (!source_site_open(session, request->source, &site, err) ||
        !source_find_registration(&site, request->tables.items[0], &registration, err) ||
        !table_filter_find(&site, request->tables.items[0], &table, err)) {
        return false;
    }
    return registration_edit_set_options(&edits, registration_edit_of(&edits, table), &request->options, err) &&
           sources_register(&edits, true, err);
}

bool source_drop(struct session *session, const char *source, const struct text_list *names, struct error *err)
{
    struct source_site site;
    if (!source_site_open(session, source, &site, err)) {
        return false;
    }
    bool *dropped = ARENA_NEW(&session->arena, bool, site.registrations.count);
    size_t dropped_count = 0;
    for (size_t i = 0; i < names->count; i++) {
        const struct registration *registration = NULL;
        if (!source_find_registration(&site, names->items[i], &registration, err) ||
            !source_require_unused(session, &site, registration, "1 = 1", err)) {
            return false;
        }
        size_t number = (size_t)(registration - site.registrations.items);
        if (!dropped[number] && !source_plan_drop(session, &site, registration, err)) {
            return false;
        }
        dropped_count += !dropped[number];
        dropped[number] = true;
    }
    return session_execute(session, err) &&
           (dropped_count < site.registrations.count ||
            (source_plan_idle_capture(session, &site, "0 = 1", err) && session_execute(session, err)));
}
