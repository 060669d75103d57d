#include "apply/poll/ccd_source.h"

#include "base/log.h"

struct ccd {
    struct db *db;
    const struct table *table;
    struct ccd_address address;
    struct ccd_bounds bounds;
};

static bool find_table(const struct poll *poll, struct ccd *ccd, struct error *err)
{
    const struct context *context = poll->context;
    const struct registration *registration = context_registration(context, poll->member);
    const struct table *source = context->table_map.projections[poll->member].source;
    ccd->address.is_internal = registration != NULL && registration->structure != SOURCE_CCD;
    ccd->table = registration == NULL        ? NULL
                 : !ccd->address.is_internal ? source
                 : registration->ccd_table != NULL && registration->ccd_schema != NULL
                     ? schema_find(&context->catalog.tables, registration->ccd_schema, registration->ccd_table)
                     : NULL;
    if (ccd->table == NULL) {
        error_set(err, ERROR_STOP, "ibmsnap_register shows no CCD table for source table %s",
                  context->members[poll->member].source_name);
        poll_hint_redefine(poll, "", "", err);
        return false;
    }
    const struct member *member = &context->members[poll->member];
    ccd->address =
        (struct ccd_address){member->source_schema,
                             member->source_name,
                             ccd->table->schema,
                             ccd->table->name,
                             ccd->address.is_internal,
                             table_is_keyed(ccd->table),
                             schema_find(&context->catalog.tables, ccd_bounds_checkpoint_schema(context->db.source),
                                         "spillway_member") != NULL};
    return true;
}

bool ccd_source_locate(const struct poll *poll, struct ccd_address *address, struct error *err)
{
    struct ccd ccd = {0};
    bool ok = find_table(poll, &ccd, err);
    *address = ccd.address;
    return ok;
}

static struct value parse_commitseq(const char *hex, struct arena *arena)
{
    return value_from_hex(hex != NULL ? hex : "", hex != NULL ? strlen(hex) : 0, arena);
}

static const char *changes_query(const struct poll *poll, const struct ccd *ccd, const struct value *from,
                                 struct arena *arena)
{
    static const struct column bytes = {.kind = KIND_BLOB};
    const struct db *db = ccd->db;
    const struct filter_sql *filter = &poll->context->table_map.projections[poll->member].filter;
    const struct filter_input input = {.table = ccd->table, .has_changes = true};
    struct sql sql = {.db = db};
    sql_add(&sql,
            "SELECT ibmsnap_commitseq, ibmsnap_operation, CAST(ibmsnap_logmarker AS %R), CASE WHEN %R THEN 1 ELSE 0 "
            "END, %R %R WHERE ibmsnap_commitseq > ",
            db_cast_type(db, KIND_TEXT), filter_sql_condition(db, filter, &input, arena),
            filter_sql_select_list(db, filter, &input, arena), filter_sql_from(db, filter, &input, arena));
    db->driver->target->add_value(&sql, from, &bytes);
    sql_add(&sql, " AND ibmsnap_commitseq <= ");
    db->driver->target->add_value(&sql, &ccd->bounds.newest, &bytes);
    sql_add(&sql, " ORDER BY ibmsnap_commitseq, ibmsnap_intentseq");
    return sql_finish(&sql, arena);
}

static bool reload_or_stop(struct poll *poll, const struct ccd *ccd, struct error *err)
{
    const struct member *member = &poll->context->members[poll->member];
    bool is_first = poll->context->checkpoint.tables[poll->member].poll_token == NULL;
    bool has_all_rows = ccd->address.is_internal || ccd->address.is_condensed || !value_has_data(&ccd->bounds.oldest);
    if ((!is_first && !member_can_reload(member)) || (member->complete && !has_all_rows)) {
        error_set(err, ERROR_STOP, "CCD table %s was pruned or reloaded before this set had read all its changes",
                  ccd->table->label);
        return error_hint(err,
                          "to go on without those changes, run `spillway member alter %s --refresh`; a complete copy "
                          "needs a CCD table that has all its rows",
                          context_member_arguments(poll->context, poll->member).text);
    }
    return poll_mark_reload(poll, err);
}

static uint32_t epoch_of(const struct value *commitseq)
{
    return sequence_epoch(sequence_from_value(commitseq));
}

static bool has_missed_changes(const struct ccd_bounds *bounds, const struct value *last_read)
{
    bool is_of_another_log = bounds->is_maintained && value_has_data(&bounds->newest) &&
                             epoch_of(last_read) > epoch_of(&bounds->newest) &&
                             epoch_of(last_read) > epoch_of(&bounds->oldest);
    return is_of_another_log || (value_has_data(&bounds->oldest) && value_compare(last_read, &bounds->oldest) < 0);
}

