#include "define/auto_define.h"

#include "base/log.h"
#include "catalog/tables.h"
#include "define/ddl/propagate.h"
#include "define/ddl/two_way_propagate.h"
#include "define/definition_lock.h"
#include "define/member/exclusions.h"
#include "define/set/bidirectional.h"
#include "define/source/log_retention.h"
#include "define/source/queues.h"
#include "define/source/source_guard.h"
#include "define/source/sources.h"

/*
 * The set and its qualifier are named after the source, so that one target can have several. A set keeps its name when
 * it accepts another source database. If the database was replaced, the set is found by URL, and then stops.
 */
static bool name_set(struct session *session, const struct set_site *site, const char **name, struct error *err)
{
    const struct source_site *source = &site->source;
    struct result known = {0};
    bool is_control = false;
    bool ok =
        catalog_has(site->control, CONTROL_APPLY, &is_control, err) &&
        (!is_control ||
         db_query(site->control, &session->arena, &known, err,
                  "SELECT set_name FROM %C JOIN %C ON name = source_server WHERE set_name LIKE '" SYNC_PREFIX "%%' "
                  "AND apply_qual = set_name AND whos_on_first = 'S' AND capture_schema = %S AND (server_id = %S "
                  "OR url = %S) ORDER BY CASE server_id WHEN %S THEN 0 ELSE 1 END, 1",
                  "ibmsnap_subs_set", "spillway_server", source->data->control_schema, source->identity,
                  source->data->label, source->identity));
    *name = known.row_count > 0 ? result_text(&known, 0, 0)
                                : arena_format(&session->arena, SYNC_PREFIX "%.8s", source->identity);
    return ok;
}

static bool find_set(struct session *session, const struct sync_request *request, struct set_site *site,
                     struct error *err)
{
    struct set *sets = NULL;
    size_t count = 0;
    const char *route = NULL;
    const char *name = NULL;
    source_site_choose_identity(session, &site->source);
    if (!name_set(session, site, &name, err) || !servers_take_route(&session->servers, request->route, &route, err) ||
        !sets_read(site->control, name, name, &session->arena, &sets, &count, err)) {
        return false;
    }
    site->is_new = count == 0;
    if (site->is_new) {
        bool is_prepared = false;
        if (request->load == LOAD_NONE && !log_retention_exists(&site->source, &is_prepared, err)) {
            return false;
        }
        site->set = (struct set){.qualifier = name,
                                 .name = name,
                                 .activate = SET_ACTIVE,
                                 .route = route != NULL                        ? route
                                          : is_prepared || request->is_two_way ? ROUTE_STAGED
                                                                               : ROUTE_DIRECT,
                                 .fire_triggers = request->fire_triggers,
                                 .replace_unfit = request->replace_unfit};
        (void)set_apply_policies(&site->set, &request->policies, &session->arena);
        return true;
    }
    site->set = sets[0];
    if (!members_read(site->control, &site->set, &session->arena, &site->members, &site->member_count, err) ||
        !source_guard_check(session, site, err)) {
        return false;
    }
    if (route != NULL && !text_equal(route, site->set.route)) {
        error_set(err, ERROR_STOP, "these two databases are already joined by the %s route", site->set.route);
        return error_hint(
            err, "leave --via out, or change the route, which reloads the tables: `spillway set alter %s --via %s`",
            set_site_arguments(site).text, shell_word(route).text);
    }
    if (site->set.activate == SET_INACTIVE) {
        error_set(err, ERROR_STOP, "set %s is switched off", name);
        return error_hint(err, "run `spillway set alter %s --activate yes`", set_site_arguments(site).text);
    }
    const char *policies = set_apply_policies(&site->set, &request->policies, &session->arena);
    if (policies[0] != '\0' || (request->fire_triggers && !site->set.fire_triggers) ||
        (request->replace_unfit && !site->set.replace_unfit)) {
        site->set.fire_triggers |= request->fire_triggers;
        site->set.replace_unfit |= request->replace_unfit;
        plan_sql(&session->plan, site->control, "UPDATE %C SET fire_triggers = %d, replace_unfit = %d%R WHERE %R",
                 "ibmsnap_subs_set", site->set.fire_triggers, site->set.replace_unfit, policies,
                 set_condition(site->control, &site->set, &session->arena));
    }
    if (site->member_count > 0 && request->is_two_way && !set_site_has_replicas(site)) {
        error_set(err, ERROR_STOP, "these two databases are already joined one way");
        return error_hint(
            err, "leave --two-way out; or end the one-way copy with `spillway remove %s %s`, and give --replace too",
            source_arguments(site->source.data).text, shell_word(site->target->label).text);
    }
    return bidirectional_check_set(site, &site->set, 0, err);
}

