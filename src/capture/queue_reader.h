/* Reads a queue's changes back. A position's token names the history of the queue's log. */
#ifndef SPILLWAY_CAPTURE_QUEUE_READER_H
#define SPILLWAY_CAPTURE_QUEUE_READER_H

#include "capture/channel.h"
#include "capture/message_body.h"
#include "model/stream.h"

struct queue_request {
    const struct servers *servers;
    const char *route;
    int64_t revision; /* of the queue, before its tables were looked at */
    struct body_reader body;
    struct position from;
};

/* Takes over `capture`, even if it fails. */
MUST_CHECK bool queue_reader_open(struct db *capture, const struct queue_request *request, struct reader **reader,
                                  struct error *err);

#endif
