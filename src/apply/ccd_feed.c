/*
 * Reads a CCD table as a source, in one snapshot: its rows after the last commit sequence that was read, which is the
 * end of the poll's token. A reader of an internal CCD table first loads from the table that it stands for.
 */
#include "apply/poll.h"

struct ccd {
    struct db *db;
    const struct table *table;
    bool is_internal;
    bool is_condensed;
    bool is_ready;       /* its own load is over */
    uint64_t history;    /* changes when it has been filled anew */
    struct value oldest; /* rows up to here have been pruned; or NULL */
    struct value newest; /* of those that may be read; NULL if there are none */
};

static bool find_table(const struct poll *poll, struct ccd *ccd, struct error *err)
{
    const struct run *run = poll->run;
    const struct registration *registration = run_registration(run, poll->member);
    const struct table *source = run->binding.outlines[poll->member].source;
    ccd->is_internal = registration != NULL && registration->structure != SOURCE_CCD;
    ccd->table = registration == NULL ? NULL
                 : !ccd->is_internal  ? source
                 : registration->ccd_table != NULL && registration->ccd_schema != NULL
                     ? schema_find(&run->source_tables, registration->ccd_schema, registration->ccd_table)
                     : NULL;
    if (ccd->table == NULL) {
        error_set(err, ERROR_STOP, "ibmsnap_register shows no CCD table for source table %s",
                  run->members[poll->member].source_name);
        return error_hint(err, "define the member anew, with `spillway member add --replace`");
    }
    ccd->is_condensed = table_is_keyed(ccd->table);
    return true;
}

/* Where Spillway maintains the table, its own notes tell of loads. Anyone else says so in ibmsnap_register. */
static bool read_bounds(const struct poll *poll, struct ccd *ccd, const struct result *registered, struct arena *arena,
                        struct error *err)
{
    struct db *db = ccd->db;
    struct result maintained = {0};
    struct result newest;
    const struct value *synchpoint = result_value(registered, 0, 0);
    struct sql bound = {.db = db};
    if (value_has_data(synchpoint)) {
        sql_add(&bound, " WHERE ibmsnap_commitseq <= ");
        db->driver->target->add_value(&bound, synchpoint, &(struct column){.kind = KIND_BLOB});
    }
    const char *condition = sql_finish(&bound, arena);
    const struct table *notes =
        schema_find(&poll->run->source_tables,
                    db->driver->dialect.has_schemas ? DEFAULT_CONTROL_SCHEMA : db->driver->dialect.default_schema,
                    "spillway_member");
    if ((notes != NULL && !db_query(db, arena, &maintained, err,
                                    "SELECT cut, polled, loader FROM %T WHERE target_owner = %S AND target_table = %S",
                                    notes, ccd->table->schema, ccd->table->name)) ||
        !db_query(db, arena, &newest, err, "SELECT ibmsnap_commitseq FROM %T%R ORDER BY 1 DESC LIMIT 1", ccd->table,
                  condition)) {
        return false;
    }
    if (ccd->is_internal && maintained.row_count == 0) {
        error_set(err, ERROR_STOP, "no member maintains the internal CCD table %s any more", ccd->table->label);
        return error_hint(err, "define this member anew, with `spillway member add --replace`");
    }
    ccd->is_ready = maintained.row_count == 0 || value_has_data(result_value(&maintained, 0, 0)) ||
                    value_has_data(result_value(&maintained, 0, 1));
    ccd->history = maintained.row_count > 0 && (ccd->is_condensed || ccd->is_internal)
                       ? (uint64_t)result_integer(&maintained, 0, 2)
                       : 0;
    ccd->oldest = *result_value(registered, 0, 1);
    ccd->newest = newest.row_count > 0 ? *result_value(&newest, 0, 0) : NULL_VALUE;
    return true;
}

static struct value parse_mark(const char *hex, struct arena *arena)
{
    size_t length = hex != NULL ? strlen(hex) / 2 : 0;
    char *bytes = arena_take(arena, length);
    for (size_t i = 0; i < length; i++) {
        bytes[i] = (char)(text_hex_digit(hex[2 * i]) * 16 + text_hex_digit(hex[2 * i + 1]));
    }
    return value_bytes(VALUE_BLOB, bytes, length);
}

static const char *changes_query(const struct poll *poll, const struct ccd *ccd, const struct value *from,
                                 struct arena *arena)
{
    static const struct column bytes = {.kind = KIND_BLOB};
    const struct db *db = ccd->db;
    const struct derivation *derivation = &poll->run->binding.outlines[poll->member].derivation;
    const struct origin origin = {.table = ccd->table, .has_changes = true};
    struct sql sql = {.db = db};
    sql_add(&sql,
            "SELECT ibmsnap_commitseq, ibmsnap_operation, CAST(ibmsnap_logmarker AS %R), CASE WHEN %R THEN 1 ELSE 0 "
            "END, %R %R WHERE ibmsnap_commitseq > ",
            db_cast_type(db, KIND_TEXT), derivation_condition(db, derivation, &origin, arena),
            derivation_select_list(db, derivation, &origin, arena), derivation_from(db, derivation, &origin, arena));
    db->driver->target->add_value(&sql, from, &bytes);
    sql_add(&sql, " AND ibmsnap_commitseq <= ");
    db->driver->target->add_value(&sql, &ccd->newest, &bytes);
    sql_add(&sql, " ORDER BY ibmsnap_commitseq, ibmsnap_intentseq");
    return sql_finish(&sql, arena);
}