static bool check_renames(const struct source_site *source, const struct text_list *renames, struct error *err)
{
    for (size_t i = 0; i < renames->count; i++) {
        int length = (int)strcspn(renames->items[i], "=");
        bool found = false;
        for (size_t j = 0; j < source->tables.count; j++) {
            const char *schema = source->tables.tables[j].schema;
            found |= strncmp(schema, renames->items[i], (size_t)length) == 0 && schema[length] == '\0';
        }
        if (!found) {
            error_set(err, ERROR_STOP, "%s has no tables in a schema named %.*s", source->data->label, length,
                      renames->items[i]);
            return error_hint(err, "correct --map-schema; the source's default schema is %s",
                              source->data->driver->dialect.default_schema);
        }
    }
    return true;
}

/* The table that a filter's TABLE: prefix names, or NULL if the filter is for all. Moves *text past the prefix. */
static const struct table *filter_table(const struct source_site *source, const char **text, struct arena *arena)
{
    const char *colon = name_find_outside_quotes(*text, ":");
    const char *name = colon != NULL && colon[1] != ':' ? name_plain(*text, (size_t)(colon - *text), arena) : NULL;
    for (const struct table *table = source->tables.tables;
         name != NULL && table < source->tables.tables + source->tables.count; table++) {
        if (table_name_matches(source->data, name, table->schema, table->name)) {
            *text = colon + 1 + strspn(colon + 1, " ");
            return table;
        }
    }
    return NULL;
}

static bool assign_filters(const struct source_site *source, const struct text_list *filters, bool are_columns,
                           bool allows_unused, const struct table_list *tables, struct member_spec *specs,
                           struct arena *arena, struct error *err)
{
    for (size_t i = 0; i < filters->count; i++) {
        const char *text = filters->items[i];
        const struct table *only = filter_table(source, &text, arena);
        bool is_assigned = only == NULL;
        for (size_t j = 0; j < tables->count; j++) {
            struct text_list *list = are_columns ? &specs[j].columns : &specs[j].conditions;
            if (only == NULL || only == tables->items[j]) {
                *ARENA_PUSH(arena, list->items, list->count) = text;
                is_assigned = true;
            }
        }
        if (!is_assigned && !allows_unused) {
            error_set(err, ERROR_STOP, "there is a filter for %s, which is not among the tables to copy", only->label);
            return error_hint(err, "name it with --table, or leave the filter out");
        }
    }
    return true;
}

/* An existing member keeps its target table, and any setting that the command line does not mention. */
static struct requested_member request_member(struct session *session, const struct set_site *site,
                                              const struct table *table, struct member_spec *spec,
                                              const struct sync_request *request)
{
    bool is_explicit = spec->columns.count + spec->conditions.count > 0;
    spec->takes_all = true;
    spec->type = request->is_two_way || set_site_has_replicas(site) ? target_type_numbered(STRUCTURE_REPLICA) : NULL;
    spec->sets_conflict_level = request->conflict_level >= 0;
    spec->conflict_level =
        spec->sets_conflict_level ? (enum conflict_level)request->conflict_level : CONFLICTS_STANDARD;
    const struct pairing usual =
        pairing_default(site->source.data, site->target, table, &request->renames, &session->arena);
    for (struct member *member = site->members; member < site->members + site->member_count; member++) {
        /* A history or an aggregate under a name of its own leaves the table in need of a copy. */
        if (member_has_source(member, table->schema, table->name) &&
            (member_is_copy(member) ||
             pairing_leads_to(&usual, site->target, member->target_schema, member->target_name))) {
            if (spec->conditions.count == 0 && member->predicate != NULL) {
                spec->conditions = (struct text_list){&member->predicate, 1};
            }
            bool is_plain = (member->type->structure == STRUCTURE_COPY || member_is_two_way(member)) &&
                            (member->choice != CHOICE_LISTED || spec->columns.count > 0);
            spec->model = is_plain ? NULL : member;
            return (struct requested_member){{table, member->target_schema, member->target_name}, spec, is_explicit};
        }
    }
    return (struct requested_member){usual, spec, is_explicit};
}

