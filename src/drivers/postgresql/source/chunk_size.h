/*
 * Chooses how much of a backlog to decode in one SQL call. The server sends nothing until it has decoded a whole chunk,
 * so small chunks give the target work early and leave it little at the end. But each call rereads the WAL from the
 * slot's restart point, at a third of the cost of decoding it. Chunks therefore grow with that distance, and shrink
 * again towards the end. They are measured in messages, since page images make bytes of WAL a poor guide.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Measurements of the chunks so far. Zeroed before the first. */
struct chunk_history {
    uint64_t restart;
    uint64_t start;         /* of the latest chunk */
    int64_t messages;       /* in the latest chunk, or streamed since the last choice */
    int64_t bytes;          /* of those messages */
    int64_t messages_again; /* between the restart point and the latest chunk */
    bool had_large_messages;
    bool ended_in_transaction; /* the chunk ended inside a streamed transaction */
};

struct chunk {
    uint64_t end; /* 0 if streaming is cheaper */
    int64_t most_messages;
    bool seems_last;
    bool streams_transactions; /* by protocol 2 */
};

/* `is_continuous` says that reading goes on past log_end. */
struct chunk chunk_size_choose(struct chunk_history *history, uint64_t restart, uint64_t position, uint64_t log_end,
                               bool is_continuous);
