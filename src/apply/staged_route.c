/* The staged route: the set reads what Capture has written to the CD tables. */
#include "apply/run.h"
#include "base/clock.h"
#include "base/fail_point.h"
#include "base/task.h"
#include "capture/cd_reader.h"
#include "capture/handshake.h"

#define CAPTURE_POLL (20 * MILLISECOND)
#define CAPTURE_PATIENCE (10 * SECOND)

static bool has_synchpoint(const struct result *rows, const struct member *member)
{
    for (size_t i = 0; i < rows->row_count; i++) {
        if (text_equal(result_text(rows, i, 1), member->target_name) &&
            text_equal(result_text(rows, i, 0), member->target_schema)) {
            return true;
        }
    }
    return false;
}

/* Changes that are staged already lack them, so that can only serve a member that has yet to be loaded. */
static bool ask_for_images(struct run *run, size_t member, struct error *err)
{
    const struct outline *outline = &run->binding.outlines[member];
    const struct table *table = outline->source;
    struct registration wider = *run_registration(run, member);
    bool can = false;
    wider.before_images = IMAGES_KEPT;
    if (!run_is_loaded(run, member) && outline->member->state != MEMBER_HANDED_OVER &&
        !cd_table_widen(run->capture, run_registration(run, member), &wider, table, &can, err)) {
        return false;
    }
    if (can) {
        return error_set(err, ERROR_RESTART, "a CD table has got before images");
    }
    error_set(err, ERROR_STOP, "target table %s needs the before images of table %s, which are not captured",
              outline->member->target_name, table->label);
    return error_hint(err,
                      "run `spillway source alter SOURCE %s --before-images`, then `spillway member alter --refresh`",
                      table->label);
}

static bool check_registration(struct run *run, size_t member, struct error *err)
{
    const struct outline *outline = &run->binding.outlines[member];
    const struct table *table = outline->source;
    const struct registration *registration = run_registration(run, member);
    const struct cd_layout *layout =
        registration != NULL ? cd_table_describe(run->capture, registration, table, &run->arena) : NULL;
    if (layout == NULL) {
        error_set(err, ERROR_STOP, "source table %s is not registered for staging as it is now", table->label);
        return error_hint(err, "run `spillway source add SOURCE %s`", table->label);
    }
    for (size_t i = 0; i < table->column_count; i++) {
        if (outline->used[i] && layout->after[i] == 0) {
            error_set(err, ERROR_STOP, "target table %s needs column %s of table %s, which is not registered",
                      outline->member->target_name, table->columns[i].name, table->label);
            return error_hint(err, "run `spillway source alter SOURCE %s --add-columns %s`", table->label,
                              table->columns[i].name);
        }
    }
    return !outline->needs_images || registration->before_images != IMAGES_OF_KEY || ask_for_images(run, member, err);
}

static bool find_gaps(struct run *run, struct error *err)
{
    struct restart_point restart;
    struct result known;
    if (!restart_point_read(run->capture, &restart, err) ||
        (run->source->driver->source->relocate != NULL && !sequence_is_zero(restart.position.sequence) &&
         !capture_start_log(run->source, false, &restart, err)) ||
        !db_query(run->capture, &run->arena, &known, err,
                  "SELECT target_owner, target_table FROM %C WHERE set_id = %S AND synchpoint IS NOT NULL",
                  "ibmsnap_pruncntl", run->set.id)) {
        return false;
    }
    if (run->position.token[0] != '\0' && !text_equal(run->position.token, restart.history)) {
        return error_set(err, ERROR_GAP, "Capture has made a cold start");
    }
    if (run->position.token[0] != '\0' && !state_check_move(run, restart.moved_from, err)) {
        return false;
    }
    for (size_t i = 0; i < run->binding.count; i++) {
        if (!member_is_logged(&run->members[i])) {
            continue;
        }
        if (!check_registration(run, i, err)) {
            return false;
        }
        bool pruned =
            sequence_before(sequence_later(run->position.sequence, run->cuts[i]), run_registration(run, i)->oldest);
        if (run_is_loaded(run, i) && (pruned || !has_synchpoint(&known, &run->members[i])) &&
            !state_note_gap(run, i, err)) {
            return false;
        }
    }
    return true;
}

/* The load need not wait for Capture's answer: Capture commits nothing past a request without having seen it. */
static bool join(struct run *run, struct error *err)
{
    if (!run_needs_loads(run)) {
        return true;
    }
    struct tap *taps = ARENA_NEW(&run->arena, struct tap, run->binding.tap_count);
    size_t count = 0;
    for (size_t i = 0; i < run->binding.tap_count; i++) {
        count +=
            cd_table_add_tap(run->source, run->binding.outlines[run->binding.readers.first[i]].source, taps, count);
    }
    struct restart_point restart;
    if (!log_watch(run->source, set_log_name(&run->set, &run->arena), taps, count, err) ||
        !capture_start_log(run->source, false, &restart, err) ||
        !report_loads_to_source(run, &(struct sequence){0}, err)) {
        return false;
    }
    fail_point("staged.after_request");
    if (run_count_loaded(run) > 0) {
        return true;
    }
    run->position.sequence = restart.position.sequence;
    memcpy(run->position.token, restart.history, TOKEN_SIZE);
    return state_store_position(run, err);
}