/* A table whose member was dropped comes back only if it is asked for by name, with --replace. */
static bool stays_excluded(struct session *session, const struct sync_request *request, const struct set_site *site,
                           const struct table *table, struct diagnostics *notices)
{
    bool is_named = table_filter_names(site->source.data, &request->tables, table);
    if (is_named && request->options.replace) {
        exclusion_plan_delete(session, site, table);
        return false;
    }
    notices = is_named ? &session->diagnostics : notices;
    diagnostics_add(notices, DIAGNOSTIC_NOTICE, "passing over %s, which was taken out of set %s", table->label,
                    site->set.name);
    diagnostics_fix(notices, "to copy it again, in place of the target's rows, run sync once with --table %s --replace",
                    shell_word(table->label).text);
    return true;
}

static bool plan_sync(struct session *session, const struct sync_request *request, struct set_site *site,
                      size_t *table_count, struct error *err)
{
    struct table_list tables = {0};
    struct diagnostics unwanted = {0};
    /* Skipped tables are reported when the set is created, and not again on every run from cron. */
    struct diagnostics *notices = site->is_new || request->options.check_all ? &session->diagnostics : &unwanted;
    bool selected =
        table_filter_select(session, &site->source, &request->tables, &request->excluded, notices, &tables, err);
    bool *is_excluded = NULL;
    diagnostics_free(&unwanted);
    /* If a member's table is gone, Apply has the better message. */
    if ((!selected && (site->is_new || request->tables.count > 0)) ||
        !check_renames(&site->source, &request->renames, err) || !exclusions_read(session, site, &is_excluded, err)) {
        return false;
    }
    struct member_spec *specs = ARENA_NEW(&session->arena, struct member_spec, tables.count);
    struct requested_member *requested = ARENA_NEW(&session->arena, struct requested_member, tables.count);
    if (!assign_filters(&site->source, &request->conditions, false, false, &tables, specs, &session->arena, err) ||
        !assign_filters(&site->source, &request->columns, true, false, &tables, specs, &session->arena, err)) {
        return false;
    }
    size_t count = 0;
    for (size_t i = 0; i < tables.count; i++) {
        if (is_excluded[tables.items[i] - site->source.tables.tables] &&
            stays_excluded(session, request, site, tables.items[i], notices)) {
            continue;
        }
        /* A table that appears later cannot be in a copy that was made before the first run. */
        if (site->is_new && table_is_logged(tables.items[i])) {
            specs[i].load = request->load;
            specs[i].from = request->from;
        }
        requested[count++] = request_member(session, site, tables.items[i], &specs[i], request);
        if (site->is_new && request->route == NULL &&
            (specs[i].conditions.count > 0 || tables.items[i]->kind == TABLE_VIEW)) {
            site->set.route = ROUTE_STAGED;
        }
    }
    diagnostics_free(&unwanted);
    if (request->conflict_level >= 0 && !request->is_two_way && !set_site_has_replicas(site)) {
        error_set(err, ERROR_USAGE, "--conflict-level is for replicas");
        return error_hint(err, "give --two-way too; the conflicts of a one-way copy follow --on-conflict");
    }
    *table_count = count;
    if (((site->is_new || request->options.check_all) && !queue_check(session, site->set.route, err)) ||
        !set_plan(session, site, err) || !member_plan_add(session, site, requested, count, &request->options, err)) {
        return false;
    }
    queue_plan_limits(session, &site->source, request->route);
    /* The plan runs only if it covers every table that is wanted now. */
    if (site->set.new_table_error != NULL) {
        plan_add(&session->plan, STEP_JOINT, site->control,
                 set_new_table_error_sql(site->control, &site->set, NULL, NULL, &session->arena));
    }
    return true;
}

