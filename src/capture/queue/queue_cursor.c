#include "capture/queue/queue_cursor.h"

#include <inttypes.h>

#include "catalog/sources.h"

bool queue_cursor_open(struct queue_cursor *cursor, const struct servers *servers, const struct queue_row *row,
                       struct error *err)
{
    *cursor = (struct queue_cursor){.id = row->id, .history = text_hash(row->history, 0)};
    return servers_open_queue(servers, row->route, row->stream, &cursor->queue, err);
}

bool queue_cursor_describe(struct queue_cursor *cursor, struct error *err)
{
    return cursor->queue->driver->describe(cursor->queue, &cursor->state, err);
}

bool queue_cursor_fetch(struct queue_cursor *cursor, uint64_t number, uint64_t ahead, struct queue_slot *slot,
                        struct error *err)
{
    struct cursor bytes;
    *slot = (struct queue_slot){.number = number, .is_missing = true};
    if (!cursor->queue->driver->fetch(cursor->queue, number, ahead, &bytes, err)) {
        return false;
    }
    slot->is_missing = bytes.at == NULL;
    if (slot->is_missing || (slot->fault = message_decode(bytes, &slot->message)) != NULL) {
        return true;
    }
    slot->fault = slot->message.queue != cursor->id ? "comes from another source"
                  : slot->message.number != number  ? "is a copy of another message"
                                                    : NULL;
    return true;
}

bool queue_cursor_fetch_last(struct queue_cursor *cursor, struct queue_slot *slot, struct error *err)
{
    bool ok = true;
    *slot = (struct queue_slot){.is_missing = true};
    for (uint64_t number = cursor->state.last; ok && slot->is_missing && number >= cursor->state.first; number--) {
        ok = queue_cursor_fetch(cursor, number, number, slot, err) &&
             (!slot->is_missing || queue_cursor_describe(cursor, err));
    }
    return ok;
}

/* The first valid message from `number` up to `end`. The stream may be discarding its oldest messages meanwhile. */
static bool probe(struct queue_cursor *cursor, uint64_t number, uint64_t end, struct queue_slot *slot,
                  struct error *err)
{
    for (;
         (number = number < cursor->state.first ? cursor->state.first : number) <= end && number <= cursor->state.last;
         number++) {
        if (!queue_cursor_fetch(cursor, number, number, slot, err) ||
            (slot->is_missing && !queue_cursor_describe(cursor, err))) {
            return false;
        }
        if (!slot->is_missing && slot->fault == NULL) {
            return true;
        }
    }
    slot->is_missing = true;
    return true;
}

/* A galloping search, since the message is usually near: steps double until one overshoots, and then halve. */
bool queue_cursor_search(struct queue_cursor *cursor, uint64_t number, struct sequence point, struct queue_slot *found,
                         struct error *err)
{
    uint64_t low = number < cursor->state.first ? cursor->state.first : number;
    uint64_t high = cursor->state.last;
    *found = (struct queue_slot){.is_missing = true};
    for (uint64_t step = 1; low <= high; step += step < high ? step : 0) {
        uint64_t middle = low + (step < (high - low) / 2 ? step : (high - low) / 2);
        struct queue_slot slot;
        if (!probe(cursor, middle, high, &slot, err)) {
            return false;
        }
        bool is_past = queue_cursor_owns(cursor, &slot) && sequence_before(point, slot.message.to);
        if (is_past || slot.is_missing) {
            *found = is_past ? slot : *found;
            high = middle - 1;
        } else {
            low = slot.number + 1;
        }
    }
    return true;
}

bool queue_cursor_reject(const struct queue_cursor *cursor, const struct queue_slot *slot, const struct db *capture,
                         struct error *err)
{
    const struct queue *queue = cursor->queue;
    error_set(err, ERROR_STOP, "message %" PRIu64 " of stream %s at %s %s", slot->number, queue->stream, queue->label,
              slot->fault);
    if (text_equal(slot->fault, MESSAGE_IS_NEWER)) {
        return error_hint(err, "upgrade Spillway here, to the release that Capture runs");
    }
    return error_hint(err,
                      "let nothing else write to that stream, and run the same Spillway everywhere; then delete the "
                      "message (`nats stream rmm %s %" PRIu64 "`), after which tables that lack changes are reloaded; "
                      "`spillway capture %s --cold` would reload every staged and queued set of the source",
                      queue->stream, slot->number, source_arguments(capture).text);
}
