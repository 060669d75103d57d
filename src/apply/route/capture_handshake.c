#include "apply/route/capture_handshake.h"

#include "apply/core/drain.h"
#include "apply/core/reload.h"
#include "apply/core/schema_watch.h"
#include "apply/route/subscription.h"
#include "base/fail_point.h"
#include "capture/source_log.h"

#define CAPTURE_POLL (20 * MILLISECOND)
#define CAPTURE_TIMEOUT (10 * SECOND)

static bool read_restart_point(const struct context *context, struct restart_point *restart, struct error *err)
{
    return restart_point_read(context->db.capture, context->set->route, restart, err);
}

bool captured_check_columns(const struct context *context, size_t member, const bool *captured, struct error *err)
{
    const struct projection *projection = &context->table_map.projections[member];
    const struct table *table = projection->source;
    if (captured == NULL) {
        error_set(err, ERROR_STOP, "source table %s is not registered%s as it is now", table->label,
                  context->route->has_change_tables ? " for staging" : "");
        return error_hint(err, "run `spillway source add %s`", context_source_arguments(context, table).text);
    }
    for (size_t i = 0; i < table->column_count; i++) {
        if (projection->used[i] && !captured[i]) {
            error_set(err, ERROR_STOP, "target table %s needs column %s of table %s, which is not registered",
                      projection->member->target_name, table->columns[i].name, table->label);
            return error_hint(err, "run `spillway source alter %s --add-columns %s`",
                              context_source_arguments(context, table).text, shell_word(table->columns[i].name).text);
        }
    }
    return true;
}

/* Capture serves the table that a member's row in `subscribed` names, and moves that row when the table is renamed. */
static bool check_kept(struct context *context, size_t member, const struct result *subscribed, size_t *row,
                       struct error *err)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    const struct member *defined = &context->members[member];
    struct sequence needed = sequence_later(checkpoint->position.sequence, checkpoint->sync_positions[member]);
    const struct registration *registration = context_registration(context, member);
    if (!checkpoint_is_loaded(checkpoint, member)) {
        return true;
    }
    if (sequence_before(needed, registration->oldest)) {
        return reload_after_gap(context, member, registration_gap_cause(registration->gap_cause), err);
    }
    if (!member_find_row(subscribed, defined, row)) {
        return reload_after_gap(context, member,
                                "the table was registered again, or its synchpoint in ibmsnap_pruncntl was reset", err);
    }
    return member_has_source(defined, result_text(subscribed, *row, 2), result_text(subscribed, *row, 3)) ||
           (schema_watch_check(context, err) &&
            reload_after_gap(context, member, "its row in ibmsnap_pruncntl names another source table", err));
}

enum outcome captured_find_gaps(struct context *context, registration_check *check, struct error *err)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    struct restart_point restart;
    struct result subscribed;
    if (!read_restart_point(context, &restart, err) ||
        !capture_check_log(context->db.source, context->set->route, &restart, err) ||
        !db_query(context->db.capture, &context->arena, &subscribed, err,
                  "SELECT target_owner, target_table, source_owner, source_table FROM %C"
                  " WHERE set_id = %S AND route = %S AND synchpoint IS NOT NULL ORDER BY 1, 2",
                  "ibmsnap_pruncntl", context->set->id, context->set->route)) {
        return OUTCOME_FAILED;
    }
    if (checkpoint_has_position(checkpoint) && !text_equal(checkpoint->position.token, restart.history)) {
        return outcome_of(capture_fail_cold_start(context->db.capture, context->set->route, err));
    }
    enum outcome outcome =
        outcome_of(!checkpoint_has_position(checkpoint) || reload_check_log_switch(context, restart.moved_from, err));
    for (size_t i = 0, row = 0; outcome == OUTCOME_CONTINUE && i < checkpoint->count; i++) {
        if (member_is_logged(&context->members[i]) && (outcome = check(context, i, err)) == OUTCOME_CONTINUE) {
            outcome = outcome_of(check_kept(context, i, &subscribed, &row, err));
        }
    }
    return outcome;
}

bool captured_start_at(struct context *context, size_t member, struct sequence point, bool *is_kept, struct error *err)
{
    struct position *position = &context->checkpoint.position;
    struct restart_point restart;
    if (!read_restart_point(context, &restart, err)) {
        return false;
    }
    *is_kept = sequence_epoch(point) == sequence_epoch(restart.position.sequence) &&
               !sequence_before(point, context_registration(context, member)->oldest);
    if (*is_kept && !checkpoint_has_synced_table(&context->checkpoint)) {
        /* Capture may not have reached the point yet. */
        position->sequence = sequence_before(restart.position.sequence, point) ? restart.position.sequence : point;
        memcpy(position->token, restart.history, TOKEN_SIZE);
    }
    return true;
}