bool auto_define_add_table(struct session *session, const struct sync_request *request, struct set_site *site,
                           const struct table *table, struct error *err)
{
    struct member_spec spec = {0};
    const struct table_list tables = {&table, 1};
    const struct member_options options = {.allow_keyless_partitions = request->options.allow_keyless_partitions};
    bool *is_excluded = NULL;
    site->added = NULL;
    site->added_count = 0;
    if (!exclusions_read(session, site, &is_excluded, err)) {
        return false;
    }
    if (is_excluded[table - site->source.tables.tables]) {
        return true;
    }
    if (!assign_filters(&site->source, &request->conditions, false, true, &tables, &spec, &session->arena, err) ||
        !assign_filters(&site->source, &request->columns, true, true, &tables, &spec, &session->arena, err)) {
        return false;
    }
    struct requested_member requested = request_member(session, site, table, &spec, request);
    return member_plan_add(session, site, &requested, 1, &options, err) && session_execute(session, err) &&
           members_read(site->control, &site->set, &session->arena, &site->members, &site->member_count, err);
}

/*
 * Propagates DDL before planning, so that a renamed table is not taken for a new one. A change that cannot be
 * propagated is left for --replace, or for Apply to report.
 */
static bool propagate_ddl_first(struct session *session, struct set_site *site, struct error *err)
{
    if (!session_execute(session, err) || !set_site_name_control(session, site, err)) {
        return false;
    }
    /* set_propagate_ddl takes a lock of its own. */
    bool needs_locks = session->needs_locks;
    session->needs_locks = false;
    bool ok = set_propagate_ddl(session, site, &(struct postponed_members){0}, err) &&
              two_way_propagate_ddl(session, site, &(struct two_way_progress){0}, err);
    session->needs_locks = needs_locks;
    diagnostics_free(&session->diagnostics);
    session->plan.count = 0;
    if (!ok && err->kind == ERROR_REWOUND) {
        return source_guard_report(session, site, err);
    }
    return ok || (err->kind != ERROR_CANCELLED &&
                  members_read(site->control, &site->set, &session->arena, &site->members, &site->member_count, err));
}

static bool open_pair(struct session *session, const struct sync_request *request, struct set_site *site,
                      struct error *err)
{
    const char *label = NULL;
    const char *url = NULL;
    *site = (struct set_site){0};
    bool ok = servers_resolve(&session->servers, request->target, &url, err) &&
              db_parse_url(url, &session->arena, &label, err) &&
              source_site_open(session, request->source, &site->source, err) &&
              session_open(session, request->target, DB_DEFERRED, &site->target, err) &&
              session_require_distinct(site->source.data, site->target, err);
    site->control = site->target;
    return ok && find_set(session, request, site, err);
}

static bool warn_of_retained_changes(const struct set_site *site, struct error *err)
{
    bool any = false;
    bool ok = log_retention_exists(&site->source, &any, err);
    if (any) {
        log_warning("%s still keeps changes for `load prepare`, and prunes none after them; if no copy is to come, run "
                    "`spillway load cancel %s`",
                    site->source.data->label, source_arguments(site->source.data).text);
    }
    return ok;
}

static bool drop_excluded(struct session *session, const struct sync_request *request, struct set_site *site,
                          struct error *err)
{
    for (size_t i = site->member_count; i-- > 0;) {
        const struct member *member = &site->members[i];
        bool is_excluded = false;
        for (size_t j = 0; j < request->excluded.count; j++) {
            is_excluded |= table_pattern_matches(site->source.data, request->excluded.items[j], member->source_schema,
                                                 member->source_name, &session->arena);
        }
        if (is_excluded) {
            plan_notice(&session->plan, "--exclude takes table %s out of set %s; its rows stay at the target",
                        member->target_name, site->set.name);
            if (!member_remove(session, site, member, err)) {
                return false;
            }
        }
    }
    return true;
}

