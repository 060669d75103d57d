#include "capture/queue/message.h"

#include <zstd.h>

#define MAGIC "SPWY"

enum {
    FORMAT = 2,
    CHECKSUM_START = 5,
    CHECKED_START = 13,
    SMALLEST_COMPRESSED = 200,
    COMPRESSION_LEVEL = 1
};

enum {
    IS_CONTINUED = 1,
    IS_PROMPT = 2,
    IS_COMPRESSED = 4
};

static uint64_t checksum(const char *bytes, size_t length)
{
    struct value checked = value_bytes(VALUE_BLOB, bytes + CHECKED_START, length - CHECKED_START);
    return value_hash(&checked, 0);
}

void message_set_checksum(char *bytes, size_t length)
{
    if (length >= CHECKED_START) {
        uint64_t sum = htobe64(checksum(bytes, length));
        memcpy(bytes + CHECKSUM_START, &sum, sizeof sum);
    }
}

static bool add_compressed(struct message_codec *codec, struct cursor piece, struct buffer *out)
{
    if (piece.remaining < SMALLEST_COMPRESSED) {
        return false;
    }
    codec->compressor = codec->compressor != NULL ? codec->compressor : ZSTD_createCCtx();
    size_t start = out->length;
    size_t length = ZSTD_compressCCtx(codec->compressor, buffer_extend(out, piece.remaining), piece.remaining, piece.at,
                                      piece.remaining, COMPRESSION_LEVEL);
    out->length = start + (ZSTD_isError(length) ? 0 : length);
    return !ZSTD_isError(length);
}

void message_encode(struct message_codec *codec, const struct message *message, struct cursor piece, struct buffer *out)
{
    out->length = 0;
    buffer_add_text(out, MAGIC);
    buffer_add_byte(out, FORMAT);
    buffer_add_u64(out, 0);
    buffer_add_byte(out, (message->is_continued ? IS_CONTINUED : 0) | (message->is_prompt ? IS_PROMPT : 0));
    buffer_add_u64(out, message->queue);
    buffer_add_u64(out, message->history);
    buffer_add_varint(out, message->number);
    buffer_add_varint(out, message->number - message->first);
    buffer_add_varint(out, (uint64_t)message->revision);
    sequence_encode(message->base, out);
    sequence_encode(message->from, out);
    sequence_encode(message->to, out);
    buffer_add_varint(out, piece.remaining);
    if (add_compressed(codec, piece, out)) {
        out->bytes[CHECKED_START] |= IS_COMPRESSED;
    } else {
        buffer_add(out, piece.at, piece.remaining);
    }
    message_set_checksum(out->bytes, out->length);
}

static bool read_fields(struct cursor *in, struct message *message)
{
    int flags = cursor_u8(in);
    message->is_continued = flags & IS_CONTINUED;
    message->is_prompt = flags & IS_PROMPT;
    message->is_compressed = flags & IS_COMPRESSED;
    message->queue = cursor_u64(in);
    message->history = cursor_u64(in);
    message->number = cursor_varint(in);
    uint64_t earlier = cursor_varint(in);
    message->first = message->number - earlier;
    message->revision = (int64_t)cursor_varint(in);
    message->base = sequence_decode(in);
    message->from = sequence_decode(in);
    message->to = sequence_decode(in);
    message->piece_length = cursor_varint(in);
    message->payload = *in;
    return !in->overrun && flags < 2 * IS_COMPRESSED && earlier < message->number &&
           !sequence_before(message->to, message->from) && !(message->is_continued && message_closes(message)) &&
           message->piece_length <= LARGEST_PIECE && (message->is_compressed || message->piece_length == in->remaining);
}

const char *message_decode(struct cursor bytes, struct message *message)
{
    struct cursor in = bytes;
    const char *magic = cursor_bytes(&in, strlen(MAGIC));
    *message = (struct message){0};
    if (magic == NULL || memcmp(magic, MAGIC, strlen(MAGIC)) != 0) {
        return "was not written by Spillway";
    }
    int format = cursor_u8(&in);
    if (format > FORMAT) {
        return MESSAGE_IS_NEWER;
    }
    uint64_t sum = cursor_u64(&in);
    bool is_whole = format > 0 && !in.overrun && sum == checksum(bytes.at, bytes.remaining);
    return is_whole && read_fields(&in, message) ? NULL : "is damaged";
}

bool message_unpack(struct message_codec *codec, const struct message *message, struct buffer *body)
{
    if (!message->is_compressed) {
        buffer_add(body, message->payload.at, message->payload.remaining);
        return true;
    }
    codec->decompressor = codec->decompressor != NULL ? codec->decompressor : ZSTD_createDCtx();
    return ZSTD_decompressDCtx(codec->decompressor, buffer_extend(body, message->piece_length), message->piece_length,
                               message->payload.at, message->payload.remaining) == message->piece_length;
}

void message_codec_free(struct message_codec *codec)
{
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
}