static bool answer_gap(struct poll *poll, const struct ccd *ccd, struct error *err)
{
    const struct member *member = &poll->run->members[poll->member];
    bool is_first = poll->run->standings[poll->member].polled == NULL;
    bool can_fill = ccd->is_internal || ccd->is_condensed || !value_has_data(&ccd->oldest);
    if ((!is_first && !member_can_reload(member)) || (member->complete && !can_fill)) {
        error_set(err, ERROR_STOP, "CCD table %s was pruned or filled anew, so changes to it were missed",
                  ccd->table->label);
        return error_hint(err, "to go on without them, run `spillway member alter --refresh`; a complete copy needs a "
                               "CCD table that has all its rows");
    }
    return poll_start_over(poll, err);
}

static bool read_rows(struct poll *poll, const struct ccd *ccd, struct arena *arena, struct error *err)
{
    const struct outline *outline = &poll->run->binding.outlines[poll->member];
    const char *rest = NULL;
    uint64_t content = 0;
    poll_start_token(poll, ccd->history, &rest);
    struct value mark = parse_mark(rest, arena);
    if (rest == NULL || (value_has_data(&ccd->oldest) && value_compare(&mark, &ccd->oldest) < 0)) {
        mark = parse_mark(NULL, arena);
        if (!answer_gap(poll, ccd, err)) {
            return false;
        }
    }
    bool has_news = value_has_data(&ccd->newest) && value_compare(&mark, &ccd->newest) < 0;
    const struct value *reached = has_news ? &ccd->newest : &mark;
    reached = value_has_data(&ccd->oldest) && value_compare(reached, &ccd->oldest) < 0 ? &ccd->oldest : reached;
    buffer_add_hex(&poll->token, reached->bytes, reached->length);
    poll->is_pending = has_news || poll->starts_over;
    poll->has_changes = !(poll->starts_over && ccd->is_internal && outline->member->complete);
    if (!poll->has_changes) {
        return poll_scan(
            poll, ccd->db,
            derivation_query(ccd->db, &outline->derivation, &(struct origin){.table = outline->source}, "1 = 1", arena),
            &content, err);
    }
    return !has_news || poll_scan(poll, ccd->db, changes_query(poll, ccd, &mark, arena), &content, err);
}

bool poll_prepare(struct poll *poll, struct error *err)
{
    struct run *run = poll->run;
    const struct member *member = &run->members[poll->member];
    arena_free(&poll->arena);
    return member->feed != FEED_CCD ||
           (db_query(run->capture, &poll->arena, &poll->registered, err,
                     "SELECT synchpoint, ccd_old_synchpoint FROM %C WHERE source_owner = %S AND source_table = %S",
                     "ibmsnap_register", member->source_schema, member->source_name) &&
            (poll->registered.row_count > 0 || run_registration(run, poll->member) == NULL ||
             error_set(err, ERROR_RESTART, "the registrations changed")));
}

bool ccd_feed_look(struct poll *poll, struct arena *arena, struct error *err)
{
    struct ccd ccd = {.db = poll->run->source};
    return find_table(poll, &ccd, err) && read_bounds(poll, &ccd, &poll->registered, arena, err) &&
           (!ccd.is_ready || read_rows(poll, &ccd, arena, err));
}

/* A row that fails the predicate may have met it before, which a CCD table does not show. */
bool ccd_feed_write(const struct poll *poll, struct outlet *outlet, const struct value *row,
                    const struct transaction *otherwise, struct error *err)
{
    const struct member *member = &poll->run->members[poll->member];
    const struct value *letter = &row[POLLED_OPERATION];
    int operation = value_has_bytes(letter) && letter->length > 0 ? letter->bytes[0] : '?';
    if (strchr("IUDT", operation) == NULL) {
        error_set(err, ERROR_STOP, "the CCD table that target table %s is fed from has the operation '%c'",
                  member->target_name, operation);
        return error_hint(err, "ibmsnap_operation must be I, U, D or T");
    }
    bool passes = row[POLLED_VERDICT].integer != 0 || operation == CHANGE_TRUNCATE;
    if (!passes && !member_can_reload(member)) {
        return true;
    }
    struct transaction transaction = {sequence_from_value(&row[POLLED_COMMITSEQ]), 0,
                                      value_time(&row[POLLED_LOGMARKER])};
    transaction.sequence = sequence_is_zero(transaction.sequence) ? otherwise->sequence : transaction.sequence;
    struct change change = {&transaction, .operation = passes ? (enum operation)operation : CHANGE_DELETE};
    *(change.operation == CHANGE_DELETE ? &change.before : &change.after) = (struct value *)row + POLLED_FIRST_COLUMN;
    if (operation == CHANGE_TRUNCATE && member_can_reload(member)) {
        return poll_clear(poll, outlet, &transaction, err);
    }
    return outlet_add(outlet, poll->member, &change, err);
}
