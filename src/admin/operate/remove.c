#include "admin/operate/remove.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/task.h"
#include "define/set/bidirectional.h"
#include "define/set/set_alter.h"
#include "define/source/log_retention.h"
#include "define/source/queues.h"
#include "define/source/sources.h"

/* A process that has just ended may take a moment to release its locks. */
#define RELEASE_TIMEOUT (2 * SECOND)

static bool refuse_running(const char *what, struct error *err)
{
    error_set(err, ERROR_STOP, "%s is still running", what);
    return error_hint(err, "stop the `spillway sync`, `apply` or `capture` process, then run this again");
}

static bool require_stopped(struct db *db, const char *lock, const char *what, struct error *err)
{
    bool released = false;
    return db_await_release(db, lock, RELEASE_TIMEOUT, &released, err) && (released || refuse_running(what, err));
}

static bool require_logs_idle(struct session *session, const struct source_site *site, struct log_state **logs,
                              size_t *count, struct error *err)
{
    for (int64_t deadline = clock_steady() + RELEASE_TIMEOUT;;) {
        if (!site->data->driver->source->list_logs(site->data, &session->arena, logs, count, err)) {
            return false;
        }
        const char *active = NULL;
        for (size_t i = 0; i < *count; i++) {
            active = (*logs)[i].active ? (*logs)[i].name : active;
        }
        if (active == NULL) {
            return true;
        }
        if (clock_steady() > deadline) {
            return refuse_running(arena_format(&session->arena, "the reader of log %s", active), err);
        }
        if (!task_sleep(50 * MILLISECOND, err)) {
            return false;
        }
    }
}

/* Drops the database's identity and our schema or files, unless the database keeps another role. */
static bool plan_drop_identity(struct session *session, struct db *data, bool keeps_a_role, struct error *err)
{
    bool has_identity = false;
    if (keeps_a_role) {
        return true;
    }
    if (!catalog_has(data, CONTROL_IDENTITY, &has_identity, err)) {
        return false;
    }
    if (has_identity) {
        catalog_plan_drop(data, CONTROL_IDENTITY, &session->plan);
    }
    return data->driver->storage->plan_cleanup(data, catalog_table_names(&session->arena), &session->plan, err);
}

