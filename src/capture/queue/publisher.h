/* Writes batches to a queue. A position is recorded at the source only after the stream has stored its messages. */
#pragma once

#include "capture/attempt.h"
#include "capture/queue/message_body.h"
#include "capture/queue/queue_cursor.h"

struct publisher {
    struct writer writer;
    struct capture_attempt *attempt;
    struct queue_cursor cursor;
    struct message_codec codec;
    struct body_writer body;
    struct buffer encoded;
    struct message next; /* the envelope of the next message */
    size_t piece_size;
    const char *row_condition; /* selects the queue's rows in the control tables */
    const char *history;
    bool is_checked; /* requests were checked after the last read */
    bool had_gap;
    int64_t commit_time;
};

/* Finds the stream's end, creating or emptying the stream if needed. Fails with ERROR_GAP if it cannot be continued. */
MUST_CHECK bool publisher_open(struct publisher *publisher, struct capture_attempt *attempt,
                               const struct queue_row *row, struct error *err);
void publisher_close(struct publisher *publisher);
