#include "admin/sources.h"

#include "capture/capture.h"
#include "capture/cd_table.h"

bool sources_check(struct admin *admin, const struct source_site *site, const struct tap *taps, size_t count,
                   bool allow_keyless_partitions, struct error *err)
{
    for (size_t i = 0; !allow_keyless_partitions && i < count; i++) {
        const struct table *table = taps[i].table;
        if (table->kind == TABLE_PARTITIONED && !table_is_keyed(table)) {
            findings_add(&admin->findings, FINDING_PROBLEM,
                         "partitioned table %s has no usable primary key, so once it is replicated the "
                         "application's updates and deletes would fail in each new partition",
                         table->label);
            findings_fix(
                &admin->findings,
                "add a primary key; or give --allow-keyless-partitions, and set REPLICA IDENTITY FULL on every "
                "partition that you add");
        }
    }
    return site->data->driver->source->check(site->data, taps, count, &admin->findings, err);
}

static const char *which_table(struct admin *admin, const struct source_site *site, const char *schema,
                               const char *name)
{
    return sql_format(site->capture, &admin->arena, "source_owner = %S AND source_table = %S", schema, name);
}

void source_plan_registration(struct admin *admin, const struct source_site *site, const struct table *table,
                              bool staged)
{
    struct db *capture = site->capture;
    struct plan *plan = &admin->plan;
    const struct registration *old = registrations_find(&site->registrations, table->schema, table->name);
    const char *old_cd_table = old != NULL ? old->cd_table : NULL;
    struct registration new = {.signature = table_signature(table, &admin->arena)};
    if (old != NULL && text_equal(old->signature, new.signature) && (old_cd_table != NULL || !staged)) {
        return;
    }
    if (old_cd_table != NULL) {
        plan_sql(plan, capture, "DROP TABLE IF EXISTS %C", old_cd_table);
    }
    if (staged || old_cd_table != NULL) {
        cd_table_plan(capture, &new, table, plan);
    }
    const char *cd_owner = new.cd_table != NULL ? capture->control_schema : NULL;
    if (old == NULL) {
        plan_sql(
            plan, capture,
            "INSERT INTO %C (source_owner, source_table, cd_owner, cd_table, before_img_prefix, signature, generation)"
            " VALUES (%S, %S, %S, %S, %S, %S, %l)",
            "ibmsnap_register", table->schema, table->name, cd_owner, new.cd_table, new.before_prefix, new.signature,
            new.generation);
        return;
    }
    /* Staged members lose their synchpoints, which tells them that the old CD table's changes are gone. */
    const char *which = which_table(admin, site, table->schema, table->name);
    plan_sql(plan, capture,
             "UPDATE %C SET cd_owner = %S, cd_table = %S, before_img_prefix = %S, signature = %S, generation = %l, "
             "state = 'I',"
             " state_info = NULL, cd_old_synchpoint = NULL, cd_new_synchpoint = NULL WHERE %R",
             "ibmsnap_register", cd_owner, new.cd_table, new.before_prefix, new.signature, new.generation, which);
    plan_sql(plan, capture, "UPDATE %C SET synchpoint = NULL WHERE %R AND route = 'staged'", "ibmsnap_pruncntl", which);
}

bool source_plan_drop(struct admin *admin, const struct source_site *site, const struct registration *registration,
                      struct error *err)
{
    struct db *data = site->data;
    if (registration->cd_table != NULL &&
        !data->driver->source->plan_forget(data, capture_log_name(data, &admin->arena), registration->schema,
                                           registration->name, &admin->plan, err)) {
        return false;
    }
    plan_sql(&admin->plan, site->capture, "DELETE FROM %C WHERE %R", "ibmsnap_register",
             which_table(admin, site, registration->schema, registration->name));
    if (registration->cd_table != NULL) {
        plan_sql(&admin->plan, site->capture, "DROP TABLE IF EXISTS %C", registration->cd_table);
    }
    return true;
}

