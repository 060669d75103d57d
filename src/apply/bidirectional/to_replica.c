#include "apply/bidirectional/to_replica.h"

#include <stdlib.h>

#include "apply/bidirectional/compensation.h"
#include "apply/core/reload.h"
#include "apply/route/capture_handshake.h"
#include "apply/stream/pausing_writer.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "db/db.h"

#define LOCK_PAUSE (50 * MILLISECOND)

enum {
    MOST_LOCK_TRIES = 10,
    /* The numbers of consecutive failures at which retries escalate. After one, compensation runs first. */
    COMPENSATE_ALL_AFTER = 2, /* changes only mark their keys, and compensation writes all rows in one step */
    LOCK_TABLES_AFTER = 3,
    GIVE_UP_AFTER = 6
};

static bool wants_lock(const struct to_replica *to_replica)
{
    bool wants = to_replica->failures >= LOCK_TABLES_AFTER;
    for (size_t i = 0; i < to_replica->direction.pairs->count; i++) {
        wants |= to_replica->direction.pairs->items[i].level == CONFLICTS_ENHANCED;
    }
    return wants;
}

/* Without the lock a conflict is still found, only later. */
static bool begin_locked(struct direction *direction, struct error *err)
{
    struct target *target = direction->applier->target;
    struct db *db = direction->context->db.target;
    for (int tries = 0; tries < MOST_LOCK_TRIES; tries++) {
        if (db_begin(db, DB_WRITE, err) && (target->lock_tables == NULL || target->lock_tables(target, err))) {
            return true;
        }
        db->driver->sql->rollback(db);
        if (!(err->cause == CAUSE_LOCK_TIMEOUT || err->cause == CAUSE_ROLLED_BACK) || !task_sleep(LOCK_PAUSE, err)) {
            return false;
        }
    }
    log_warning("set %s: the replica's tables stay busy, so changes are applied without locking them",
                direction->context->set->name);
    return db_begin(db, DB_WRITE, err);
}

static bool begin(struct to_replica *to_replica, struct error *err)
{
    struct direction *direction = &to_replica->direction;
    struct context *opposite = direction->opposite->context;
    struct sequence captured;
    bool is_captured = false;
    if (direction->is_open) {
        return true;
    }
    memset(to_replica->has_conflicts, 0, direction->pairs->count);
    to_replica->has_compensated = false;
    if (wants_lock(to_replica) && !captured_is_running(opposite, &is_captured, err)) {
        return false;
    }
    direction->is_open =
        is_captured ? begin_locked(direction, err) : db_begin(direction->context->db.target, DB_WRITE, err);
    return direction->is_open &&
           (!is_captured ||
            (captured_catch_up(opposite, &captured, err) && to_master_drain(to_replica->to_master, captured, err))) &&
           direction_set_origin(direction, err);
}

static void mark_conflict(struct key_table *keys, struct key_entry *entry, enum conflict_cause cause)
{
    if (entry != NULL) {
        struct conflict_key *conflict = conflict_keys_edit(keys, entry, REPLICA);
        bool was_pending = conflict->cause != KEY_NO_CONFLICT && sequence_is_zero(conflict->replica_point);
        *conflict = (struct conflict_key){.cause = was_pending && conflict->cause > cause ? conflict->cause : cause};
    }
}

/* A compensated row may already reflect this change, or a later one. */
static bool was_compensated_since(const struct key_entry *entry, const struct change *change)
{
    return entry != NULL && entry->conflicts != NULL && entry->conflicts[REPLICA].cause != KEY_NO_CONFLICT &&
           !change_follows(change, entry->conflicts[REPLICA].master_point);
}

static void compare(struct to_replica *to_replica, struct key_table *keys, const struct change *change,
                    struct touched_keys touched)
{
    const struct table_pair *pair = table_pairs_find(keys->pairs, MASTER, change);
    bool differs = (touched.old_key != NULL && touched.old_key->digests[REPLICA] !=
                                                   table_pair_digest(pair, MASTER, change->before, &keys->scratch)) ||
                   (touched_keys_adds_key(&touched) && touched.new_key->digests[REPLICA] != 0);
    if (differs || to_replica->failures >= COMPENSATE_ALL_AFTER || was_compensated_since(touched.old_key, change) ||
        was_compensated_since(touched.new_key, change)) {
        mark_conflict(keys, touched.old_key, KEY_OVERWRITTEN);
        mark_conflict(keys, touched.new_key, KEY_OVERWRITTEN);
        to_replica->has_conflicts[pair->member[MASTER]] = true;
    }
    if (touched.old_key != NULL) {
        touched.old_key->digests[REPLICA] = 0;
    }
    if (touched.new_key != NULL) {
        touched.new_key->digests[REPLICA] = table_pair_digest(pair, MASTER, change->after, &keys->scratch);
    }
}