/* A load need not wait for Capture's answer: Capture sees a request before it commits any later change. */
bool captured_join(struct context *context, struct error *err)
{
    const struct table_map *table_map = &context->table_map;
    struct db *source = context->db.source;
    struct source_table *watched = ARENA_NEW(&context->arena, struct source_table, table_map->count);
    bool needs_loads = checkpoint_needs_loads(&context->checkpoint);
    size_t count = 0;
    for (size_t i = 0; i < table_map->count; i++) {
        if (member_is_logged(&context->members[i]) &&
            (needs_loads || table_map->source_tables[table_map->source_table_of[i]].wants_old_rows)) {
            projection_add_source_table(source, &table_map->projections[i], context->set, watched, &count);
        }
    }
    if (count > 0 && !source_log_watch(source, set_log_name(context->set, &context->arena), watched, count, err)) {
        return false;
    }
    if (!needs_loads) {
        return true;
    }
    struct restart_point restart;
    if (!capture_start_log(source, context->set->route, NULL, &restart, err) ||
        !subscription_request_loads(context, &(struct sequence){0}, err)) {
        return false;
    }
    fail_point("staged.after_request");
    struct position start = {.sequence = restart.position.sequence};
    memcpy(start.token, restart.history, TOKEN_SIZE);
    bool needs_position = checkpoint_has_synced_table(&context->checkpoint);
    for (size_t i = 0; i < table_map->count; i++) {
        needs_position |= table_load_has_begun(checkpoint_table(&context->checkpoint, i));
    }
    return needs_position || checkpoint_store_position(&context->checkpoint, &start, err);
}

/* With `may_give_up`, the wait also ends when Capture makes no progress. */
static bool await_capture(struct context *context, struct sequence goal, bool may_give_up,
                          struct restart_point *restart, struct error *err)
{
    struct backoff backoff = {0};
    for (int64_t moved_at = clock_steady();
         sequence_before(restart->delivered, goal) && (!may_give_up || clock_steady() < moved_at + CAPTURE_TIMEOUT);) {
        struct sequence earlier = restart->delivered;
        if (!task_sleep(backoff_next(&backoff, MILLISECOND, CAPTURE_POLL), err) ||
            !read_restart_point(context, restart, err)) {
            return false;
        }
        moved_at = sequence_before(earlier, restart->delivered) ? clock_steady() : moved_at;
    }
    return true;
}

bool captured_is_running(struct context *context, bool *is_running, struct error *err)
{
    *is_running = context->embedded_capture != NULL;
    return *is_running || capture_is_running(context->db.capture, context->set->route, is_running, err);
}

bool captured_catch_up(struct context *context, struct sequence *reached, struct error *err)
{
    struct restart_point restart;
    struct sequence present = {0};
    bool is_running = false;
    if (!read_restart_point(context, &restart, err) || !captured_is_running(context, &is_running, err) ||
        (is_running && !context_mark_present(context, restart.position.sequence, &present, err))) {
        return false;
    }
    if (context->embedded_capture != NULL) {
        embedded_capture_request(context->embedded_capture);
    }
    bool ok = await_capture(context, present, true, &restart, err);
    *reached = restart.delivered;
    return ok;
}

bool captured_find_goal(struct context *context, struct read_goal *goal, struct error *err)
{
    struct embedded_capture *embedded = context->embedded_capture;
    const struct checkpoint *checkpoint = &context->checkpoint;
    struct restart_point restart;
    int64_t asked_at = clock_utc();
    bool is_running = embedded != NULL;
    bool is_behind_a_load = sequence_before(checkpoint->position.sequence, checkpoint_latest_sync(checkpoint));
    struct sequence present =
        embedded != NULL && !is_behind_a_load ? embedded_capture_initial_sequence(embedded) : (struct sequence){0};
    bool has_looked = false;
    if (!read_restart_point(context, &restart, err) || !context_log_pending_changes(context, &has_looked, err) ||
        (context->is_bounded && !captured_is_running(context, &is_running, err))) {
        return false;
    }
    /* An embedded Capture is already on its way to the mark that it was started with. */
    bool is_under_way = !sequence_is_zero(present) &&
                        sequence_epoch(present) == sequence_epoch(restart.position.sequence) &&
                        context->definition.statements.count == 0 && !drain_is_under_way(context) && !has_looked;
    if ((is_running || is_behind_a_load) && !is_under_way &&
        !context_mark_present(context, restart.position.sequence, &present, err)) {
        return false;
    }
    asked_at = is_under_way ? clock_utc() - (clock_steady() - context->started_at) : asked_at;
    *goal = !sequence_is_zero(present)
                ? (struct read_goal){.has_mark = true, present, asked_at}
                : (struct read_goal){.has_mark = context->is_bounded, restart.delivered, restart.complete_until};
    if (!context->is_bounded) {
        return true;
    }
    if (embedded != NULL && !is_under_way) {
        embedded_capture_request(embedded);
    }
    /* An embedded Capture is read while it writes, unless the cycle's end has to be found among its CD rows. */
    bool reads_along = embedded != NULL && context->set->timing.blocking == 0 && context->cycle->end_of_period == 0;
    if (is_running && !reads_along && !await_capture(context, present, embedded == NULL, &restart, err)) {
        return false;
    }
    goal->until = reads_along ? present : restart.delivered;
    return true;
}
