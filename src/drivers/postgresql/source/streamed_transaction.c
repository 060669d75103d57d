#include "drivers/postgresql/source/streamed_transaction.h"

void streamed_transaction_reset(struct streamed_transaction *streamed)
{
    spool_free(&streamed->messages);
    buffer_free(&streamed->replay.window);
    buffer_free(&streamed->begin);
    buffer_free(&streamed->commit);
    *streamed = NO_STREAMED_TRANSACTION;
}

static bool start_block(struct streamed_transaction *streamed, struct cursor *in)
{
    uint32_t xid = cursor_u32(in);
    bool is_first = cursor_u8(in) != 0;
    bool continues = streamed->xid == (is_first ? 0 : xid);
    streamed->xid = xid;
    streamed->is_in_block = true;
    return continues;
}

/* Within a block, each message but an origin has its transaction's xid after its kind. */
static bool keep(struct streamed_transaction *streamed, char kind, struct cursor *in)
{
    struct error ignored;
    streamed->has_changes |= kind != 'O';
    return (kind == 'O' || cursor_u32(in) == streamed->xid) &&
           spool_add(&streamed->messages, &kind, sizeof kind, in->at, in->remaining, &ignored);
}

/*
 * After its xid, a Stream Commit has the fields of a Commit. Protocol 1 omits an empty transaction, so a position that
 * named such a commit could not be found again after a restart.
 */
static bool commit(struct streamed_transaction *streamed, struct cursor *in)
{
    uint32_t xid = cursor_u32(in);
    buffer_add_byte(&streamed->commit, 'C');
    buffer_add(&streamed->commit, in->at, in->remaining);
    cursor_u8(in); /* flags */
    buffer_add_byte(&streamed->begin, 'B');
    buffer_add_u64(&streamed->begin, cursor_u64(in));
    cursor_u64(in); /* the end of the commit record */
    buffer_add_u64(&streamed->begin, cursor_u64(in));
    buffer_add_u32(&streamed->begin, xid);
    streamed->phase = streamed->has_changes ? REPLAY_BEGIN : REPLAY_END;
    return xid == streamed->xid;
}

static bool abort_whole(struct streamed_transaction *streamed, struct cursor *in)
{
    uint32_t xid = cursor_u32(in);
    bool is_whole = xid == streamed->xid && cursor_u32(in) == xid;
    streamed_transaction_reset(streamed);
    return is_whole;
}

bool streamed_transaction_take(struct streamed_transaction *streamed, struct cursor message)
{
    char kind = (char)cursor_u8(&message);
    bool is_usable = true;
    if (streamed->is_in_block) {
        streamed->is_in_block = kind != 'E';
        is_usable = kind == 'E' || keep(streamed, kind, &message);
    } else if (kind == 'S') {
        is_usable = start_block(streamed, &message);
    } else if (kind == 'c') {
        is_usable = commit(streamed, &message);
    } else if (kind == 'A') {
        is_usable = abort_whole(streamed, &message);
    } else {
        return false;
    }
    streamed->is_unusable |= !is_usable || message.overrun;
    return true;
}

bool streamed_transaction_replay(struct streamed_transaction *streamed, struct cursor *message, struct error *err)
{
    switch (streamed->phase) {
    case REPLAY_NONE:
        break;
    case REPLAY_BEGIN:
        *message = cursor_over(streamed->begin.bytes, streamed->begin.length);
        streamed->phase = REPLAY_CHANGES;
        break;
    case REPLAY_CHANGES:
        if (!spool_next(&streamed->messages, &streamed->replay, message, err)) {
            return false;
        }
        if (message->at == NULL) {
            *message = cursor_over(streamed->commit.bytes, streamed->commit.length);
            streamed->phase = REPLAY_END;
        }
        break;
    case REPLAY_END:
        streamed_transaction_reset(streamed);
        break;
    }
    return true;
}