/* On entry, *assumes_free allows new keys to go without a lookup. On return it says whether any did. */
static bool compare_all(struct to_replica *to_replica, struct key_table *keys, const struct batch *batch,
                        bool *assumes_free, struct error *err)
{
    const struct touched_keys *touched = key_table_add_changes(keys, MASTER, batch->changes, batch->count);
    bool may_assume = *assumes_free;
    *assumes_free = false;
    for (struct key_entry *entry = NULL; (entry = key_table_next(keys, entry)) != NULL;) {
        *assumes_free |= may_assume && key_entry_is_new(entry);
        entry->needs_lookup = !(may_assume && key_entry_is_new(entry)) && to_replica->failures < COMPENSATE_ALL_AFTER;
    }
    if (!conflict_keys_read(to_replica->direction.conflict_keys, keys, REPLICA, err) ||
        !key_table_read_rows(keys, REPLICA, to_replica->direction.context->db.target, READ_LOCKS, err)) {
        return false;
    }
    for (size_t i = 0; i < batch->count; i++) {
        compare(to_replica, keys, &batch->changes[i], touched[i]);
    }
    return true;
}

static bool write_rows(struct to_replica *to_replica, const struct batch *batch, bool assumed_free, bool *hit_row,
                       struct error *err)
{
    struct batch_applier *applier = to_replica->direction.applier;
    const struct table_pairs *pairs = to_replica->direction.pairs;
    bool *was_reworked = applier->target->was_reworked = memory_zeroed(pairs->count);
    bool is_split = batch->continuation || batch->unfinished;
    bool ok = (is_split || foreign_keys_check_actions(&to_replica->direction.foreign_keys, pairs, batch->changes,
                                                      batch->count, err)) &&
              batch_apply(applier, batch, err);
    for (size_t i = 0; i < pairs->count; i++) {
        *hit_row |= was_reworked[i] && (assumed_free || !to_replica->has_conflicts[i]);
    }
    err->kind = !ok && batch_apply_was_rejected(err) ? ERROR_CONSTRAINT : err->kind;
    applier->target->was_reworked = NULL;
    free(was_reworked);
    return ok;
}

/*
 * A rollback to a savepoint would lose the rows that the target holds back from a split unordered transaction, so all
 * of its keys are looked up.
 */
static bool apply(struct to_replica *to_replica, const struct batch *batch, bool *must_retry, struct error *err)
{
    struct direction *direction = &to_replica->direction;
    struct batch_applier *applier = direction->applier;
    const struct tally tally = applier->tally;
    SCOPED(key_table_free) struct key_table keys = {.pairs = direction->pairs};
    bool assumes_free =
        !direction->looks_up_new_keys && (applier->ordered || !(batch->continuation || batch->unfinished));
    bool hit_row = false;
    bool ok = compare_all(to_replica, &keys, batch, &assumes_free, err);
    if (to_replica->failures >= COMPENSATE_ALL_AFTER) {
        for (size_t i = 0; i < batch->count; i++) {
            batch_apply_count(applier, &batch->changes[i]);
        }
    } else {
        ok = ok && (!assumes_free || db_run(applier->db, err, "SAVEPOINT new_keys")) &&
             write_rows(to_replica, batch, assumes_free, &hit_row, err) &&
             (!assumes_free || db_run(applier->db, err, "%RRELEASE SAVEPOINT new_keys",
                                      hit_row ? "ROLLBACK TO SAVEPOINT new_keys; " : ""));
    }
    *must_retry = hit_row && assumes_free;
    if (*must_retry) {
        direction_forget_writes(direction, tally);
    }
    return ok && (hit_row ? assumes_free ||
                                error_set(err, ERROR_CONSTRAINT,
                                          "the replica has a row with the same key, which the lookup did not find")
                          : conflict_keys_write(direction->conflict_keys, &keys, REPLICA, err));
}

/* After a truncate, the replica's own changes cannot be told from its old rows, so the table is reloaded. */
static bool check_not_truncated(struct direction *direction, const struct batch *batch, struct error *err)
{
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (change->operation == CHANGE_TRUNCATE) {
            direction_roll_back(direction);
            direction->context->made_progress = true;
            return reload_because(direction->context,
                                  table_pairs_find(direction->pairs, MASTER, change)->member[MASTER],
                                  "the table was truncated at the master", err) &&
                   error_set(err, ERROR_RESTART, "a table was truncated");
        }
    }
    return true;
}

static bool write_batch(struct writer *base, const struct batch *batch, struct error *err)
{
    struct to_replica *to_replica = (struct to_replica *)base;
    struct direction *direction = &to_replica->direction;
    struct batch filtered;
    bool ok = direction_filter(direction, batch, &filtered, err) && check_not_truncated(direction, &filtered, err) &&
              (filtered.count == 0 || begin(to_replica, err));
    for (bool must_apply = direction->is_open; ok && must_apply;) {
        ok = apply(to_replica, &filtered, &must_apply, err);
        direction->looks_up_new_keys |= must_apply;
    }
    free(filtered.changes);
    return ok;
}