bool source_plan_idle_capture(struct admin *admin, const struct source_site *site, const char *leaving,
                              struct error *err)
{
    struct db *capture = site->capture;
    int64_t idle = 0;
    bool running = false;
    if (!db_number(capture, &idle, err,
                   "SELECT count(*) FROM %C WHERE NOT EXISTS (SELECT 1 FROM %C WHERE route = 'staged' AND NOT (%R))",
                   "ibmsnap_restart", "ibmsnap_pruncntl", leaving) ||
        !capture->driver->is_locked(capture, CAPTURE_LOCK, &running, err)) {
        return false;
    }
    if (idle == 0 || running) {
        return true;
    }
    plan_alone(&admin->plan, capture,
               "UPDATE %C SET commitseq = NULL, token = NULL, history = NULL;\nDELETE FROM %C;\nDELETE FROM %C;\n"
               "UPDATE %C SET state = 'I', cd_old_synchpoint = NULL, cd_new_synchpoint = NULL, synchpoint = NULL",
               "ibmsnap_restart", "spillway_segment", "ibmsnap_uow", "ibmsnap_register");
    return site->data->driver->source->plan_forget(site->data, capture_log_name(capture, &admin->arena), NULL, NULL,
                                                   &admin->plan, err);
}

bool admin_source_add(struct admin *admin, const char *source, const struct text_list *names,
                      bool allow_keyless_partitions, struct error *err)
{
    struct source_site site;
    struct tap *taps = ARENA_NEW(&admin->arena, struct tap, names->count);
    size_t count = 0;
    if (!source_site_open(admin, source, &site, err) || !source_site_plan(admin, &site, err)) {
        return false;
    }
    for (size_t i = 0; i < names->count; i++) {
        const struct table *table = NULL;
        if (!select_table(&site, names->items[i], &table, err)) {
            return false;
        }
        size_t earlier = 0;
        while (earlier < count && taps[earlier].table != table) {
            earlier++;
        }
        if (earlier == count) {
            taps[count++] = cd_table_tap(site.data, table);
            source_plan_registration(admin, &site, table, true);
        }
    }
    return sources_check(admin, &site, taps, count, allow_keyless_partitions, err) &&
           site.data->driver->source->plan_watch(site.data, capture_log_name(site.data, &admin->arena), taps, count,
                                                 &admin->plan, err) &&
           admin_carry_out(admin, err);
}

static bool find_registration(const struct source_site *site, const char *name, const struct registration **found,
                              struct error *err)
{
    for (size_t i = 0; i < site->registrations.count; i++) {
        *found = &site->registrations.items[i];
        if (name_means(site->data, name, (*found)->schema, (*found)->name)) {
            return true;
        }
    }
    error_set(err, ERROR_STOP, "table %s is not registered at %s", name, site->data->label);
    return error_hint(err, "`spillway source list` shows the tables that are");
}

bool admin_source_alter(struct admin *admin, const char *source, const char *name, bool disable_refresh,
                        struct error *err)
{
    struct source_site site;
    const struct registration *registration = NULL;
    if (!source_site_open(admin, source, &site, err) || !find_registration(&site, name, &registration, err)) {
        return false;
    }
    plan_sql(&admin->plan, site.capture, "UPDATE %C SET disable_refresh = %d WHERE %R", "ibmsnap_register",
             disable_refresh, which_table(admin, &site, registration->schema, registration->name));
    return admin_carry_out(admin, err);
}

bool admin_source_drop(struct admin *admin, const char *source, const struct text_list *names, struct error *err)
{
    struct source_site site;
    if (!source_site_open(admin, source, &site, err)) {
        return false;
    }
    bool *dropped = ARENA_NEW(&admin->arena, bool, site.registrations.count);
    size_t dropped_count = 0;
    for (size_t i = 0; i < names->count; i++) {
        const struct registration *registration = NULL;
        struct result users;
        if (!find_registration(&site, names->items[i], &registration, err) ||
            !db_query(site.capture, &admin->arena, &users, err, "SELECT set_name, cntl_server FROM %C WHERE %R",
                      "ibmsnap_pruncntl", which_table(admin, &site, registration->schema, registration->name))) {
            return false;
        }
        if (users.row_count > 0) {
            error_set(err, ERROR_STOP, "table %s is the source of a member of set %s, at %s", names->items[i],
                      result_text(&users, 0, 0), result_text(&users, 0, 1));
            return error_hint(err, "drop that member first, with `spillway member drop`");
        }
        size_t number = (size_t)(registration - site.registrations.items);
        if (!dropped[number] && !source_plan_drop(admin, &site, registration, err)) {
            return false;
        }
        dropped_count += !dropped[number];
        dropped[number] = true;
    }
    return admin_carry_out(admin, err) &&
           (dropped_count < site.registrations.count ||
            (source_plan_idle_capture(admin, &site, "0 = 1", err) && admin_carry_out(admin, err)));
}
