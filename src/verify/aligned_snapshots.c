#include "verify/aligned_snapshots.h"

#include "base/clock.h"
#include "base/fail_point.h"
#include "base/task.h"
#include "capture/capture.h"
#include "checkpoint/pause_point.h"

#define POLL_INTERVAL (20 * MILLISECOND)

struct poller {
    struct pause_point row;
    int64_t deadline; /* 0 at first */
};

/* Reads the pause point, sleeping first on all calls but the first. Times out if the position stops moving. */
static bool poll_pause_point(const struct compare_context *context, struct poller *poller, struct error *err)
{
    struct sequence previous = poller->row.position;
    if ((poller->deadline != 0 && !task_sleep(POLL_INTERVAL, err)) ||
        !pause_point_read(context->target, context->set->id, &poller->row, err)) {
        return false;
    }
    if (poller->deadline == 0 || sequence_before(previous, poller->row.position)) {
        poller->deadline = clock_steady() + context->timeout;
    } else if (clock_steady() > poller->deadline) {
        error_set(err, ERROR_STOP, "set %s is running, but has made no progress for %s", context->set->name,
                  text_of_duration(context->timeout).text);
        return error_hint(err,
                          "it may be loading, or applying a large transaction: see `spillway status %s`, and run this "
                          "again later or with a longer --timeout",
                          shell_word(context->control->label).text);
    }
    return true;
}

/* Whether Apply runs the set continuously. Such a set releases its lock at times, but only to restart. */
static bool runs_continuously(const struct compare_context *context, bool *is_continuous, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct set *sets = NULL;
    size_t count = 0;
    struct db *control = context->control;
    bool ok = control->driver->locks->is_locked(control, qualifier_lock_name(context->set->qualifier, &arena),
                                                is_continuous, err) &&
              sets_read(control, context->set->qualifier, context->set->name, &arena, &sets, &count, err);
    *is_continuous = ok && *is_continuous && count == 1 && sets->activate == SET_ACTIVE &&
                     sets->status != STATUS_FAILED && set_is_continuous(sets);
    return ok;
}

/* Apply pauses a set on request only if it reads the log for some member. */
static bool reads_log(const struct member *member)
{
    return !member_is_polled(member) && member->state != MEMBER_WAITING && member->state != MEMBER_DROPPED;
}

static bool has_running_capture(const struct compare_context *context, bool *is_capturing, struct error *err)
{
    *is_capturing = true;
    return !set_is_captured(context->set) ||
           capture_is_running(context->capture, context->set->route, is_capturing, err);
}

static bool mark_present(const struct compare_context *context, struct sequence position, struct sequence *present,
                         struct error *err)
{
    return context->source->driver->source->mark_present(context->source, sequence_epoch(position), present, err);
}

static bool pause_set(struct aligned_snapshots *aligned, struct error *err)
{
    const struct compare_context *context = aligned->snapshots.context;
    const char *id = context->set->id;
    const char *set_lock = set_lock_name(id, &aligned->arena);
    struct poller poller = {0};
    bool taken = false;
    if (!db_open_again(context->target, DB_DATA, &aligned->locker, err) ||
        !db_lock(aligned->locker, pause_point_lock_name(id, &aligned->arena), context->timeout, &taken, err)) {
        return false;
    }
    if (!taken) {
        error_set(err, ERROR_STOP, "another `spillway verify` is holding set %s", context->set->name);
        return error_hint(err, "let it finish, then run this again");
    }
    /* A state that the row had before our request answers an earlier `verify`. */
    for (bool has_requested = false;;) {
        bool is_continuous = false;
        taken = false;
        if (!runs_continuously(context, &is_continuous, err) ||
            (!is_continuous && !aligned->locker->driver->locks->try_lock(aligned->locker, set_lock, &taken, err)) ||
            !poll_pause_point(context, &poller, err)) {
            return false;
        }
        aligned->position = poller.row.position;
        aligned->is_paused = !taken && has_requested && poller.row.state == PAUSE_STOPPED;
        if (taken || aligned->is_paused) {
            return true;
        }
        if ((!has_requested || poller.row.state != PAUSE_REQUESTED) &&
            !pause_point_request(context->target, id, has_requested ? PAUSE_STOPPED : PAUSE_REQUESTED, err)) {
            return false;
        }
        has_requested = true;
    }
}

