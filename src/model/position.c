#include "model/position.h"

#include <inttypes.h>
#include <stdio.h>

void sequence_to_bytes(struct sequence sequence, char bytes[SEQUENCE_SIZE])
{
    const uint64_t halves[] = {htobe64(sequence.high), htobe64(sequence.low)};
    memcpy(bytes, halves, SEQUENCE_SIZE);
}

struct sequence sequence_from_value(const struct value *value)
{
    struct sequence sequence = {0};
    if (value->tag == VALUE_BLOB && value->length == SEQUENCE_SIZE) {
        struct cursor in = cursor_over(value->bytes, value->length);
        sequence.high = cursor_u64(&in);
        sequence.low = cursor_u64(&in);
    }
    return sequence;
}

struct short_text sequence_text(struct sequence sequence)
{
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%016" PRIx64 "%016" PRIx64, sequence.high, sequence.low);
    return out;
}

void sequence_encode(struct sequence sequence, struct buffer *out)
{
    buffer_add_varint(out, sequence.high);
    buffer_add_varint(out, sequence.low);
}

struct sequence sequence_decode(struct cursor *in)
{
    uint64_t high = cursor_varint(in);
    return (struct sequence){high, cursor_varint(in)};
}

bool sequence_parse(const char *text, struct sequence *sequence)
{
    *sequence = (struct sequence){0};
    size_t length = 0;
    for (; length < 2 * (size_t)SEQUENCE_SIZE && text_hex_digit(text[length]) >= 0; length++) {
        uint64_t *half = length < SEQUENCE_SIZE ? &sequence->high : &sequence->low;
        *half = *half << 4 | (uint64_t)text_hex_digit(text[length]);
    }
    return length == 2 * (size_t)SEQUENCE_SIZE && text[length] == '\0';
}
