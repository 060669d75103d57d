/*
 * Turns a transaction that protocol 2 streams before its commit back into the messages of protocol 1. Without
 * streaming, the server spills a large transaction to disk with three system calls for each change, which triples its
 * decoding time.
 */
#pragma once

#include "model/spool.h"

/* Starts as NO_STREAMED_TRANSACTION. */
struct streamed_transaction {
    uint32_t xid; /* 0 if none is open */
    bool is_in_block;
    bool has_changes;
    /*
     * The messages cannot be used, and protocol 1 must decode them again. That is so for two streamed transactions at
     * once, for rows of subtransactions, whose rollbacks we would have to rely on, and if the spool cannot be written.
     */
    bool is_unusable;
    struct spool messages;
    /* From the commit on. */
    struct spool_reader replay;
    struct buffer begin;
    struct buffer commit;
    enum {
        REPLAY_NONE,
        REPLAY_BEGIN,
        REPLAY_CHANGES,
        REPLAY_END
    } phase;
};

#define NO_STREAMED_TRANSACTION ((struct streamed_transaction){.messages = EMPTY_SPOOL})

/* Returns whether the message belongs to a streamed transaction. Any other is the same as in protocol 1. */
bool streamed_transaction_take(struct streamed_transaction *streamed, struct cursor message);
/* Gives the next message of a transaction that has committed, valid until the next call; or leaves `message` alone. */
MUST_CHECK bool streamed_transaction_replay(struct streamed_transaction *streamed, struct cursor *message,
                                            struct error *err);
/* Forgets the open transaction, which the server sends from its start when it decodes again. */
void streamed_transaction_reset(struct streamed_transaction *streamed);
