#include "define/source/source_site.h"

#include "define/plan_file/pending_catalog.h"

static bool read_control_tables(struct session *session, struct db *data, struct source_site *site, struct error *err)
{
    const char *capture_identity = NULL;
    *site = (struct source_site){.data = data};
    session->hint_names.source = arena_text(&session->arena, source_arguments(data).text);
    if (!db_require_source(data, err)) {
        return false;
    }
    if (!db_open_again(data, DB_CAPTURE, &site->capture, err)) {
        return false;
    }
    session_adopt(session, site->capture);
    db_remember_like(site->capture, data);
    if ((!db_same(data, site->capture) && !session_begin_reading(session, site->capture, err)) ||
        !catalog_read_identity(data, &session->arena, &site->identity, err) ||
        !catalog_read_identity(site->capture, &session->arena, &capture_identity, err) ||
        !catalog_has(site->capture, CONTROL_CAPTURE, &site->has_control_tables, err)) {
        return false;
    }
    /* A SQLite file restored from before its registration has no identity, but Capture's own file still has it. */
    site->identity = site->identity != NULL ? site->identity : capture_identity;
    return !site->has_control_tables || registrations_read(site->capture, &session->arena, &site->registrations, err);
}

bool source_site_read(struct session *session, struct db *data, struct source_site *site, struct error *err)
{
    if (!read_control_tables(session, data, site, err) ||
        !db_describe_source(data, false, &session->arena, &site->tables, err)) {
        return false;
    }
    if (session->pending_catalog != NULL) {
        site->identity = site->identity != NULL ? site->identity : session_planned_identity(session, data);
        pending_catalog_merge(session, site);
    }
    return true;
}

bool source_site_open_without_tables(struct session *session, const char *argument, struct source_site *site,
                                     struct error *err)
{
    struct db *data = NULL;
    return session_open_in_schema(session, argument, session->capture_schema, DB_EXISTING, &data, err) &&
           read_control_tables(session, data, site, err);
}

bool source_site_open(struct session *session, const char *argument, struct source_site *site, struct error *err)
{
    struct db *data = NULL;
    return session_open_in_schema(session, argument, session->capture_schema, DB_EXISTING, &data, err) &&
           source_site_read(session, data, site, err);
}

bool source_site_of_set(struct session *session, struct db *control, const struct set *set, struct source_site *site,
                        struct error *err)
{
    struct db *data = NULL;
    return session_open_server(session, control, set->source_server, set->capture_schema, &data, err) &&
           source_site_read(session, data, site, err);
}

void source_site_choose_identity(struct session *session, struct source_site *site)
{
    site->identity = site->identity != NULL ? site->identity : arena_text(&session->arena, text_random(32).text);
}

bool source_site_plan(struct session *session, struct source_site *site, struct error *err)
{
    const char *capture_identity = NULL;
    return session_plan_identity(session, site->data, site->identity, &site->identity, err) &&
           session_plan_identity(session, site->capture, site->identity, &capture_identity, err) &&
           pending_catalog_plan_tables(session, site->capture, CONTROL_CAPTURE, err);
}
