#include "apply/bidirectional/replica_session.h"

#include "apply/bidirectional/to_replica.h"
#include "apply/core/reload.h"
#include "apply/route/capture_handshake.h"
#include "base/log.h"
#include "capture/source_log.h"

#define MAINTENANCE_INTERVAL SECOND

struct replica_session {
    struct to_replica to_replica;
    struct to_master to_master;
    struct table_pairs pairs;
    struct conflict_keys conflict_keys;
};

/* Signals `wakeup` whenever a Capture may have staged more changes. */
struct watcher {
    struct db *capture;
    int wakeup;
    struct task *task;
};

static bool watch(void *argument, struct error *err)
{
    const struct watcher *watcher = argument;
    while (watcher->capture->driver->locks->await_commit(watcher->capture, -1, MAINTENANCE_INTERVAL, err)) {
        wakeup_signal(watcher->wakeup);
    }
    return false;
}

static bool check_watcher(struct watcher *watcher, struct error *err)
{
    struct task *task = watcher->task;
    if (!task_is_done(task)) {
        return true;
    }
    watcher->task = NULL;
    return task_join(task, err);
}

static bool track_to_master(struct replica_session *session, bool ok)
{
    session->to_master.has_failed |= !ok;
    return ok;
}

/* Runs after both directions, so that the --on-done program finds the rejected changes undone. */
static bool end_round(struct replica_session *session, struct error *err)
{
    struct direction *const directions[] = {&session->to_master.direction, &session->to_replica.direction};
    bool ok = conflict_keys_delete_passed(&session->conflict_keys, session->to_replica.direction.reached.sequence,
                                          session->to_master.direction.reached.sequence, err);
    for (size_t i = 0; ok && i < COUNT_OF(directions); i++) {
        ok = !directions[i]->has_applied || directions[i]->context->is_bounded ||
             report_continuous_cycle(directions[i]->reporter, err);
        directions[i]->has_applied = false;
    }
    return ok;
}

static bool find_goal(struct direction *direction, struct read_goal *goal, struct error *err)
{
    bool ok = captured_find_goal(direction->context, goal, err);
    if (ok) {
        heartbeat_expect(&direction->reporter->heartbeat, goal);
    }
    return ok;
}

static bool run_one_cycle(struct replica_session *session, struct error *err)
{
    struct read_goal goal;
    return find_goal(&session->to_master.direction, &goal, err) &&
           to_master_drain(&session->to_master, goal.until, err) &&
           find_goal(&session->to_replica.direction, &goal, err) &&
           to_replica_drain(&session->to_replica, goal.until, err) && end_round(session, err);
}

static bool maintain(struct direction *direction, struct error *err)
{
    struct position reached = direction->reached;
    return direction->outer_writer->commit(direction->outer_writer, &reached, err) &&
           direction->outer_writer->maintain(direction->outer_writer, err);
}

/*
 * A maintenance round reads even if nothing new is staged, since only the reader can detect a gap. The master's tables
 * are checked first, since a change that met a new structure there could be wrongly rejected.
 */
static bool run_round(struct replica_session *session, bool is_maintenance, struct error *err)
{
    struct direction *to_master = &session->to_master.direction;
    struct direction *to_replica = &session->to_replica.direction;
    struct restart_point restart;
    return restart_point_read(to_master->context->db.capture, ROUTE_STAGED, &restart, err) &&
           ((!is_maintenance && !sequence_before(to_master->reached.sequence, restart.delivered)) ||
            (sql_sink_watch_tables(to_master->sink, err) &&
             to_master_drain(&session->to_master, restart.delivered, err))) &&
           restart_point_read(to_replica->context->db.capture, ROUTE_STAGED, &restart, err) &&
           ((!is_maintenance && !sequence_before(to_replica->reached.sequence, restart.delivered) &&
             !session->conflict_keys.are_pending) ||
            to_replica_drain(&session->to_replica, restart.delivered, err)) &&
           end_round(session, err) &&
           (!is_maintenance || (track_to_master(session, maintain(to_master, err)) && maintain(to_replica, err)));
}

