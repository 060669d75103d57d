/*
 * Fetches a slot's messages in the cheaper of two ways. The replication stream has the lowest latency, but costs the
 * server a system call and a packet for each message. A backlog is therefore decoded in chunks by SQL, from a temporary
 * copy of the slot: the copy may run ahead of what the target has committed, whereas the slot itself must not.
 */
#pragma once

#include "drivers/postgresql/query.h"
#include "drivers/postgresql/source/chunk_size.h"
#include "drivers/postgresql/source/streamed_transaction.h"

enum slot_stream_state {
    SLOT_IDLE,
    SLOT_STREAMING,
    SLOT_DECODING, /* the server is decoding a chunk */
    SLOT_COPYING,  /* the server is sending the chunk */
};

struct slot_stream {
    struct db *sql;
    struct db *replication;
    const char *slot;
    const char *copy; /* the temporary slot's name */
    bool has_copy;
    bool chunks_unavailable;
    bool binary;
    bool is_continuous; /* reading goes on for ever, and not only up to a mark */
    enum slot_stream_state state;
    struct chunk chunk;
    struct chunk_history history;
    struct streamed_transaction streamed;
    bool avoids_protocol_2; /* for the rest of this backlog */
    uint64_t acknowledged;
    uint64_t confirmed; /* how much of `acknowledged` the slot has been sent */
    int64_t confirmed_at;
    char *held; /* the last message, unless it was replayed */
};

/* At most one of the two is set. Neither is, if nothing has arrived. */
struct slot_message {
    struct cursor data; /* a pgoutput message, valid until the next call */
    uint64_t reached;   /* no commit before this is still to come */
};

/*
 * Finds where the WAL ends now, and chooses a chunk if that is cheaper than the stream. The SQL connection must be
 * idle.
 */
MUST_CHECK bool slot_stream_measure_backlog(struct slot_stream *stream, uint64_t position, uint64_t *log_end,
                                            struct chunk *chunk, struct error *err);
/* When idle: starts to decode the chunk, or to stream if the chunk is empty. */
MUST_CHECK bool slot_stream_start(struct slot_stream *stream, uint64_t position, struct chunk chunk, struct error *err);
MUST_CHECK bool slot_stream_stop(struct slot_stream *stream, struct error *err);
MUST_CHECK bool slot_stream_next(struct slot_stream *stream, uint64_t position, struct slot_message *message,
                                 struct error *err);
MUST_CHECK bool slot_stream_wait(struct slot_stream *stream, int wakeup, int64_t timeout, struct error *err);
/* Sends `acknowledged` to the slot: at once if `last`, and otherwise when that is cheap. */
MUST_CHECK bool slot_stream_confirm(struct slot_stream *stream, bool last, struct error *err);
/* While nothing is read: keeps the stream from timing out, and fails if the server is shutting down. */
MUST_CHECK bool slot_stream_keep_alive(struct slot_stream *stream, struct error *err);
/* Drops the stream at once. */
void slot_stream_disconnect(struct slot_stream *stream);
void slot_stream_close(struct slot_stream *stream);
/*
 * Turns the error into ERROR_GAP if the slot is gone or invalid, if its publication was missing for a while, or if the
 * WAL holds text that cannot be converted. Always false.
 */
bool slot_stream_classify_loss(struct error *err);