static bool compensate(struct to_replica *to_replica, struct error *err)
{
    to_replica->has_compensated =
        begin(to_replica, err) &&
        compensation_write(&to_replica->direction, to_replica->failures > 0, to_replica->reloads, err);
    return to_replica->has_compensated;
}

static bool commit(struct writer *base, const struct position *position, struct error *err)
{
    struct to_replica *to_replica = (struct to_replica *)base;
    struct direction *direction = &to_replica->direction;
    if ((to_replica->failures >= COMPENSATE_ALL_AFTER && direction->is_open && !to_replica->has_compensated &&
         !compensate(to_replica, err)) ||
        !direction_commit(direction, position, err)) {
        return false;
    }
    if (!to_replica->has_compensated) {
        return true;
    }
    fail_point("replica.after_compensating");
    to_replica->has_compensated = false;
    bool reloads = memchr(to_replica->reloads, true, direction->pairs->count) != NULL;
    direction->context->made_progress |= reloads;
    return conflict_keys_clear_master(direction->conflict_keys, err) &&
           (!reloads || error_set(err, ERROR_RESTART, "a table needs a load"));
}

bool to_replica_init(struct to_replica *to_replica, struct error *err)
{
    struct direction *direction = &to_replica->direction;
    struct context *context = direction->context;
    direction->writer = (struct writer){write_batch, commit, .awaited = false};
    to_replica->has_conflicts = ARENA_NEW(&context->arena, bool, context->table_map.count);
    to_replica->reloads = ARENA_NEW(&context->arena, bool, context->table_map.count);
    bool ok = direction_init(direction, err);
    direction->outer_writer =
        context->is_bounded ? direction->outer_writer : pausing_writer_wrap(context, direction->outer_writer, NULL);
    return ok;
}

static bool compensate_pending(struct to_replica *to_replica, struct error *err)
{
    struct direction *direction = &to_replica->direction;
    struct position position = direction->reached;
    return !direction->conflict_keys->are_pending ||
           (compensate(to_replica, err) && commit(&direction->writer, &position, err));
}

/* On a busy replica each try may have been blocked by different rows, so a continuous set retries later. */
static bool give_up(const struct context *context, bool is_captured, struct error *err)
{
    bool is_blocked_by_rows = err->cause == CAUSE_DUPLICATE_KEY || err->cause == CAUSE_FOREIGN_KEY;
    err->kind = is_blocked_by_rows && !context->is_bounded ? ERROR_RETRY : ERROR_STOP;
    error_record_context(err, "the replica refuses the master's rows");
    if (!is_blocked_by_rows) {
        return false;
    }
    return is_captured
               ? error_hint(err, "drop the constraint that the replica has and the master lacks")
               : error_hint(err,
                            "run `spillway capture %s` and `spillway capture %s`, so that the master can reject the "
                            "replica's conflicting rows",
                            shell_word(context->db.source->label).text, shell_word(context->db.target->label).text);
}

/* The blocking rows may be the replica's own changes, which the master has yet to reject. */
static bool recover(struct to_replica *to_replica, struct sequence *bound, struct error *err)
{
    struct direction *direction = &to_replica->direction;
    struct context *opposite = direction->opposite->context;
    const struct error refusal = *err;
    struct sequence captured;
    bool is_captured[2] = {false, false};
    direction_roll_back(direction);
    to_replica->has_compensated = false;
    if (!captured_is_running(direction->context, &is_captured[MASTER], err) ||
        !captured_is_running(opposite, &is_captured[REPLICA], err)) {
        return false;
    }
    bool both_captured = is_captured[MASTER] && is_captured[REPLICA];
    if (++to_replica->failures >= (both_captured ? GIVE_UP_AFTER : LOCK_TABLES_AFTER)) {
        *err = refusal;
        return give_up(direction->context, both_captured, err);
    }
    return captured_catch_up(opposite, &captured, err) && to_master_drain(to_replica->to_master, captured, err) &&
           captured_catch_up(direction->context, bound, err);
}

bool to_replica_drain(struct to_replica *to_replica, struct sequence bound, struct error *err)
{
    for (to_replica->failures = 0;;) {
        if ((to_replica->failures != 1 || compensate_pending(to_replica, err)) &&
            direction_drain(&to_replica->direction, bound, to_replica->failures >= COMPENSATE_ALL_AFTER, err) &&
            compensate_pending(to_replica, err)) {
            to_replica->failures = 0;
            return true;
        }
        if (!(err->kind == ERROR_CONSTRAINT || error_violates_constraint(err)) || to_replica->to_master->has_failed ||
            !recover(to_replica, &bound, err)) {
            return false;
        }
    }
}
