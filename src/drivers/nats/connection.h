/*
 * One connection to NATS. It never reconnects by itself: after any failure the caller starts over from what the stream
 * holds. Readers ask for messages by number, so the broker keeps no state for them that a failover could lose.
 */
#pragma once

#include <nats/nats.h>

#include "db/queue.h"

enum {
    MOST_IN_FLIGHT = 64
};

struct broker {
    struct queue queue;
    natsConnection *connection;
    jsCtx *jetstream;
    const char *subject; /* on which the stream takes messages */
    const char *inbox;
    natsSubscription *replies;

    size_t unacknowledged; /* appended messages with no acknowledgement yet */
    uint64_t appended;

    uint64_t first_requested; /* messages from this number up to next_requested are in flight */
    uint64_t next_requested;
    natsMsg *arrived[MOST_IN_FLIGHT]; /* indexed by number % MOST_IN_FLIGHT */
    natsMsg *fetched;
    bool allows_direct;   /* any replica may be asked, for many messages at once */
    int64_t direct_after; /* until this time only the leader is asked, since a replica did not answer */

    natsSubscription *listener;
    struct announcements *announcements;
    bool has_warned;
};

static inline struct broker *broker_of(struct queue *queue)
{
    return (struct broker *)queue;
}

MUST_CHECK bool broker_open(struct queue *queue, const char *text, struct error *err);
/* Classifies a failure of the client library. Always false. */
bool broker_fail(struct broker *broker, natsStatus status, jsErrCode code, const char *doing, struct error *err);

/* messages.c */
MUST_CHECK bool broker_append(struct queue *queue, uint64_t number, const void *bytes, size_t length,
                              struct error *err);
MUST_CHECK bool broker_flush(struct queue *queue, struct error *err);
MUST_CHECK bool broker_fetch(struct queue *queue, uint64_t number, uint64_t ahead, struct cursor *message,
                             struct error *err);
MUST_CHECK bool broker_await(struct queue *queue, int wakeup, int64_t timeout, uint64_t *last, struct error *err);
void broker_free_messages(struct broker *broker);