static bool run_for_ever(struct replica_session *session, struct error *err)
{
    struct direction *const directions[] = {&session->to_replica.direction, &session->to_master.direction};
    struct watcher watchers[COUNT_OF(directions)] = {0};
    int wakeup = wakeup_open();
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(directions); i++) {
        struct read_goal ignored;
        watchers[i].wakeup = wakeup;
        ok = find_goal(directions[i], &ignored, err) &&
             db_open_again(directions[i]->context->db.source, DB_CAPTURE, &watchers[i].capture, err);
        watchers[i].task = ok ? task_start(watch, &watchers[i], wakeup) : NULL;
    }
    if (ok) {
        report_streaming(session->to_replica.direction.reporter);
    }
    for (int64_t next_maintenance = 0; ok;) {
        bool is_maintenance = clock_steady() >= next_maintenance;
        next_maintenance = is_maintenance ? clock_steady() + MAINTENANCE_INTERVAL : next_maintenance;
        ok = run_round(session, is_maintenance, err) && task_await_wakeup(wakeup, MAINTENANCE_INTERVAL, err) &&
             check_watcher(&watchers[0], err) && check_watcher(&watchers[1], err);
    }
    for (size_t i = 0; i < COUNT_OF(watchers); i++) {
        task_abandon(watchers[i].task);
        db_close(watchers[i].capture);
    }
    wakeup_close(wakeup);
    return false;
}

/* Changes that the replica makes before a load ends are sent afterwards, and their rows are then compensated. */
static bool record_loads(struct replica_session *session, struct error *err)
{
    struct context *to_master = session->to_master.direction.context;
    struct sequence present = {0};
    for (struct table_pair *pair = session->pairs.items; pair < session->pairs.items + session->pairs.count; pair++) {
        struct sequence stored = to_master->checkpoint.tables[pair->member[REPLICA]].overwritten_until;
        bool has_ended = sequence_equal(stored, LAST_SEQUENCE);
        if (has_ended && sequence_is_zero(present) &&
            !context_mark_present(to_master, to_master->checkpoint.position.sequence, &present, err)) {
            return false;
        }
        bool is_loaded = checkpoint_is_loaded(&pair->from[MASTER]->checkpoint, pair->member[MASTER]);
        pair->overwritten_until = has_ended ? present : stored;
        struct sequence until = is_loaded ? pair->overwritten_until : LAST_SEQUENCE;
        if (!sequence_equal(until, stored) &&
            !checkpoint_store_overwritten(&to_master->checkpoint, pair->member[REPLICA], until, err)) {
            return false;
        }
    }
    return true;
}

/* Changes do not loop back, so a restored replica would never regain those that it sent after its backup. */
static bool check_not_restored(struct context *to_replica, const struct context *to_master, struct error *err)
{
    if (to_master->checkpoint.intent <= to_replica->checkpoint.intent) {
        return true;
    }
    log_warning("set %s: the replica was restored to before changes that it has sent, so it needs a full refresh",
                to_replica->set->name);
    bool ok = true;
    for (size_t i = 0; ok && i < to_replica->table_map.count; i++) {
        ok = reload_table(to_replica, i, err);
    }
    return ok && checkpoint_store_intent(&to_replica->checkpoint, to_master->checkpoint.intent, err) &&
           error_set(err, ERROR_RESTART, "the replica was restored");
}

static bool send_before_load(struct replica_session *session, struct error *err)
{
    struct sequence captured;
    return captured_catch_up(session->to_master.direction.context, &captured, err) &&
           to_master_drain(&session->to_master, captured, err);
}

static struct direction make_direction(struct replica_session *session, enum end from, struct direction_parts parts)
{
    return (struct direction){.from = from,
                              .opposite =
                                  from == MASTER ? &session->to_master.direction : &session->to_replica.direction,
                              .pairs = &session->pairs,
                              .conflict_keys = &session->conflict_keys,
                              .context = parts.context,
                              .sink = parts.sink,
                              .reporter = parts.reporter};
}

bool replica_session_run(struct direction_parts to_replica_parts, struct direction_parts to_master_parts,
                         bool *to_master_failed, struct error *err)
{
    struct context *to_replica = to_replica_parts.context;
    struct context *to_master = to_master_parts.context;
    struct replica_session session = {
        .conflict_keys = {to_replica->set->id, {to_master->db.target, to_replica->db.target}, .are_pending = false}};
    session.to_replica =
        (struct to_replica){make_direction(&session, MASTER, to_replica_parts), .to_master = &session.to_master};
    session.to_master.direction = make_direction(&session, REPLICA, to_master_parts);
    bool ok = table_pairs_build(to_replica, to_master, &session.pairs, err) &&
              check_not_restored(to_replica, to_master, err) && record_loads(&session, err) &&
              conflict_keys_open(&session.conflict_keys, err) && to_master_init(&session.to_master, err) &&
              to_replica_init(&session.to_replica, err) &&
              (checkpoint_needs_loads(&to_replica->checkpoint) ? send_before_load
               : to_replica->is_bounded                        ? run_one_cycle
                                                               : run_for_ever)(&session, err);
    direction_free(&session.to_replica.direction);
    direction_free(&session.to_master.direction);
    *to_master_failed = session.to_master.has_failed;
    return ok;
}
