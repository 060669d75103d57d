#include "apply/bidirectional/to_master.h"

#include <stdlib.h>

#include "apply/bidirectional/conflict_check.h"
#include "base/fail_point.h"
#include "db/db.h"

enum {
    MOST_IN_GROUP = 64,
    /* Bisection halves a 64-bit length, which bounds the depth of its stack. */
    MOST_HALVINGS = 64
};

/*
 * Both ends count the transactions begun at the master, which reveals a replica that was restored from a backup.
 * The replica's count cannot commit while Apply has a transaction open there, so nothing is counted then.
 */
static bool count_transaction(struct direction *direction, struct error *err)
{
    struct context *opposite = direction->opposite->context;
    if (direction->opposite->is_open) {
        return true;
    }
    direction->context->checkpoint.intent = opposite->checkpoint.intent + 1;
    return checkpoint_store_intent(&opposite->checkpoint, opposite->checkpoint.intent + 1, err);
}

static bool begin(struct direction *direction, struct error *err)
{
    return direction->is_open ||
           (count_transaction(direction, err) && db_begin(direction->context->db.target, DB_WRITE, err) &&
            direction_set_origin(direction, err));
}

static bool try_apply(struct to_master *to_master, struct check_request *request, struct error *err)
{
    return conflict_check_apply(&to_master->direction, &to_master->rejections, request, err);
}

static bool reject(struct to_master *to_master, struct check_request request, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    request.forced = (struct decision){request.refusal.code, arena_text(&arena, request.refusal.reason)};
    return try_apply(to_master, &request, err);
}

static bool defer(struct to_master *to_master, const struct change *changes, size_t count, struct error *err)
{
    const struct source_table *source_tables = to_master->direction.context->table_map.source_tables;
    SCOPED(buffer_free) struct buffer encoded = {0};
    for (size_t i = 0; i < count; i++) {
        change_encode(&changes[i], i > 0 ? &changes[i - 1] : NULL,
                      source_tables[changes[i].source_table].table->column_count, &encoded);
    }
    return spool_add(&to_master->deferred, NULL, 0, encoded.bytes, encoded.length, err);
}

static bool decode(const struct to_master *to_master, struct cursor record, struct batch *batch, struct error *err)
{
    const struct table_map *table_map = &to_master->direction.context->table_map;
    struct cursor kept = cursor_over(arena_copy(&batch->arena, record.at, record.remaining), record.remaining);
    return changes_decode(&kept, table_map->source_tables, table_map->source_table_count, batch) ||
           error_set(err, ERROR_RETRY, "a spill file was damaged");
}

struct pass {
    bool halves; /* split each range in two before trying it */
    bool has_progressed;
    bool has_long_range;
};

static bool retry_range(struct to_master *to_master, const struct batch *range, struct pass *pass, struct error *err)
{
    size_t middle = pass->halves && range->count > 1 ? range->count / 2 : range->count;
    struct check_request halves[] = {{range->changes, .count = middle},
                                     {range->changes + middle, .count = range->count - middle}};
    for (struct check_request *half = halves; half < halves + COUNT_OF(halves) && half->count > 0; half++) {
        if (!try_apply(to_master, half, err) ||
            (half->refusal.code != ACCEPTED && !defer(to_master, half->changes, half->count, err))) {
            return false;
        }
        pass->has_progressed |= half->refusal.code == ACCEPTED;
        pass->has_long_range |= half->refusal.code != ACCEPTED && half->count > 1;
    }
    return true;
}

/* Rows that fail singly may succeed together, such as two that swap a unique value. */
static bool apply_group(struct to_master *to_master, struct batch *rows, struct error *err)
{
    struct check_request request = {rows->changes, .count = rows->count, .refusal = {REJECTED_CONSTRAINT, NULL}};
    bool ok = rows->count < 2 || try_apply(to_master, &request, err);
    /* With many failing rows, leaving out one at a time would be slow and would not help. */
    bool leaves_one_out = rows->count > 2 && rows->count < MOST_IN_GROUP;
    for (size_t i = 0; ok && request.refusal.code != ACCEPTED && leaves_one_out && i < rows->count; i++) {
        struct change first = rows->changes[0];
        rows->changes[0] = rows->changes[i];
        rows->changes[i] = first;
        request = (struct check_request){rows->changes + 1, .count = rows->count - 1};
        ok = try_apply(to_master, &request, err);
    }
    size_t left = request.refusal.code != ACCEPTED ? rows->count : rows->count - request.count;
    for (size_t i = 0; ok && i < left; i++) {
        request = (struct check_request){rows->changes + i, .count = 1};
        ok = try_apply(to_master, &request, err) &&
             (request.refusal.code == ACCEPTED || reject(to_master, request, err));
    }
    batch_clear(rows);
    return ok;
}

