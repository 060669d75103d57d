#include "admin/operate/rejections.h"

#include "base/format/json.h"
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
    ROW_MESSAGE,
    ROW_NUMBER
};

static bool open_master(struct session *session, const struct set_name *name, struct set_site *site, struct error *err)
{
    struct set *to_master = NULL;
    size_t count = 0;
    if (!set_site_find(session, name, site, err) ||
        !sets_read_to_master(site->control, site->set.qualifier, site->set.name, &session->arena, &to_master, &count,
                             err)) {
        return false;
    }
    if (count == 0) {
        error_set(err, ERROR_STOP, "set %s sends nothing back to its source, so nothing is rejected", site->set.name);
        return error_hint(err, "`spillway exception list %s` shows the conflicts of a one-way set",
                          set_site_arguments(site).text);
    }
    return session_open_server(session, site->control, site->set.source_server, site->set.capture_schema,
                               &site->source.data, err);
}

static json_t *report_row(const struct db *master, const struct result *rows, size_t i, struct arena *arena)
{
    return json_pack(
        "{ss sI so sI so so so so so so so}", "commitseq", sequence_text(result_sequence(rows, i, ROW_COMMITSEQ)).text,
        "number", (json_int_t)result_integer(rows, i, ROW_NUMBER), "time",
        json_of_time(value_time(result_value(rows, i, ROW_TIME))), "code",
        (json_int_t)result_integer(rows, i, ROW_CODE), "table",
        json_of_name(db_table_label(master, result_text(rows, i, ROW_SCHEMA), result_text(rows, i, ROW_TABLE), arena)),
        "operation", json_of_name(result_text(rows, i, ROW_OPERATION)), "key",
        json_of_name(result_text(rows, i, ROW_KEY)), "reason", json_of_name(result_text(rows, i, ROW_MESSAGE)), "old",
        json_of_text(result_text(rows, i, ROW_OLD)), "new", json_of_text(result_text(rows, i, ROW_NEW)), "master",
        json_of_text(result_text(rows, i, ROW_MASTER)));
}

bool rejections_list(struct session *session, const struct set_name *name, size_t most, json_t *list, struct error *err)
{
    struct set_site site;
    struct result rows;
    if (!open_master(session, name, &site, err) ||
        !db_query(site.source.data, &session->arena, &rows, err,
                  "SELECT commitseq, rej_code, commit_time, target_owner, target_table, operation, row_key, old_row,"
                  " new_row, master_row, message, number FROM %C WHERE set_id = %S ORDER BY commitseq DESC, number "
                  "DESC LIMIT %z",
                  "spillway_rejection", site.set.id, most + 1)) {
        return false;
    }
    if (rows.row_count > most) {
        log_warning("only the latest %s rows are listed; give a higher --max-rows", text_of_count((int64_t)most).text);
    }
    for (size_t i = rows.row_count > most ? most : rows.row_count; i-- > 0;) {
        json_array_append_new(list, report_row(site.source.data, &rows, i, &session->arena));
    }
    return true;
}

/* The rejected rows from a row of one transaction to the end of another. */
struct range {
    struct sequence first;
    int64_t first_number;
    struct sequence last;
};

static bool parse_range(const char *starting, const char *through, struct arena *arena, struct range *range,
                        struct error *err)
{
    const char *slash = starting != NULL ? strchr(starting, '/') : NULL;
    *range = (struct range){.last = LAST_SEQUENCE};
    if (through != NULL && !sequence_parse(through, &range->last)) {
        error_set(err, ERROR_USAGE, "--through cannot be \"%s\"", through);
        return error_hint(err, "give the commitseq of a listed rejection");
    }
    if (starting != NULL &&
        (!sequence_parse(arena_copy(arena, starting, strcspn(starting, "/")), &range->first) ||
         (slash != NULL && !text_parse_integer(slash + 1, strlen(slash + 1), &range->first_number)))) {
        error_set(err, ERROR_USAGE, "--starting cannot be \"%s\"", starting);
        return error_hint(err, "give the commitseq of a listed rejection, optionally followed by / and its number");
    }
    return true;
}

static const char *range_condition(const struct set_site *site, const struct range *range, struct arena *arena)
{
    return sql_format(site->source.data, arena,
                      "set_id = %S AND commitseq <= %P\n    AND (commitseq > %P OR commitseq = %P AND number >= %l)",
                      site->set.id, &range->last, &range->first, &range->first, range->first_number);
}

