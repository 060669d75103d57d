/*
 * The envelope of a queue's messages; docs/internals/formats.md gives the format. A unit is the run of messages that
 * carries the transactions from one position to the next. Most units are one message long.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "model/position.h"

enum {
    LARGEST_PIECE = 512 * 1024, /* of a body, before it is compressed */
    LARGEST_ENVELOPE = 160
};

struct message {
    uint64_t queue;
    uint64_t history;
    uint64_t number;
    uint64_t first; /* the number of its unit's first message */
    int64_t revision;
    struct sequence base; /* the published position in the source's control tables when the message was made */
    struct sequence from; /* where its unit starts */
    struct sequence to;   /* where its unit ends, if this message closes the unit; otherwise `from` */
    bool is_continued;    /* its body continues in the next message */
    bool is_prompt;
    /* Set only by message_decode. */
    bool is_compressed;
    size_t piece_length;
    struct cursor payload;
};

static inline bool message_closes(const struct message *message)
{
    return sequence_before(message->from, message->to);
}

/* A zeroed codec is ready for use. */
struct message_codec {
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
};

/* Replaces what `out` holds. */
void message_encode(struct message_codec *codec, const struct message *message, struct cursor piece,
                    struct buffer *out);
/* Returns NULL, or the fault as words that follow "message N". The payload points into the bytes. */
const char *message_decode(struct cursor bytes, struct message *message);
/* Appends the message's piece of the body. False if the piece is damaged. */
MUST_CHECK bool message_unpack(struct message_codec *codec, const struct message *message, struct buffer *body);
void message_codec_free(struct message_codec *codec);
/* Stores the checksum of a message whose other bytes are complete. */
void message_set_checksum(char *bytes, size_t length);

/* The only fault for which deleting the message is not the remedy. */
#define MESSAGE_IS_NEWER "has a format that only a newer Spillway can read"