/* If the source has other Capture schemas, drops only this schema's Capture log and the logs of its own sets. */
static bool drop_logs(struct session *session, const struct source_site *site, struct error *err)
{
    struct log_state *logs = NULL;
    size_t count = 0;
    struct result own = {0};
    const char *capture_log = capture_log_name(site->data, &session->arena);
    if (!require_stopped(site->capture, STAGING_LOCK, "Capture", err) ||
        !site->data->driver->source->list_logs(site->data, &session->arena, &logs, &count, err) ||
        (site->has_control_tables &&
         !db_query(site->capture, &session->arena, &own, err, "SELECT DISTINCT set_id FROM %C", "ibmsnap_pruncntl"))) {
        return false;
    }
    bool other_schemas = false;
    for (size_t i = 0; i < site->tables.count; i++) {
        const struct table *table = &site->tables.tables[i];
        other_schemas |=
            strstr(table->name, "spillway_identity") != NULL &&
            !(text_equal(table->name, control_schema_table(site->data, "spillway_identity", &session->arena)) &&
              (!site->data->driver->dialect.has_schemas || text_equal(table->schema, site->data->control_schema)));
    }
    if ((!other_schemas && !require_logs_idle(session, site, &logs, &count, err)) ||
        !queues_drop_unread(session, site, "1 = 1", err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        bool ours = !other_schemas || text_equal(logs[i].name, capture_log);
        for (size_t j = 0; j < own.row_count; j++) {
            ours |= strstr(logs[i].name, result_text(&own, j, 0)) != NULL;
        }
        if (ours &&
            !(site->data->driver->source->plan_unwatch(site->data, logs[i].name, NULL, NULL, &session->plan, err) &&
              session_execute(session, err))) {
            return false;
        }
    }
    /* Also drops what an interrupted set-up left behind, which belongs to no listed log. */
    return site->data->driver->source->plan_unwatch(site->data, capture_log, NULL, NULL, &session->plan, err) &&
           session_execute(session, err);
}

static bool clean_source(struct session *session, const struct source_site *site, struct error *err)
{
    bool is_control = false;
    bool is_target = false;
    if (!catalog_has(site->data, CONTROL_APPLY, &is_control, err) ||
        !catalog_has(site->data, CONTROL_TARGET, &is_target, err)) {
        return false;
    }
    for (size_t i = 0; i < site->registrations.count; i++) {
        if (site->registrations.items[i].cd_table != NULL) {
            plan_sql(&session->plan, site->capture, "DROP TABLE IF EXISTS %C", site->registrations.items[i].cd_table);
        }
    }
    if (site->has_control_tables) {
        catalog_plan_drop(site->capture, CONTROL_CAPTURE, &session->plan);
    }
    return (db_same(site->data, site->capture) || plan_drop_identity(session, site->capture, false, err)) &&
           plan_drop_identity(session, site->data, is_control || is_target, err) && session_execute(session, err);
}

/* Drops the registrations that only the sets which meet the condition use. */
static bool plan_unused_registrations(struct session *session, const struct source_site *site, const char *condition,
                                      struct error *err)
{
    struct result unused;
    if (!db_query(site->capture, &session->arena, &unused, err,
                  "SELECT source_owner, source_table FROM %C WHERE %R EXCEPT"
                  " SELECT source_owner, source_table FROM %C WHERE NOT (%R)",
                  "ibmsnap_pruncntl", condition, "ibmsnap_pruncntl", condition)) {
        return false;
    }
    for (size_t i = 0; i < unused.row_count; i++) {
        const struct registration *registration =
            registrations_find(&site->registrations, result_text(&unused, i, 0), result_text(&unused, i, 1));
        if (registration != NULL && !source_plan_drop(session, site, registration, err)) {
            return false;
        }
    }
    return session_execute(session, err);
}

/* The sets to remove between a source and one target. */
struct removal {
    struct db *target;
    const struct removal *reverse_of; /* if set, only the other direction of that removal's sets is removed */
    struct result set_ids;            /* of the sets from this source to this target */
    const char *condition;            /* selects the rows of those sets */
    struct set *sets;                 /* all that the target controls */
    size_t set_count;
    int64_t other_positions;
    bool is_two_way; /* the other direction is removed too */
};

static bool find_removed_sets(struct session *session, const struct source_site *site, struct removal *removal,
                              struct error *err)
{
    struct db *target = removal->target;
    bool is_target = false;
    if (!catalog_has(target, CONTROL_TARGET, &is_target, err) ||
        !sets_read(target, NULL, NULL, &session->arena, &removal->sets, &removal->set_count, err) ||
        (is_target &&
         !(db_query(target, &session->arena, &removal->set_ids, err,
                    "SELECT set_id FROM %C WHERE source_id = %S AND %R", "spillway_position", site->identity,
                    removal->reverse_of != NULL ? removal->reverse_of->condition : "1 = 1") &&
           db_number(target, &removal->other_positions, err, "SELECT count(*) - %z FROM %C", removal->set_ids.row_count,
                     "spillway_position")))) {
        return false;
    }
    struct sql condition = {.db = site->capture};
    sql_add(&condition, "set_id IN (''");
    for (size_t i = 0; i < removal->set_ids.row_count; i++) {
        sql_add(&condition, ", %S", result_text(&removal->set_ids, i, 0));
    }
    sql_add(&condition, ")");
    removal->condition = sql_finish(&condition, &session->arena);
    return true;
}

static const struct set *find_set(const struct removal *removal, size_t row)
{
    for (size_t i = 0; i < removal->set_count; i++) {
        if (text_equal(removal->sets[i].id, result_text(&removal->set_ids, row, 0))) {
            return &removal->sets[i];
        }
    }
    return NULL;
}

static bool clean_target(struct session *session, const struct removal *removal, struct error *err)
{
    struct db *target = removal->target;
    struct source_site as_source;
    size_t sets_left = removal->set_count;
    for (size_t i = 0; i < removal->set_ids.row_count; i++) {
        const struct set *set = find_set(removal, i);
        set_plan_delete_rows(session, set != NULL ? set : &(struct set){.id = result_text(&removal->set_ids, i, 0)},
                             set != NULL ? target : NULL, target);
        sets_left -= set != NULL;
        if (set == NULL && !removal->is_two_way) {
            plan_notice(&session->plan, "one of the sets has another control server: drop the set there too");
        }
    }
    if (sets_left == 0 && removal->set_count > 0) {
        catalog_plan_drop(target, CONTROL_APPLY, &session->plan);
    }
    if (removal->other_positions == 0 && removal->set_ids.row_count > 0) {
        catalog_plan_drop(target, CONTROL_TARGET, &session->plan);
    }
    return source_site_read(session, target, &as_source, err) &&
           plan_drop_identity(session, target,
                              sets_left > 0 || removal->other_positions > 0 || as_source.has_control_tables, err) &&
           session_execute(session, err);
}

static bool remove_direction(struct session *session, const struct source_site *site, struct removal removal,
                             struct error *err)
{
    struct db *target = removal.target;
    int64_t remaining = 0;
    if (site->has_control_tables && !db_number(site->capture, &remaining, err, "SELECT count(*) FROM %C WHERE NOT (%R)",
                                               "ibmsnap_pruncntl", removal.condition)) {
        return false;
    }
    if (removal.set_ids.row_count == 0 && remaining > 0) {
        error_set(err, ERROR_STOP, "nothing is replicated from %s to %s", site->data->label, target->label);
        return error_hint(err,
                          "check the two URLs; `spillway remove %s` ends replication to all targets of that source",
                          source_arguments(site->data).text);
    }
    for (size_t i = 0; i < removal.set_ids.row_count; i++) {
        const struct set *set = find_set(&removal, i);
        if (!require_stopped(target, set_lock_name(result_text(&removal.set_ids, i, 0), &session->arena),
                             set != NULL ? arena_format(&session->arena, "set %s", set->name) : "a set", err)) {
            return false;
        }
    }
    if (remaining == 0) {
        if (!drop_logs(session, site, err)) {
            return false;
        }
        if (site->has_control_tables) {
            plan_alone(&session->plan, site->capture, "DELETE FROM %C", "ibmsnap_pruncntl");
        }
        return clean_target(session, &removal, err) && clean_source(session, site, err);
    }
    if (!plan_unused_registrations(session, site, removal.condition, err)) {
        return false;
    }
    for (size_t i = 0; i < removal.set_ids.row_count; i++) {
        if (!set_plan_detach_source(session, site, result_text(&removal.set_ids, i, 0), false, err) ||
            !session_execute(session, err)) {
            return false;
        }
    }
    return clean_target(session, &removal, err);
}

/* A two-way set has the same id at both ends. Both directions are removed, whichever database is named first. */
static bool remove_target(struct session *session, const struct source_site *site, struct db *target, struct error *err)
{
    struct removal to_target = {.target = target};
    struct removal to_source = {.target = site->data, .reverse_of = &to_target, .is_two_way = true};
    struct source_site other;
    if (!find_removed_sets(session, site, &to_target, err) || !source_site_read(session, target, &other, err) ||
        !find_removed_sets(session, &other, &to_source, err)) {
        return false;
    }
    to_target.is_two_way = to_source.set_ids.row_count > 0;
    if (to_target.is_two_way) {
        bidirectional_warn_of_unsent(session, "its tables");
    }
    return (!to_target.is_two_way || remove_direction(session, &other, to_source, err)) &&
           remove_direction(session, site, to_target, err);
}

bool remove_replication(struct session *session, const char *source, const char *target, struct error *err)
{
    struct source_site site;
    struct db *target_db = NULL;
    if (!source_site_open(session, source, &site, err) ||
        (target != NULL && !(session_open(session, target, DB_EXISTING, &target_db, err) &&
                             session_require_distinct(site.data, target_db, err))) ||
        !(target != NULL ? remove_target(session, &site, target_db, err)
                         : drop_logs(session, &site, err) && clean_source(session, &site, err))) {
        return false;
    }
    if (session_runs_plans(session)) {
        log_info(site.identity != NULL ? "removed replication from %s; the replicated rows stay"
                                       : "%s is not a source; there was nothing to remove",
                 site.data->label);
    }
    return true;
}

bool remove_prepared_load(struct session *session, const char *source, struct error *err)
{
    struct source_site site;
    bool any = false;
    if (!source_site_open(session, source, &site, err) || !log_retention_exists(&site, &any, err)) {
        return false;
    }
    if (!any) {
        error_set(err, ERROR_STOP, "%s keeps no changes for `load prepare`", site.data->label);
        return error_hint(err, "`spillway status %s` shows the sets that read it", source_arguments(site.data).text);
    }
    return plan_unused_registrations(session, &site,
                                     sql_format(site.capture, &session->arena, "set_id = %S", LOG_RETENTION_ID), err) &&
           set_plan_detach_source(session, &site, LOG_RETENTION_ID, false, err) && session_execute(session, err);
}
