#include "define/source/log_retention.h"

#include "capture/source_log.h"
#include "define/member/start_position_mark.h"
#include "define/source/sources.h"

static const char *which_row(const struct db *capture, const struct member *member, struct arena *arena)
{
    return sql_format(capture, arena, "set_id = %S AND %R", LOG_RETENTION_ID,
                      source_condition(capture, member->source_schema, member->source_name, arena));
}

static bool request_handshakes(struct session *session, const struct source_site *site, const struct table_list *tables,
                               struct error *err)
{
    const struct set set = {"",
                            "(load prepare)",
                            LOG_RETENTION_ID,
                            .target_server = "",
                            .route = ROUTE_STAGED,
                            .capture_schema = site->data->control_schema};
    struct restart_point restart;
    struct sequence present;
    if (!capture_start_log(site->data, ROUTE_STAGED, NULL, &restart, err)) {
        return false;
    }
    for (size_t i = 0; i < tables->count; i++) {
        const struct table *table = tables->items[i];
        const struct member member = {
            table->schema,     table->name,     table->schema, table->name, target_type_numbered(STRUCTURE_COPY),
            .condensed = true, .complete = true};
        plan_sql(&session->plan, site->capture, "%R;\nUPDATE %C SET synchpoint = %P WHERE %R AND synchpoint IS NULL",
                 member_pruncntl_insert(site->capture, &set, &member, "", &session->arena), "ibmsnap_pruncntl",
                 &(struct sequence){0}, which_row(site->capture, &member, &session->arena));
    }
    /* Opening a snapshot waits for the transactions that wrote before their tables were captured. */
    return session_execute(session, err) &&
           start_position_current(site->data, &set, tables->items[0], sequence_epoch(restart.position.sequence),
                                  &present, err);
}

bool log_retention_start(struct session *session, const char *source, const struct text_list *wanted,
                         const struct text_list *excluded, bool allow_keyless_partitions, struct error *err)
{
    struct source_site site;
    struct registration_edits edits = {.session = session, .site = &site, .takes_ccd_as_table = true};
    struct table_list selected;
    struct table_list logged = {0};
    if (!source_site_open(session, source, &site, err) || !source_site_plan(session, &site, err) ||
        !table_filter_select(session, &site, wanted, excluded, &session->diagnostics, &selected, err)) {
        return false;
    }
    for (size_t i = 0; i < selected.count; i++) {
        struct registration_edit *edit = registration_edit_of(&edits, selected.items[i]);
        edit->is_staged = registration_is_of_log(&edit->new);
        if (edit->is_staged) {
            *ARENA_PUSH(&session->arena, logged.items, logged.count) = selected.items[i];
        }
        if (edit->is_staged && !table_is_keyed(selected.items[i])) {
            diagnostics_add(&session->diagnostics, DIAGNOSTIC_WARNING,
                            "table %s has no key, so its copy can only start at an exact log position",
                            selected.items[i]->label);
            diagnostics_fix(&session->diagnostics,
                            "note that position for --from; or leave the table out here and in the first "
                            "sync, and let a later one load it with --replace");
        }
    }
    if (logged.count == 0) {
        error_set(err, ERROR_STOP, "none of these tables of %s has a log whose changes could be kept",
                  site.data->label);
        return error_hint(err, "let Apply load them");
    }
    return sources_register(&edits, allow_keyless_partitions, err) &&
           (!session_runs_plans(session) || request_handshakes(session, &site, &logged, err));
}

bool log_retention_exists(const struct source_site *site, bool *any, struct error *err)
{
    *any = false;
    return !site->has_control_tables || db_flag(site->capture, any, err, "SELECT count(*) FROM %C WHERE set_id = %S",
                                                "ibmsnap_pruncntl", LOG_RETENTION_ID);
}

/* Capture commits nothing past a pending hand-shake, so its answer will be its restart point. */
bool log_retention_find(const struct source_site *site, const struct member *member, struct arena *arena,
                        struct sequence *point, struct error *err)
{
    struct db *capture = site->capture;
    struct result row = {0};
    bool ok = !site->has_control_tables ||
              db_query(capture, arena, &row, err,
                       "SELECT CASE WHEN synchpoint >= %P THEN synchpoint ELSE (SELECT commitseq FROM %C) END FROM %C "
                       "WHERE %R AND synchpoint IS NOT NULL",
                       &first_real_sequence, "ibmsnap_restart", "ibmsnap_pruncntl", which_row(capture, member, arena));
    *point = ok && row.row_count > 0 ? result_sequence(&row, 0, 0) : (struct sequence){0};
    return ok;
}

const char *log_retention_transfer_sql(const struct set_site *site, const struct member *member, struct arena *arena)
{
    const struct db *capture = site->source.capture;
    const char *retained = which_row(capture, member, arena);
    return sql_format(
        capture, arena,
        "UPDATE %C SET synchpoint = (SELECT synchpoint FROM (SELECT DISTINCT synchpoint FROM %C WHERE %R) reserved)\n"
        "    WHERE set_id = %S AND %R AND synchpoint IS NULL;\nDELETE FROM %C WHERE %R",
        "ibmsnap_pruncntl", "ibmsnap_pruncntl", retained, site->set.id, member_condition(capture, member, arena),
        "ibmsnap_pruncntl", retained);
}