/*
 * A member whose generation differs from the target's is about to be reloaded. A restore of the source may have shown
 * as a gap before it stopped the set; a member with such a gap still has its rows.
 */
static bool check_loaded(struct aligned_snapshots *aligned, const struct member *member, bool *is_loaded,
                         struct error *err)
{
    const struct compare_context *context = aligned->snapshots.context;
    bool ok = db_flag(context->target, is_loaded, err,
                      "SELECT count(*) FROM %C m JOIN %C p ON p.set_id = m.set_id WHERE m.set_id = %S AND %R AND "
                      "m.generation = %l AND p.generation = %l AND %R",
                      "spillway_member", "spillway_position", context->set->id,
                      member_condition(context->target, member, &aligned->arena), member->generation,
                      context->set->generation,
                      member_is_polled(member)     ? "polled IS NOT NULL"
                      : context->source_is_rewound ? "(cut IS NOT NULL OR gap <> 0)"
                                                   : "cut IS NOT NULL AND behind = 0 AND token IS NOT NULL");
    *is_loaded &= member->state != MEMBER_WAITING && member->state != MEMBER_MANUALLY_LOADED;
    return ok;
}

/* As in a load, a source table is read in the encoding of a member that takes its rows without SQL, if there is one. */
static void list_source_tables(struct aligned_snapshots *aligned, const struct compared_table *const *compared_tables,
                               size_t count, const bool *is_loaded)
{
    const struct compare_context *context = aligned->snapshots.context;
    struct source_table *source_tables = ARENA_NEW(&aligned->arena, struct source_table, count);
    size_t source_table_count = 0;
    for (int derived = 0; derived < 2; derived++) {
        for (size_t i = 0; i < count; i++) {
            const struct projection *projection = &compared_tables[i]->projection;
            if (is_loaded[i] && !member_is_polled(projection->member) && projection_has_sql(projection) == derived &&
                cd_table_add_source_table(context->source, projection->source, source_tables, source_table_count)) {
                source_tables[source_table_count].encoding =
                    derived ? source_tables[source_table_count].encoding : compared_tables[i]->mapping.encoding;
                source_table_count++;
            }
        }
    }
    aligned->snapshots.request =
        (struct snapshot_request){set_log_name(context->set, &aligned->arena), source_tables, source_table_count,
                                  .epoch = sequence_epoch(aligned->position)};
}

static bool fail_as_resumed(struct error *err)
{
    return error_set(err, ERROR_RESTART, "the set resumed while it should have been paused");
}

static bool advance_to(struct aligned_snapshots *aligned, struct sequence point, struct error *err)
{
    const struct compare_context *context = aligned->snapshots.context;
    const char *set_lock = set_lock_name(context->set->id, &aligned->arena);
    struct sequence present;
    struct poller poller = {0};
    bool is_capturing = false;
    bool is_alive = true;
    bool ok = has_running_capture(context, &is_capturing, err) &&
              pause_point_set(context->target, context->set->id, is_capturing ? PAUSE_ADVANCING : PAUSE_ARRIVED, point,
                              err) &&
              mark_present(context, aligned->position, &present, err);
    aligned->caveat = is_capturing ? NULL : "Capture is not running";
    fail_point("verify.while_holding");
    do {
        ok = ok && poll_pause_point(context, &poller, err) &&
             context->target->driver->locks->is_locked(context->target, set_lock, &is_alive, err);
    } while (ok && is_alive && poller.row.state == PAUSE_ADVANCING);
    return ok;
}