/* Retries all deferred ranges. If `pass` is NULL this is the last try, and rows that still fail are rejected. */
static bool retry_deferred(struct to_master *to_master, struct pass *pass, struct error *err)
{
    struct spool ranges = to_master->deferred;
    struct spool_reader reader = {0};
    SCOPED(batch_free) struct batch batch = {0};
    struct cursor record = {0};
    bool ok = true;
    to_master->deferred = EMPTY_SPOOL;
    while (ok && (ok = spool_next(&ranges, &reader, &record, err)) && record.at != NULL) {
        ok = decode(to_master, record, &batch, err) &&
             (pass != NULL ? retry_range(to_master, &batch, pass, err)
                           : batch.count < MOST_IN_GROUP || apply_group(to_master, &batch, err));
        if (pass != NULL) {
            batch_clear(&batch);
        }
    }
    ok = ok && (batch.count == 0 || apply_group(to_master, &batch, err));
    buffer_free(&reader.window);
    spool_free(&ranges);
    return ok;
}

/* An accepted row may make a refused one valid, as a parent does for its children. */
static bool resolve_deferred(struct to_master *to_master, bool is_split, struct error *err)
{
    struct pass pass = {.has_progressed = is_split, .has_long_range = true};
    while (spool_length(&to_master->deferred) > 0 && (pass.has_progressed || pass.has_long_range)) {
        pass = (struct pass){.halves = !pass.has_progressed};
        if (!retry_deferred(to_master, &pass, err)) {
            return false;
        }
    }
    return retry_deferred(to_master, NULL, err);
}

/* A transaction boundary near the middle of the range; or `to` if there is none. */
static size_t find_boundary(const struct change *changes, size_t from, size_t to)
{
    size_t middle = from + (to - from - 1) / 2;
    size_t boundary = changes_end_of_transaction(changes, middle, to);
    while (boundary == to && middle > from &&
           sequence_equal(changes[middle - 1].transaction->sequence, changes[to - 1].transaction->sequence)) {
        middle--;
    }
    return boundary < to || middle == from ? boundary : middle;
}

static bool apply_transactions(struct to_master *to_master, const struct change *changes, size_t from, size_t to,
                               struct error *err)
{
    size_t ends[2 * MOST_HALVINGS] = {to};
    size_t depth = from < to ? 1 : 0;
    while (depth > 0) {
        size_t end = ends[depth - 1];
        struct check_request request = {changes + from, .count = end - from};
        if (!try_apply(to_master, &request, err)) {
            return false;
        }
        if (request.refusal.code != ACCEPTED && find_boundary(changes, from, end) < end) {
            ends[depth++] = find_boundary(changes, from, end);
            continue;
        }
        if (request.refusal.code != ACCEPTED &&
            !(to_master->direction.applier->ordered
                  ? reject(to_master, request, err)
                  : defer(to_master, request.changes, request.count, err) && resolve_deferred(to_master, false, err))) {
            return false;
        }
        from = end;
        depth--;
    }
    return true;
}

static bool reject_split(struct to_master *to_master, struct decision decision, struct error *err)
{
    struct arena *arena = &to_master->direction.context->arena;
    *ARENA_PUSH(arena, to_master->rejected_splits, to_master->rejected_split_count) =
        (struct rejected_split){to_master->split, {decision.code, arena_text(arena, decision.reason)}};
    to_master->must_start_over = true;
    return error_set(err, ERROR_RESTART, "a large transaction was rejected");
}

