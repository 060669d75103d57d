/* Random access to the messages in one queue's stream. */
#pragma once

#include "capture/queue/message.h"
#include "catalog/queues.h"
#include "catalog/servers.h"

struct queue_cursor {
    struct queue *queue;
    struct queue_state state;
    uint64_t id;
    uint64_t history;
};

/* What the stream has under one number. */
struct queue_slot {
    uint64_t number;
    bool is_missing;
    const char *fault; /* as from message_decode; or NULL */
    struct message message;
};

static inline bool queue_cursor_owns(const struct queue_cursor *cursor, const struct queue_slot *slot)
{
    return !slot->is_missing && slot->fault == NULL && slot->message.history == cursor->history;
}

MUST_CHECK bool queue_cursor_open(struct queue_cursor *cursor, const struct servers *servers,
                                  const struct queue_row *row, struct error *err);
/* Brings cursor->state up to date. */
MUST_CHECK bool queue_cursor_describe(struct queue_cursor *cursor, struct error *err);
/* The payload is valid until the next call. Messages up to number `ahead` may be prefetched. */
MUST_CHECK bool queue_cursor_fetch(struct queue_cursor *cursor, uint64_t number, uint64_t ahead,
                                   struct queue_slot *slot, struct error *err);
/* Fetches the last message that is not missing, if there is one. */
MUST_CHECK bool queue_cursor_fetch_last(struct queue_cursor *cursor, struct queue_slot *slot, struct error *err);
/* Finds the first message from this number on that reaches past the point, if any. Skips unreadable messages. */
MUST_CHECK bool queue_cursor_search(struct queue_cursor *cursor, uint64_t number, struct sequence point,
                                    struct queue_slot *found, struct error *err);
/* Fills in the error for a slot with a fault. `capture` names the source in the hint. Always false. */
bool queue_cursor_reject(const struct queue_cursor *cursor, const struct queue_slot *slot, const struct db *capture,
                         struct error *err);