/*
 * Finds the transactions whose rejected rows are all in the range. Ends the range at the last row that exists, so that
 * later rejections keep their records.
 */
static bool find_cleared(struct session *session, const struct set_site *site, struct range *range,
                         struct result *transactions, struct error *err)
{
    struct db *master = site->source.data;
    struct result last;
    if (!db_query(master, &session->arena, &last, err, "SELECT commitseq FROM %C WHERE %R ORDER BY 1 DESC LIMIT 1",
                  "spillway_rejection", range_condition(site, range, &session->arena))) {
        return false;
    }
    range->last = last.row_count > 0 ? result_sequence(&last, 0, 0) : (struct sequence){0};
    return db_query(master, &session->arena, transactions, err,
                    "SELECT commitseq FROM %C WHERE set_id = %S AND commitseq BETWEEN %P AND %P GROUP BY commitseq"
                    " HAVING commitseq > %P OR min(number) >= %l ORDER BY 1",
                    "spillway_rejection", site->set.id, &range->first, &range->last, &range->first,
                    range->first_number);
}

/* All masters of a replica share its UOW table, which does not record which master set a rejection code. */
static bool plan_clearing_codes(struct session *session, const struct set_site *site, struct db *capture,
                                const struct range *range, const struct result *transactions, struct error *err)
{
    enum {
        TRANSACTIONS_PER_STATEMENT = 1000
    };
    int64_t other_masters = 0;
    if (!db_number(capture, &other_masters, err, "SELECT count(*) FROM %C WHERE target_structure = %d AND set_id <> %S",
                   "ibmsnap_pruncntl", STRUCTURE_MASTER, site->set.id)) {
        return false;
    }
    if (other_masters == 0 && sequence_is_zero(range->first)) {
        plan_alone(
            &session->plan, capture,
            "UPDATE %C SET ibmsnap_rej_code = NULL WHERE ibmsnap_rej_code IS NOT NULL AND ibmsnap_commitseq <= %P",
            "ibmsnap_uow", &range->last);
        return true;
    }
    for (size_t first = 0; first < transactions->row_count; first += TRANSACTIONS_PER_STATEMENT) {
        struct sql sql = {.db = capture};
        sql_add(&sql, "UPDATE %C SET ibmsnap_rej_code = NULL WHERE ibmsnap_commitseq IN (", "ibmsnap_uow");
        for (size_t i = first; i < first + TRANSACTIONS_PER_STATEMENT && i < transactions->row_count; i++) {
            const struct sequence commitseq = result_sequence(transactions, i, 0);
            sql_add(&sql, "%,%P", i - first, &commitseq);
        }
        sql_add(&sql, ")");
        plan_take(&session->plan, STEP_ALONE, capture, &sql);
    }
    return true;
}

/*
 * Capture prunes a transaction once its rejection code is cleared. The records are deleted last, so that a second run
 * can finish an interrupted one.
 */
bool rejections_clear(struct session *session, const struct set_name *name, const char *starting, const char *through,
                      struct error *err)
{
    struct set_site site;
    struct source_site replica;
    struct range range;
    struct result transactions;
    int64_t count = 0;
    if (!parse_range(starting, through, &session->arena, &range, err)) {
        return false;
    }
    /* A plan that runs now also clears codes whose records are gone. A saved plan must not reach later rejections. */
    const struct range asked = range;
    if (!open_master(session, name, &site, err) ||
        !session_open_server(session, site.control, site.set.target_server, DEFAULT_CONTROL_SCHEMA, &site.target,
                             err) ||
        !source_site_read(session, site.target, &replica, err) ||
        !find_cleared(session, &site, &range, &transactions, err) ||
        (replica.has_control_tables &&
         !plan_clearing_codes(session, &site, replica.capture, session_runs_plans(session) ? &asked : &range,
                              &transactions, err))) {
        return false;
    }
    const char *which = range_condition(&site, &range, &session->arena);
    if (!db_number(site.source.data, &count, err, "SELECT count(*) FROM %C WHERE %R", "spillway_rejection", which)) {
        return false;
    }
    plan_notice(&session->plan, "this forgets %s rejected row%s", text_of_count(count).text, text_plural(count));
    plan_alone(&session->plan, site.source.data, "DELETE FROM %C WHERE %R", "spillway_rejection", which);
    return session_execute(session, err);
}