/* Gives up on a Capture that makes no progress, unless it is our own. */
static bool await_capture(struct run *run, struct sequence goal, struct restart_point *restart, struct error *err)
{
    for (int64_t moved_at = clock_steady();
         sequence_before(restart->position.sequence, goal) &&
         (run->job->companion != NULL || clock_steady() < moved_at + CAPTURE_PATIENCE);) {
        struct sequence earlier = restart->position.sequence;
        if (!task_sleep(CAPTURE_POLL, err) || !restart_point_read(run->capture, restart, err)) {
            return false;
        }
        moved_at = sequence_before(earlier, restart->position.sequence) ? clock_steady() : moved_at;
    }
    return true;
}

/* A cycle takes all that was committed before it, as far as a Capture is there to bring that. */
static bool find_goal(struct run *run, struct sequence *goal, struct error *err)
{
    struct companion *companion = run->job->companion;
    struct restart_point restart;
    bool is_captured = companion != NULL;
    bool behind_a_load = sequence_before(run->position.sequence, run_latest_cut(run));
    struct sequence present =
        companion != NULL && !behind_a_load ? companion_first_goal(companion) : (struct sequence){0};
    if (!restart_point_read(run->capture, &restart, err) ||
        (run->is_bounded && !is_captured && !capture_is_running(run->capture, &is_captured, err))) {
        return false;
    }
    uint32_t epoch = sequence_epoch(restart.position.sequence);
    bool under_way = !sequence_is_zero(present) && sequence_epoch(present) == epoch && run->statements.count == 0;
    if ((is_captured || behind_a_load) && !under_way &&
        !run->source->driver->source->mark_present(run->source, epoch, &present, err)) {
        return false;
    }
    if (!run->is_bounded) {
        return true;
    }
    if (companion != NULL && !under_way) {
        companion_summon(companion);
    }
    /* Our own Capture is read while it writes, unless the cycle's end is to be found among what it has staged. */
    bool reads_along = companion != NULL && run->set.timing.blocking == 0 && run->job->cycle.end_of_period == 0;
    if (is_captured && !reads_along && !await_capture(run, present, &restart, err)) {
        return false;
    }
    *goal = reads_along ? present : restart.position.sequence;
    return true;
}

/* The first staged transaction after that point and after that time. Its sequence stays zero if there is none. */
static bool find_unit(struct run *run, struct sequence after, int64_t time, struct transaction *unit, struct error *err)
{
    struct result row;
    if (!db_query(run->capture, &run->arena, &row, err,
                  "SELECT ibmsnap_commitseq, ibmsnap_logmarker FROM %C WHERE ibmsnap_commitseq > %P AND "
                  "ibmsnap_logmarker > %W ORDER BY 1 LIMIT 1",
                  "ibmsnap_uow", &after, time)) {
        return false;
    }
    *unit = row.row_count > 0
                ? (struct transaction){result_sequence(&row, 0, 0), 0, text_parse_time(result_text(&row, 0, 1))}
                : (struct transaction){0};
    return true;
}

/* Moves *until back to just before the first transaction that is later than the time. No cycle ends before a load's
 * cut. */
static bool cut_short(struct run *run, int64_t time, struct sequence *until, bool *was_cut, struct error *err)
{
    struct transaction next;
    if (!find_unit(run, sequence_later(run->position.sequence, run_latest_cut(run)), time, &next, err)) {
        return false;
    }
    *was_cut =
        !sequence_is_zero(next.sequence) && (sequence_is_zero(*until) || !sequence_before(*until, next.sequence));
    *until = *was_cut ? sequence_just_before(next.sequence) : *until;
    return true;
}

static bool open_reader(struct run *run, struct sequence *until, struct reader **reader, struct error *err)
{
    int64_t end_of_period = run->job->cycle.end_of_period;
    int64_t blocking = run->set.timing.blocking;
    struct transaction first = {0};
    bool ends_with_period = false;
    if (!find_goal(run, until, err) ||
        (end_of_period != 0 && !cut_short(run, end_of_period, until, &ends_with_period, err)) ||
        (blocking > 0 &&
         !find_unit(run, sequence_later(run->position.sequence, run_latest_cut(run)), 0, &first, err)) ||
        (first.commit_time != 0 && !cut_short(run, first.commit_time + blocking - 1, until, &run->is_sliced, err))) {
        return false;
    }
    if (run->is_bounded && sequence_before(*until, run_latest_cut(run))) {
        return true;
    }
    struct cd_request request = {run->binding.taps, run->binding.tap_count, run->position,
                                 end_of_period != 0 || blocking > 0 ? *until : (struct sequence){0}};
    struct db *own = NULL;
    return db_open_again(run->source, DB_CAPTURE, &own, err) && cd_reader_open(own, &request, reader, err);
}

const struct route staged_route = {find_gaps, join, open_reader, .one_stream = false};
