#include "admin/rejections.h"

#include "admin/replicas.h"
#include "base/json.h"
#include "base/log.h"

enum {
    ROW_COMMITSEQ,
    ROW_CODE,
    ROW_TIME,
    ROW_SCHEMA,
    ROW_TABLE,
    ROW_OPERATION,
    ROW_KEY,
    ROW_OLD,
    ROW_NEW,
    ROW_MASTER,
    ROW_MESSAGE
};

static bool find_replicas(struct admin *admin, const struct set_name *name, struct set_site *site, struct error *err)
{
    struct set *ways_back = NULL;
    size_t count = 0;
    if (!set_site_find(admin, name, site, err) ||
        !sets_read_ways_back(site->control, site->set.qualifier, site->set.name, &admin->arena, &ways_back, &count,
                             err)) {
        return false;
    }
    if (count == 0) {
        error_set(err, ERROR_STOP, "set %s sends nothing back to its source, so nothing is rejected", site->set.name);
        return error_hint(err, "`spillway exception list` shows the conflicts of a one-way set");
    }
    return admin_open_server(admin, site->control, site->set.source_server, site->set.capture_schema,
                             &site->source.data, err);
}

static json_t *report_row(const struct db *master, const struct result *rows, size_t i, struct arena *arena)
{
    return json_pack(
        "{ss so sI so so so so so so so}", "commitseq", sequence_text(result_sequence(rows, i, ROW_COMMITSEQ)).text,
        "time", json_of_time(value_time(result_value(rows, i, ROW_TIME))), "code",
        (json_int_t)result_integer(rows, i, ROW_CODE), "table",
        json_of_name(db_table_label(master, result_text(rows, i, ROW_SCHEMA), result_text(rows, i, ROW_TABLE), arena)),
        "operation", json_of_name(result_text(rows, i, ROW_OPERATION)), "key",
        json_of_name(result_text(rows, i, ROW_KEY)), "reason", json_of_name(result_text(rows, i, ROW_MESSAGE)), "old",
        json_of_text(result_text(rows, i, ROW_OLD)), "new", json_of_text(result_text(rows, i, ROW_NEW)), "master",
        json_of_text(result_text(rows, i, ROW_MASTER)));
}

bool admin_rejections(struct admin *admin, const struct set_name *name, size_t most, json_t *list, struct error *err)
{
    struct set_site site;
    struct result rows;
    if (!find_replicas(admin, name, &site, err) ||
        !db_query(
            site.source.data, &admin->arena, &rows, err,
            "SELECT commitseq, rej_code, commit_time, target_owner, target_table, operation, row_key, old_row,"
            " new_row, master_row, message FROM %C WHERE set_id = %S ORDER BY commitseq DESC, number DESC LIMIT %z",
            "spillway_rejection", site.set.id, most + 1)) {
        return false;
    }
    if (rows.row_count > most) {
        log_warning("only the latest %s rows are listed; give a higher --max-rows", text_of_count((int64_t)most).text);
    }
    for (size_t i = rows.row_count > most ? most : rows.row_count; i-- > 0;) {
        json_array_append_new(list, report_row(site.source.data, &rows, i, &admin->arena));
    }
    return true;
}

/* The replica's one UOW table serves all its masters, and does not say which of them gave a code. */
static bool plan_unmarking(struct admin *admin, const struct set_site *site, const struct source_site *replica,
                           struct sequence *last, struct error *err)
{
    enum {
        UNITS_A_STATEMENT = 1000
    };
    struct db *capture = replica->capture;
    int64_t other_masters = 0;
    struct result units;
    if (!db_number(capture, &other_masters, err, "SELECT count(*) FROM %C WHERE target_structure = %d AND set_id <> %S",
                   "ibmsnap_pruncntl", STRUCTURE_MASTER, site->set.id)) {
        return false;
    }
    if (other_masters == 0) {
        plan_alone(
            &admin->plan, capture,
            "UPDATE %C SET ibmsnap_rej_code = NULL WHERE ibmsnap_rej_code IS NOT NULL AND ibmsnap_commitseq <= %P",
            "ibmsnap_uow", last);
        return true;
    }
    if (!db_query(site->source.data, &admin->arena, &units, err,
                  "SELECT DISTINCT commitseq FROM %C WHERE set_id = %S AND commitseq <= %P ORDER BY 1",
                  "spillway_rejection", site->set.id, last)) {
        return false;
    }
    /* What is rejected from here on keeps its record, or its code could never be cleared. */
    *last = (struct sequence){0};
    for (size_t first = 0; first < units.row_count; first += UNITS_A_STATEMENT) {
        struct sql sql = {.db = capture};
        sql_add(&sql, "UPDATE %C SET ibmsnap_rej_code = NULL WHERE ibmsnap_commitseq IN (", "ibmsnap_uow");
        for (size_t i = first; i < first + UNITS_A_STATEMENT && i < units.row_count; i++) {
            *last = result_sequence(&units, i, 0);
            sql_add(&sql, "%,%P", i - first, last);
        }
        sql_add(&sql, ")");
        plan_take(&admin->plan, STEP_ALONE, capture, &sql);
    }
    return true;
}

/* Capture prunes a unit of work once it has no code. The record goes last, so that a second run can finish a first. */
bool admin_rejections_clear(struct admin *admin, const struct set_name *name, const char *through, struct error *err)
{
    struct set_site site;
    struct source_site replica;
    struct sequence last = LAST_SEQUENCE;
    if (through != NULL && !sequence_parse(through, &last)) {
        error_set(err, ERROR_USAGE, "--through cannot be \"%s\"", through);
        return error_hint(err, "give a commitseq that `spillway rejection list` shows");
    }
    if (!find_replicas(admin, name, &site, err) ||
        !admin_open_server(admin, site.control, site.set.target_server, DEFAULT_CONTROL_SCHEMA, &site.target, err) ||
        !source_site_read(admin, site.target, &replica, err) ||
        (replica.has_control_tables && !plan_unmarking(admin, &site, &replica, &last, err))) {
        return false;
    }
    plan_alone(&admin->plan, site.source.data, "DELETE FROM %C WHERE set_id = %S AND commitseq <= %P",
               "spillway_rejection", site.set.id, &last);
    return admin_carry_out(admin, err);
}
