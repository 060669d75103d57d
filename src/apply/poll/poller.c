#include "apply/poll/poller.h"

#include <inttypes.h>

#include "apply/poll/ccd_source.h"
#include "apply/poll/view_diff.h"

/* A condensed CCD table keeps rows for deleted keys, which are not part of its current state. */
static const char *live_rows_condition(const struct context *context, size_t member)
{
    const struct registration *registration = context_registration(context, member);
    return registration != NULL && registration->structure == SOURCE_CCD && registration->condensed
               ? "ibmsnap_operation <> 'D'"
               : "1 = 1";
}

static bool is_diffed_view(const struct member *member)
{
    return member->feed == FEED_VIEW && !member->type->aggregates;
}

static bool read_table(struct poll *poll, struct arena *arena, struct error *err)
{
    struct context *context = poll->context;
    const struct projection *projection = &context->table_map.projections[poll->member];
    const char *rest = NULL;
    uint64_t digest = 0;
    poll_start_token(poll, 0, &rest);
    const char *query =
        filter_sql_query(context->db.source, &projection->filter, &(struct filter_input){.table = projection->source},
                         live_rows_condition(context, poll->member), arena);
    if (!poll_scan(poll, context->db.source, query, &digest, err)) {
        return false;
    }
    buffer_add_format(&poll->token, "%016" PRIx64 " %" PRId64, digest, spool_length(&poll->rows));
    bool is_view = is_diffed_view(projection->member);
    poll->is_pending = !text_equal(buffer_text(&poll->token), context->checkpoint.tables[poll->member].poll_token) ||
                       (context->is_bounded && !is_view);
    poll->previous_bytes = rest != NULL && strchr(rest, ' ') != NULL ? strtoll(strchr(rest, ' '), NULL, 10) : 0;
    if (poll->is_pending && !is_view && !projection_require_unique_key(context->db.source, projection, arena, err)) {
        return false;
    }
    if (is_view && rest == NULL && context->checkpoint.tables[poll->member].poll_token != NULL &&
        !member_can_reload(projection->member)) {
        error_set(err, ERROR_STOP,
                  "view %s or its member was redefined, so its changes since the last cycle are unknown",
                  projection->source->label);
        return error_hint(err, "to go on without those changes, run `spillway member alter %s --refresh`",
                          context_member_arguments(context, poll->member).text);
    }
    return projection->member->type->aggregates || (is_view && rest != NULL) || poll_mark_reload(poll, err);
}

/* Checks for pruning, since the stream's reader saw only that there were changes. */
static bool read_changes(struct poll *poll, struct sequence end, struct arena *arena, struct error *err)
{
    struct context *context = poll->context;
    struct db *capture = context->db.capture;
    const struct projection *projection = &context->table_map.projections[poll->member];
    const struct registration *registration = context_registration(context, poll->member);
    const struct cd_layout *layout = cd_table_describe(capture, registration, projection->source, arena);
    struct sequence start =
        sequence_later(context->checkpoint.position.sequence, context->checkpoint.sync_positions[poll->member]);
    int64_t first = 0;
    int64_t is_unpruned = 0;
    uint64_t digest = 0;
    bool ok = db_begin(capture, DB_READ, err) &&
              db_number(capture, &is_unpruned, err,
                        "SELECT count(*) FROM %C WHERE generation = %l AND cd_old_synchpoint <= %P", "ibmsnap_register",
                        registration->generation, &start) &&
              (is_unpruned || error_set(err, ERROR_RESTART, "changes were pruned")) &&
              db_number(capture, &first, err,
                        "SELECT first_intentseq FROM %C WHERE commitseq > %P ORDER BY commitseq, 1 LIMIT 1",
                        "spillway_segment", &start);
    const char *range =
        sql_format(capture, arena, "ibmsnap_intentseq >= %l AND ibmsnap_commitseq > %P AND ibmsnap_commitseq <= %P",
                   first, &start, &end);
    ok = ok &&
         poll_scan(poll, capture,
                   filter_sql_query(capture, &projection->filter,
                                    &(struct filter_input){&layout->table, layout, .has_changes = true}, range, arena),
                   &digest, err);
    poll->is_pending = true;
    poll->source_has_changed = false;
    return db_end(capture, ok, err);
}