static bool read_rows(struct poll *poll, const struct ccd *ccd, struct arena *arena, struct error *err)
{
    const struct projection *projection = &poll->context->table_map.projections[poll->member];
    const char *stored = NULL;
    uint64_t digest = 0;
    poll_start_token(poll, ccd->bounds.load_id, &stored);
    struct value last_read = parse_commitseq(stored, arena);
    if (stored == NULL || has_missed_changes(&ccd->bounds, &last_read)) {
        last_read = parse_commitseq(NULL, arena);
        if (!reload_or_stop(poll, ccd, err)) {
            return false;
        }
    }
    bool has_new_rows = value_has_data(&ccd->bounds.newest) && value_compare(&last_read, &ccd->bounds.newest) < 0;
    const struct value *reached = has_new_rows ? &ccd->bounds.newest : &last_read;
    reached = value_has_data(&ccd->bounds.oldest) && value_compare(reached, &ccd->bounds.oldest) < 0
                  ? &ccd->bounds.oldest
                  : reached;
    buffer_add_hex(&poll->token, reached->bytes, reached->length);
    poll->is_pending = has_new_rows || poll->is_reload;
    poll->has_changes = !(poll->is_reload && ccd->address.is_internal && projection->member->complete);
    if (!poll->has_changes) {
        return poll_scan(poll, ccd->db,
                         filter_sql_query(ccd->db, &projection->filter,
                                          &(struct filter_input){.table = projection->source}, "1 = 1", arena),
                         &digest, err);
    }
    return !has_new_rows || poll_scan(poll, ccd->db, changes_query(poll, ccd, &last_read, arena), &digest, err);
}

bool ccd_source_prepare(struct poll *poll, struct error *err)
{
    struct context *context = poll->context;
    const struct member *member = &context->members[poll->member];
    arena_free(&poll->arena);
    return member->feed != FEED_CCD ||
           (ccd_bounds_read_registration(context->db.capture, member->source_schema, member->source_name, &poll->arena,
                                         &poll->registered, err) &&
            (poll->registered.row_count > 0 || context_registration(context, poll->member) == NULL ||
             error_set(err, ERROR_RESTART, "the registrations changed")));
}

bool ccd_source_read(struct poll *poll, struct arena *arena, struct error *err)
{
    struct ccd ccd = {.db = poll->context->db.source};
    if (!find_table(poll, &ccd, err) ||
        !ccd_bounds_read(ccd.db, &ccd.address, &poll->registered, arena, &ccd.bounds, err)) {
        return false;
    }
    if (ccd.address.is_internal && !ccd.bounds.is_maintained) {
        error_set(err, ERROR_STOP, "no member maintains the internal CCD table %s any more", ccd.table->label);
        return poll_hint_redefine(poll, "", "", err);
    }
    if (!ccd.bounds.is_ready && poll->bounds_digest != ccd_bounds_digest(&ccd.bounds)) {
        log_notice("set %s waits for the load of CCD table %s", poll->context->set->name, ccd.table->label);
    }
    poll->bounds_digest = ccd_bounds_digest(&ccd.bounds);
    poll->awaits_load = !ccd.bounds.is_ready;
    return !ccd.bounds.is_ready || read_rows(poll, &ccd, arena, err);
}

/* A NULL synchpoint is left alone, since it means that the table is being loaded. */
bool ccd_source_report(const struct context *context, int64_t synchtime, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(sql_free) struct sql sql = {.db = context->db.capture};
    for (size_t i = 0; i < context->table_map.count; i++) {
        const struct member *member = &context->members[i];
        const char *token =
            member->feed == FEED_CCD && !member->type->aggregates ? context->checkpoint.tables[i].poll_token : NULL;
        struct value last_read =
            parse_commitseq(token != NULL && strchr(token, ' ') != NULL ? strchr(token, ' ') + 1 : NULL, &arena);
        struct sequence reached = sequence_from_value(&last_read);
        if (!sequence_is_zero(reached)) {
            sql_add(&sql,
                    "UPDATE %C SET synchpoint = %P, synchtime = %W WHERE set_id = %S AND %R AND synchpoint <> %P;",
                    "ibmsnap_pruncntl", &reached, synchtime, context->set->id,
                    member_condition(context->db.capture, member, &arena), &reached);
        }
    }
    return sql.text.length == 0 || db_run(context->db.capture, err, "%R", sql_text(&sql));
}

/* A row that fails the predicate becomes a delete, since a CCD table does not show whether the old row passed. */
bool ccd_source_write(const struct poll *poll, const struct value *row, const struct transaction *fallback,
                      struct error *err)
{
    const struct member *member = &poll->context->members[poll->member];
    const struct value *letter = &row[POLLED_OPERATION];
    int operation = value_has_bytes(letter) && letter->length > 0 ? letter->bytes[0] : '?';
    if (operation == RANGE_START || operation_has_range(operation)) {
        error_set(err, ERROR_STOP,
                  "the source CCD table of target table %s records that a partition's rows came or went",
                  member->target_name);
        return error_hint(err, "its rows with the operations L, and P or Q, give the range. Put that range right at "
                               "the target, and then delete those two rows");
    }
    if (strchr("IUDT", operation) == NULL) {
        error_set(err, ERROR_STOP, "the source CCD table of target table %s has a row with the operation '%c'",
                  member->target_name, operation);
        return error_hint(err, "ibmsnap_operation must be I, U, D or T");
    }
    bool passes = row[POLLED_PASSES_FILTER].integer != 0 || operation == CHANGE_TRUNCATE;
    if (!passes && !member_can_reload(member)) {
        return true;
    }
    struct transaction transaction = {sequence_from_value(&row[POLLED_COMMITSEQ]),
                                      .commit_time = value_time(&row[POLLED_LOGMARKER])};
    transaction.sequence = sequence_is_zero(transaction.sequence) ? fallback->sequence : transaction.sequence;
    struct change change = {&transaction, .operation = passes ? (enum operation)operation : CHANGE_DELETE};
    *(change.operation == CHANGE_DELETE ? &change.before : &change.after) = (struct value *)row + POLLED_FIRST_COLUMN;
    if (operation == CHANGE_TRUNCATE && member_can_reload(member)) {
        return poll_clear(poll, &transaction, err);
    }
    return poll_add(poll, &change, err);
}