bool auto_define_met_migration(const struct set_site *site, const struct error *err)
{
    const struct schema *known = &site->source.tables;
    struct db *source = site->source.data;
    if (err->kind != ERROR_STOP || known->count == 0) {
        return err->kind == ERROR_RESTART;
    }
    SCOPED(arena_free) struct arena arena = {0};
    struct schema present;
    struct error ignored;
    bool differs = false;
    source->driver->sql->rollback(source);
    bool ok = db_describe_source(source, false, &arena, &present, &ignored);
    for (const struct table *table = known->tables; ok && table < known->tables + known->count; table++) {
        const struct table *now = schema_find(&present, table->schema, table->name);
        differs |= !table->is_dropped && (now == NULL || now->is_dropped || now->id != table->id ||
                                          !text_equal(table_signature(now, &arena), table_signature(table, &arena)));
    }
    return differs;
}

struct definition {
    const struct sync_request *request;
    struct set_site *site;
};

/* A new set is locked only once it exists, so that a rejected command leaves nothing behind. */
static bool define(struct session *session, const void *context, struct error *err)
{
    const struct sync_request *request = ((const struct definition *)context)->request;
    struct set_site *site = ((const struct definition *)context)->site;
    size_t table_count = 0;
    bool runs = session_runs_plans(session);
    if (!open_pair(session, request, site, err)) {
        site->source.tables.count = 0;
        return false;
    }
    bool resumes = runs && !site->is_new;
    return (!resumes || qualifier_lock(site->control, site->set.qualifier, err)) &&
           drop_excluded(session, request, site, err) && (!resumes || propagate_ddl_first(session, site, err)) &&
           plan_sync(session, request, site, &table_count, err) && members_execute(session, site, err) &&
           (!runs || !site->is_new ||
            (qualifier_lock(site->control, site->set.qualifier, err) && warn_of_retained_changes(site, err)));
}

bool auto_define_sync(struct session *session, const struct sync_request *request, struct set_site *site,
                      struct error *err)
{
    enum {
        MOST_TRIES = 10
    };
    for (int tries = 1; !definition_lock_run(session, define, &(struct definition){request, site}, err); tries++) {
        if (tries == MOST_TRIES || !session_runs_plans(session) || session->connection_count == 0 ||
            !auto_define_met_migration(site, err)) {
            return false;
        }
        session_reset(session);
    }
    return true;
}

static bool check_source_alone(struct session *session, const struct sync_request *request, size_t *table_count,
                               struct error *err)
{
    struct source_site site;
    struct table_list tables;
    const char *route = NULL;
    if (!servers_take_route(&session->servers, request->route, &route, err) ||
        !source_site_open(session, request->source, &site, err)) {
        return false;
    }
    if (!queue_check(session, route, err)) {
        diagnostics_add_error(&session->diagnostics, err);
    }
    if (!table_filter_select(session, &site, &request->tables, &request->excluded, &session->diagnostics, &tables,
                             err)) {
        diagnostics_add_error(&session->diagnostics, err);
    }
    struct source_table *source_tables = ARENA_NEW(&session->arena, struct source_table, tables.count);
    size_t count = 0;
    for (size_t i = 0; i < tables.count; i++) {
        if (table_is_logged(tables.items[i])) {
            source_tables[count++] = (struct source_table){.table = tables.items[i]};
        }
    }
    *table_count = tables.count;
    return sources_check(session, &site, source_tables, count, request->options.allow_keyless_partitions, err);
}

bool auto_define_check(struct session *session, const struct sync_request *request, size_t *table_count,
                       struct error *err)
{
    struct set_site site;
    if (request->target == NULL) {
        return check_source_alone(session, request, table_count, err);
    }
    if (!open_pair(session, request, &site, err)) {
        return false;
    }
    if (!plan_sync(session, request, &site, table_count, err)) {
        diagnostics_add_error(&session->diagnostics, err);
        return err->kind == ERROR_STOP;
    }
    return true;
}
