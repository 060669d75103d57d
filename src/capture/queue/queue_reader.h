/* Reads changes from a queue. A position's token is the history ID of the queue's log. */
#pragma once

#include "capture/queue/message_body.h"
#include "capture/queue/queue_cursor.h"
#include "model/stream.h"

struct queue_request {
    const struct servers *servers;
    const char *route;
    int64_t revision; /* of the queue, read before its tables were */
    struct body_reader body;
    struct position from;
};

/* Takes over `capture`, even if it fails. */
MUST_CHECK bool queue_reader_open(struct db *capture, const struct queue_request *request, struct reader **reader,
                                  struct error *err);