/* The mark moves the snapshot past the set's position, up to which the readers of a CCD table may have read. */
static bool open_snapshot(struct aligned_snapshots *aligned, struct error *err)
{
    struct snapshot_pair *snapshots = &aligned->snapshots;
    struct db *source = snapshots->context->source;
    struct sequence present;
    if (!mark_present(snapshots->context, aligned->position, &present, err) ||
        !source->driver->source->open_snapshot(source, &snapshots->request, &snapshots->snapshot, err)) {
        return false;
    }
    aligned->caveat =
        set_is_continuous(snapshots->context->set) ? "the set is not running" : "the set runs on a schedule";
    return !aligned->is_paused || advance_to(aligned, snapshots->snapshot->position, err);
}

/* The first read fixes the snapshot, and shows whether the set was still paused at that moment. */
static bool open_target(struct aligned_snapshots *aligned, struct error *err)
{
    struct snapshot_pair *snapshots = &aligned->snapshots;
    struct pause_point row;
    return db_open_again(snapshots->context->target, DB_DATA, &snapshots->target, err) &&
           db_begin(snapshots->target, DB_READ, err) &&
           pause_point_read(snapshots->target, snapshots->context->set->id, &row, err) &&
           (!aligned->is_paused || snapshots->snapshot == NULL || row.state == PAUSE_ARRIVED || fail_as_resumed(err));
}

bool aligned_snapshots_open(const struct compare_context *context, const struct compared_table *const *compared_tables,
                            size_t count, bool *is_loaded, struct aligned_snapshots *aligned, struct error *err)
{
    bool any_reads_log = false;
    *aligned = (struct aligned_snapshots){.snapshots.context = context};
    for (size_t i = 0; i < count; i++) {
        any_reads_log |= reads_log(compared_tables[i]->member);
    }
    bool ok = !any_reads_log || pause_set(aligned, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = check_loaded(aligned, compared_tables[i]->member, &is_loaded[i], err);
    }
    if (!ok) {
        return false;
    }
    list_source_tables(aligned, compared_tables, count, is_loaded);
    return (aligned->snapshots.request.source_table_count == 0 || open_snapshot(aligned, err)) &&
           open_target(aligned, err);
}

void aligned_snapshots_release(struct aligned_snapshots *aligned)
{
    db_close(aligned->locker);
    aligned->locker = NULL;
}

/* If the paused Apply was killed, its successor has either cancelled the pause, or will wait for this transaction. */
bool aligned_snapshots_begin_writing(struct aligned_snapshots *aligned, struct error *err)
{
    struct db *db = aligned->locker;
    const char *id = aligned->snapshots.context->set->id;
    struct pause_point row;
    db_close(aligned->snapshots.target);
    aligned->snapshots.target = NULL;
    return db_begin(db, DB_WRITE, err) &&
           (!aligned->is_paused ||
            (pause_point_move(db, id, PAUSE_ARRIVED, PAUSE_REPAIRED, err) && pause_point_read(db, id, &row, err) &&
             (row.state == PAUSE_REPAIRED || fail_as_resumed(err))));
}

void aligned_snapshots_close(struct aligned_snapshots *aligned)
{
    aligned_snapshots_release(aligned);
    db_close(aligned->snapshots.target);
    if (aligned->snapshots.snapshot != NULL) {
        aligned->snapshots.snapshot->close(aligned->snapshots.snapshot);
    }
    arena_free(&aligned->arena);
}

bool aligned_snapshots_await_catch_up(const struct compare_context *context, const struct member *members, size_t count,
                                      bool *has_caught_up, struct error *err)
{
    SCOPED(aligned_snapshots_close) struct aligned_snapshots aligned = {.snapshots.context = context};
    struct sequence present;
    struct pause_point row = {PAUSE_NONE};
    bool any_reads_log = false;
    for (size_t i = 0; i < count; i++) {
        any_reads_log |= reads_log(&members[i]);
    }
    bool ok = (!any_reads_log || pause_set(&aligned, err)) &&
              (!aligned.is_paused ||
               (mark_present(context, aligned.position, &present, err) && advance_to(&aligned, present, err) &&
                pause_point_read(context->target, context->set->id, &row, err)));
    *has_caught_up = row.state == PAUSE_ARRIVED && aligned.caveat == NULL;
    return ok;
}
