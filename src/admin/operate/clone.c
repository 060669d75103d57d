#include "admin/operate/clone.h"

#include "define/member/members.h"
#include "define/set/statements_events.h"
#include "define/source/sources.h"

/* Maps the default schema of one engine to that of the other. */
static const char *map_schema(const char *schema, const struct driver *from, const struct db *to)
{
    const struct dialect *dialect = &to->driver->dialect;
    return !dialect->has_schemas || text_equal(schema, from->dialect.default_schema) ? dialect->default_schema : schema;
}

static bool find_same_table(const struct source_site *site, const struct driver *from, const char *schema,
                            const char *name, struct arena *arena, const struct table **table, struct error *err)
{
    return table_filter_find(site, arena_format(arena, "%s.%s", map_schema(schema, from, site->data), name), table,
                             err);
}

static bool list_columns(const struct source_site *site, const struct registration *registration, struct arena *arena,
                         struct text_list *names, struct error *err)
{
    const struct table *table = schema_find(&site->tables, registration->schema, registration->name);
    const bool *registered = NULL;
    if (!registration_find_columns(site->data, registration, table, arena, &registered, err)) {
        return false;
    }
    for (size_t i = 0; i < table->column_count; i++) {
        if (registered[i]) {
            text_list_add(names, sql_format(site->data, arena, "%N", table->columns[i].name), arena);
        }
    }
    return true;
}

static bool clone_registration(struct registration_edits *edits, const struct source_site *original,
                               const struct registration *registration, struct error *err)
{
    struct arena *arena = &edits->session->arena;
    const struct table *table = NULL;
    bool is_ccd = registration->structure == SOURCE_CCD;
    struct source_options options = {.before_images = registration->before_images == IMAGES_ASKED,
                                     .splits_updates = registration->splits_updates,
                                     .changes_only = registration->changes_only,
                                     .refresh_only = registration->refresh_only,
                                     .is_ccd = is_ccd,
                                     .complete = is_ccd ? registration->complete : -1,
                                     .disable_refresh = registration->disable_refresh,
                                     .conflict_level = (int)registration->conflict_level,
                                     .recaptures = registration->recaptures};
    if (!fault_require_none(&registration->fault, err) ||
        !find_same_table(edits->site, original->data->driver, registration->schema, registration->name, arena, &table,
                         err) ||
        (registration->choice == CHOICE_LISTED &&
         !list_columns(original, registration, arena, &options.columns, err))) {
        return false;
    }
    struct registration_edit *edit = registration_edit_of(edits, table);
    edit->is_staged = registration->cd_table != NULL;
    return registration_edit_set_options(edits, edit, &options, err);
}

bool clone_source(struct session *session, const char *source, const char *other, const struct text_list *tables,
                  struct error *err)
{
    struct source_site original;
    struct source_site site;
    struct registration_edits edits = {.session = session, .site = &site};
    if (!source_site_open(session, source, &original, err) || !source_site_open(session, other, &site, err) ||
        !session_require_distinct(original.data, site.data, err) || !source_site_plan(session, &site, err)) {
        return false;
    }
    if (original.registrations.count == 0) {
        error_set(err, ERROR_STOP, "%s has no registered tables", original.data->label);
        return error_hint(err, "give the database that has the registrations first");
    }
    for (size_t i = 0; i < (tables->count > 0 ? tables->count : original.registrations.count); i++) {
        const struct registration *registration = tables->count > 0 ? NULL : &original.registrations.items[i];
        if ((registration == NULL && !source_find_registration(&original, tables->items[i], &registration, err)) ||
            !clone_registration(&edits, &original, registration, err)) {
            return false;
        }
    }
    return sources_register(&edits, false, err);
}

/* Does not connect, since the original's server may be gone if the clone replaces it. */
static bool locate_server(struct session *session, struct db *control, const char *name, const char **url,
                          const struct driver **driver, struct error *err)
{
    struct result row;
    if (!db_query(control, &session->arena, &row, err, "SELECT url FROM %C WHERE name = %S", "spillway_server", name)) {
        return false;
    }
    if (row.row_count == 0) {
        error_set(err, ERROR_STOP, "spillway_server at %s has no server named %s", control->label, name);
        return error_hint(err, "correct the set's row in ibmsnap_subs_set");
    }
    *url = servers_locate(&session->servers, name, result_text(&row, 0, 0));
    return db_find_driver(*url, driver, err);
}

static bool clone_members(struct session *session, const struct set_site *original, const struct driver *source,
                          const struct driver *target, struct set_site *site, bool replace, struct error *err)
{
    struct requested_member *orders = ARENA_NEW(&session->arena, struct requested_member, original->member_count);
    struct member_spec *specs = ARENA_NEW(&session->arena, struct member_spec, original->member_count);
    for (size_t i = 0; i < original->member_count; i++) {
        const struct member *member = &original->members[i];
        specs[i].model = member;
        orders[i] = (struct requested_member){
            {NULL, map_schema(member->target_schema, target, site->target), member->target_name}, .spec = &specs[i]};
        if (!fault_require_none(&member->fault, err) ||
            !find_same_table(&site->source, source, member->source_schema, member->source_name, &session->arena,
                             &orders[i].pairing.source, err)) {
            return false;
        }
    }
    return member_plan_add(session, site, orders, original->member_count, &(struct member_options){.replace = replace},
                           err);
}

bool clone_set(struct session *session, const struct clone_request *request, struct error *err)
{
    const struct set_name *name = &request->clone;
    struct set_site original;
    struct set_statements statements;
    const char *source = NULL;
    const char *target = NULL;
    const struct driver *source_driver = NULL;
    const struct driver *target_driver = NULL;
    if (!set_site_find(session, &request->original, &original, err) || !fault_require_none(&original.set.fault, err) ||
        !set_statements_read(original.control, &original.set, &session->arena, &statements, err) ||
        !locate_server(session, original.control, original.set.source_server, &source, &source_driver, err) ||
        !locate_server(session, original.control, original.set.target_server, &target, &target_driver, err)) {
        return false;
    }
    struct set_site site = {.set = original.set};
    site.set.name = name->name;
    site.set.qualifier = name->qualifier != NULL ? name->qualifier : original.set.qualifier;
    session->capture_schema = original.set.capture_schema;
    bool ok = set_plan_new(session, name->control != NULL ? name->control : request->original.control,
                           request->source != NULL ? request->source : source,
                           request->target != NULL || name->control != NULL ? request->target : target, &site, err);
    for (size_t i = 0; ok && i < statements.count; i++) {
        ok = fault_require_none(&statements.items[i].fault, err) &&
             set_statement_plan(session, &site, &statements.items[i], err);
    }
    return ok && clone_members(session, &original, source_driver, target_driver, &site, request->replace, err) &&
           members_execute(session, &site, err);
}
