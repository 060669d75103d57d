/* The staged route: the set reads what Capture has written to the CD tables. */
#include "apply/run.h"
#include "base/fail_point.h"
#include "capture/cd_reader.h"
#include "capture/handshake.h"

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
        const struct table *table = run->binding.mappings[i].source;
        const struct registration *registration = registrations_find(&run->registrations, table->schema, table->name);
        if (registration == NULL || registration->cd_table == NULL ||
            !text_equal(registration->signature, run->members[i].signature)) {
            error_set(err, ERROR_STOP, "source table %s is not registered for staging as it is now", table->label);
            return error_hint(err, "run `spillway source add SOURCE %s`", table->label);
        }
        bool pruned = sequence_before(sequence_later(run->position.sequence, run->cuts[i]), registration->oldest);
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
    struct tap *taps = ARENA_NEW(&run->arena, struct tap, run->binding.tap_count);
    size_t loaded = run_count_loaded(run);
    for (size_t i = 0; i < run->binding.count; i++) {
        taps[run->binding.tap_of[i]] = cd_table_tap(run->source, run->binding.mappings[i].source);
    }
    if (loaded == run->binding.count) {
        return true;
    }
    struct restart_point restart;
    if (!log_watch(run->source, set_log_name(&run->set, &run->arena), taps, run->binding.tap_count, err) ||
        !capture_start_log(run->source, false, &restart, err) ||
        !report_loads_to_source(run, &(struct sequence){0}, err)) {
        return false;
    }
    fail_point("staged.after_request");
    if (loaded > 0) {
        return true;
    }
    run->position.sequence = restart.position.sequence;
    memcpy(run->position.token, restart.history, TOKEN_SIZE);
    return state_store_position(run, err);
}

static bool open_reader(struct run *run, struct sequence *until, struct reader **reader, struct error *err)
{
    struct restart_point restart;
    bool has_companion = run->job->companion != NULL;
    bool behind_a_load = sequence_before(run->position.sequence, run_latest_cut(run));
    struct sequence present =
        has_companion && !behind_a_load ? companion_first_goal(run->job->companion) : (struct sequence){0};

    if (!restart_point_read(run->capture, &restart, err)) {
        return false;
    }
    bool under_way = !sequence_is_zero(present) && sequence_epoch(present) == sequence_epoch(restart.position.sequence);
    if (((has_companion || behind_a_load) && !under_way &&
         !run->source->driver->source->mark_present(run->source, sequence_epoch(restart.position.sequence), &present,
                                                    err))) {
        return false;
    }
    if (run->once && has_companion) {
        *until = present;
        if (!under_way) {
            companion_summon(run->job->companion);
        }
    } else if (run->once) {
        *until = restart.position.sequence;
        if (sequence_before(*until, run_latest_cut(run))) {
            return true;
        }
    }
    struct db *own = NULL;
    return db_open_again(run->source, DB_CAPTURE, &own, err) &&
           cd_reader_open(own, run->binding.taps, run->binding.tap_count, &run->position, reader, err);
}

const struct route staged_route = {find_gaps, join, open_reader, .one_stream = false};