bool poller_read(struct poll *poll, struct sequence end, struct error *err)
{
    const struct member *member = &poll->context->members[poll->member];
    SCOPED(arena_free) struct arena arena = {0};
    poll_reset(poll);
    poll->read_at = clock_utc();
    bool ok = member_is_logged(member) ? !poll->source_has_changed || read_changes(poll, end, &arena, err)
              : member->feed == FEED_CCD && !member->type->aggregates ? ccd_source_read(poll, &arena, err)
                                                                      : read_table(poll, &arena, err);
    return ok || error_wrap(err, "reading the rows for target table %s", member->target_name);
}

bool poller_read_all(struct poll *polls, size_t count, struct error *err)
{
    struct db *source = NULL;
    bool ok = true;
    for (struct poll *poll = polls; ok && poll < polls + count; poll++) {
        ok = ccd_source_prepare(poll, err);
    }
    for (struct poll *poll = polls; ok && poll < polls + count; poll++) {
        struct context *context = poll->context;
        if (!member_is_logged(&context->members[poll->member])) {
            ok = source != NULL || db_begin(context->db.source, DB_READ, err);
            source = context->db.source;
            ok = ok && poller_read(poll, context->checkpoint.position.sequence, err);
        }
    }
    return source != NULL ? db_end(source, ok, err) : ok;
}

/* Rewrites an aggregate's two times, which engines format differently. False if the row aggregates no change. */
static bool normalize_times(const struct poll *poll, struct value *row, struct short_text times[2],
                            const struct transaction *transaction)
{
    const struct context *context = poll->context;
    bool is_change_aggregate = member_is_logged(&context->members[poll->member]);
    row += poll_width(poll) - 2;
    for (size_t i = 0; i < 2; i++) {
        if (is_change_aggregate && !value_has_bytes(&row[i])) {
            return false;
        }
        times[i] = text_of_time(is_change_aggregate ? value_time(&row[i])
                                : i == 0            ? poll->read_at
                                                    : transaction->commit_time);
        row[i] = value_text(times[i].text);
    }
    return true;
}

static bool write_rows(const struct poll *poll, const struct transaction *transaction, struct error *err)
{
    bool aggregates = poll->context->members[poll->member].type->aggregates;
    struct spool_reader reader = {0};
    SCOPED(free_at) struct value *row = memory_zeroed(poll_width(poll) * sizeof *row);
    struct cursor record;
    bool ok = true;
    while (ok && (ok = spool_next(&poll->rows, &reader, &record, err)) && record.at != NULL) {
        struct short_text times[2];
        row_decode(&record, row, poll_width(poll));
        if (poll->has_changes) {
            ok = ccd_source_write(poll, row, transaction, err);
        } else if (!aggregates || normalize_times(poll, row, times, transaction)) {
            ok = poll_add(poll, &(struct change){transaction, NULL, row, 0, CHANGE_INSERT}, err);
        }
    }
    buffer_free(&reader.window);
    return ok;
}

/* A history table is never emptied. It gets a truncate row, which says that the whole table follows. */
static bool begin_reload(struct poll *poll, const struct transaction *transaction, struct error *err)
{
    struct context *context = poll->context;
    const struct member *member = &context->members[poll->member];
    bool has_rows = false;
    poll->has_refreshed |= member->complete;
    if (member_can_reload(member)) {
        return poll_clear(poll, transaction, err);
    }
    return !member->complete ||
           (sink_has_rows(poll->sink, poll->member, &has_rows, err) &&
            (!has_rows || poll_add(poll, &(struct change){transaction, .operation = CHANGE_TRUNCATE}, err)));
}

bool poller_write(struct poll *poll, struct error *err)
{
    struct context *context = poll->context;
    const struct member *member = &context->members[poll->member];
    if (!poll->is_pending) {
        return true;
    }
    /* Polled rows have no log position, so the set's own counter numbers them. */
    struct transaction transaction = {sequence_at(1, (uint64_t)++context->checkpoint.intent),
                                      .commit_time = clock_utc()};
    if (member_is_logged(member)) {
        transaction.sequence = (struct sequence){UINT64_MAX, 0};
    }
    bool ok =
        (!poll->is_reload || begin_reload(poll, &transaction, err)) &&
        (is_diffed_view(member) ? view_diff_write(poll, &transaction, err) : write_rows(poll, &transaction, err)) &&
        poll->sink->operations->flush(poll->sink, err);
    if (ok && !member_is_logged(member)) {
        struct buffer token = poll->token;
        poll->token = poll->stored_token;
        poll->stored_token = token;
        ok = checkpoint_store_poll_token(&context->checkpoint, poll->member, buffer_text(&poll->stored_token), err);
    }
    poll_reset(poll);
    return ok;
}
