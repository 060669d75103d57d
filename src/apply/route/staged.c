/* The staged route: the set reads what Capture has written to the CD tables. */
#include "apply/route/capture_handshake.h"
#include "apply/route/subscription.h"
#include "capture/staging/cd_reader.h"

/* Changes that are staged already lack before images, so adding them helps only a table that is not loaded yet. */
static enum outcome add_before_images(struct context *context, size_t member, struct error *err)
{
    const struct table *table = context->table_map.projections[member].source;
    const struct registration *registration = context_registration(context, member);
    struct registration wider = *registration;
    bool has_added = false;
    wider.before_images = IMAGES_KEPT;
    if (!checkpoint_is_loaded(&context->checkpoint, member) &&
        context->members[member].state != MEMBER_MANUALLY_LOADED &&
        !cd_table_widen(context->db.capture, registration, &wider, table, &has_added, err)) {
        return OUTCOME_FAILED;
    }
    if (!has_added) {
        error_record(err, ERROR_STOP, "target table %s needs the before images of table %s, which are not captured",
                     context->members[member].target_name, table->label);
        error_record_hint(
            err, "run `spillway source alter %s --before-images`, then `spillway member alter %s --refresh`",
            context_source_arguments(context, table).text, context_member_arguments(context, member).text);
    }
    return outcome_if(has_added, OUTCOME_REBIND);
}

static enum outcome check_registration(struct context *context, size_t member, struct error *err)
{
    const struct projection *projection = &context->table_map.projections[member];
    const struct registration *registration = context_registration(context, member);
    struct arena *arena = &context->arena;
    if (registration == NULL ||
        cd_table_describe(context->db.capture, registration, projection->source, arena) == NULL) {
        return outcome_of(captured_check_columns(context, member, NULL, err));
    }
    if (!captured_check_columns(context, member,
                                table_match_signature(projection->source, registration->signature, arena), err)) {
        return OUTCOME_FAILED;
    }
    return projection->needs_images && registration->before_images == IMAGES_OF_KEY
               ? add_before_images(context, member, err)
               : OUTCOME_CONTINUE;
}

static enum outcome find_gaps(struct context *context, struct error *err)
{
    return captured_find_gaps(context, check_registration, err);
}

/* The first transaction after that time which all tables have yet to apply. Its sequence is zero if there is none. */
static bool find_next_transaction(struct context *context, int64_t time, struct transaction *next, struct error *err)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    struct sequence after = sequence_later(checkpoint->position.sequence, checkpoint_latest_sync(checkpoint));
    struct result row;
    if (!db_query(context->db.capture, &context->arena, &row, err,
                  "SELECT ibmsnap_commitseq, ibmsnap_logmarker FROM %C WHERE ibmsnap_commitseq > %P AND "
                  "ibmsnap_logmarker > %W ORDER BY 1 LIMIT 1",
                  "ibmsnap_uow", &after, time)) {
        return false;
    }
    *next = row.row_count > 0 ? (struct transaction){result_sequence(&row, 0, 0),
                                                     .commit_time = text_parse_time(result_text(&row, 0, 1))}
                              : (struct transaction){0};
    return true;
}

/* Moves *until back to just before the first transaction that is later than the time. */
static bool end_at_time(struct context *context, int64_t time, struct sequence *until, bool *has_moved,
                        struct error *err)
{
    struct transaction next;
    if (!find_next_transaction(context, time, &next, err)) {
        return false;
    }
    *has_moved =
        !sequence_is_zero(next.sequence) && (sequence_is_zero(*until) || !sequence_before(*until, next.sequence));
    *until = *has_moved ? sequence_just_before(next.sequence) : *until;
    return true;
}

static bool open_reader(struct context *context, struct read_goal *goal, struct reader **reader, struct error *err)
{
    struct cycle *cycle = context->cycle;
    int64_t blocking = context->set->timing.blocking;
    struct transaction first = {0};
    bool ends_with_period = false;
    if (!captured_find_goal(context, goal, err) ||
        (cycle->end_of_period != 0 &&
         !end_at_time(context, cycle->end_of_period, &goal->until, &ends_with_period, err)) ||
        (blocking > 0 && !find_next_transaction(context, 0, &first, err)) ||
        (first.commit_time != 0 &&
         !end_at_time(context, first.commit_time + blocking - 1, &goal->until, &cycle->is_sliced, err))) {
        return false;
    }
    if (context->is_bounded && sequence_before(goal->until, checkpoint_latest_sync(&context->checkpoint))) {
        return true;
    }
    struct cd_request request = {context->table_map.source_tables,
                                 context->table_map.source_table_count,
                                 context->checkpoint.position,
                                 cycle->end_of_period != 0 || blocking > 0 ? goal->until : (struct sequence){0},
                                 .until = context->is_bounded ? goal->until : (struct sequence){0},
                                 .starts_at_snapshot = context_is_background(context)};
    struct db *own = NULL;
    return db_open_again(context->db.source, DB_CAPTURE, &own, err) && cd_reader_open(own, &request, reader, err);
}

const struct route staged_route = {.has_change_tables = true,
                                   .encodings = ENCODINGS_BY_TABLE,
                                   .read_registrations = subscription_read_registrations,
                                   .find_gaps = find_gaps,
                                   .start_at = captured_start_at,
                                   .join = captured_join,
                                   .open_reader = open_reader};