static bool apply_part(struct to_master *to_master, const struct change *changes, size_t count, struct error *err)
{
    bool is_ordered = to_master->direction.applier->ordered;
    struct check_request request = {changes, count, .continuation = is_ordered, .unfinished = is_ordered};
    for (size_t i = 0; i < to_master->rejected_split_count; i++) {
        request.forced = sequence_equal(to_master->rejected_splits[i].sequence, to_master->split)
                             ? to_master->rejected_splits[i].decision
                             : request.forced;
    }
    return count == 0 ||
           (try_apply(to_master, &request, err) &&
            (request.refusal.code == ACCEPTED ||
             (is_ordered ? reject_split(to_master, request.refusal, err) : defer(to_master, changes, count, err))));
}

static bool end_split(struct to_master *to_master, struct error *err)
{
    bool ok = to_master->direction.applier->ordered
                  ? foreign_keys_run_checks(&to_master->direction.foreign_keys, err) ||
                        (err->kind == ERROR_CONSTRAINT &&
                         reject_split(to_master, (struct decision){REJECTED_CONSTRAINT, err->message}, err))
                  : resolve_deferred(to_master, true, err);
    to_master->split = (struct sequence){0};
    return ok;
}

static bool apply_batch(struct to_master *to_master, const struct batch *batch, struct error *err)
{
    const struct change *changes = batch->changes;
    size_t from = 0;
    if (!sequence_is_zero(to_master->split)) {
        bool continues = batch->count > 0 && sequence_equal(changes->transaction->sequence, to_master->split);
        from = continues ? changes_end_of_transaction(changes, 0, batch->count) : 0;
        if (!apply_part(to_master, changes, from, err) ||
            ((from < batch->count || !batch->unfinished) && !end_split(to_master, err))) {
            return false;
        }
    }
    size_t last = batch->count;
    while (batch->unfinished && last > from &&
           sequence_equal(changes[last - 1].transaction->sequence, changes[batch->count - 1].transaction->sequence)) {
        last--;
    }
    if (!apply_transactions(to_master, changes, from, last, err)) {
        return false;
    }
    to_master->split = last < batch->count ? changes[last].transaction->sequence : to_master->split;
    return apply_part(to_master, changes + last, batch->count - last, err);
}

static bool write_batch(struct writer *base, const struct batch *batch, struct error *err)
{
    struct to_master *to_master = (struct to_master *)base;
    struct batch filtered;
    bool ok = direction_filter(&to_master->direction, batch, &filtered, err) &&
              (filtered.count == 0 || begin(&to_master->direction, err)) && apply_batch(to_master, &filtered, err);
    free(filtered.changes);
    return ok;
}

static bool commit(struct writer *base, const struct position *position, struct error *err)
{
    struct to_master *to_master = (struct to_master *)base;
    bool has_rejected = to_master->direction.applier->tally.rejected > 0;
    if (!direction_commit(&to_master->direction, position, err)) {
        return false;
    }
    if (!has_rejected) {
        to_master->rejections.marked = to_master->direction.context->checkpoint.position.sequence;
        return true;
    }
    fail_point("replica.after_rejecting");
    return rejections_mark_uow(&to_master->rejections, err);
}

/* The replica's UOW rows are not pruned until Apply reports its position, which happens after they are marked. */
bool to_master_init(struct to_master *to_master, struct error *err)
{
    to_master->direction.writer = (struct writer){write_batch, commit, .awaited = false};
    to_master->deferred = EMPTY_SPOOL;
    to_master->rejections =
        (struct rejections){&to_master->direction, .marked = to_master->direction.context->set->synchpoint};
    return direction_init(&to_master->direction, err) && rejections_mark_uow(&to_master->rejections, err);
}

bool to_master_drain(struct to_master *to_master, struct sequence bound, struct error *err)
{
    bool ok = false;
    do {
        to_master->must_start_over = false;
        to_master->split = to_master->rejections.last_rejected = (struct sequence){0};
        ok = direction_drain(&to_master->direction, bound, false, err);
        spool_free(&to_master->deferred);
        to_master->deferred = EMPTY_SPOOL;
    } while (!ok && to_master->must_start_over);
    to_master->has_failed = !ok;
    return ok;
}
