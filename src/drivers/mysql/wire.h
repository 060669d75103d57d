/* Reads numbers as the client protocol and the binary log encode them. */
#pragma once

#include "base/cursor.h"

/* Both take up to eight bytes. */
static inline uint64_t wire_little(struct cursor *in, size_t size)
{
    const char *bytes = cursor_bytes(in, size);
    uint64_t number = 0;
    for (size_t i = size; bytes != NULL && i-- > 0;) {
        number = number << 8 | (unsigned char)bytes[i];
    }
    return number;
}

static inline uint64_t wire_big(struct cursor *in, size_t size)
{
    const char *bytes = cursor_bytes(in, size);
    uint64_t number = 0;
    for (size_t i = 0; bytes != NULL && i < size; i++) {
        number = number << 8 | (unsigned char)bytes[i];
    }
    return number;
}

/* A length-encoded integer: the first byte is the number itself, or gives the number's size. */
static inline uint64_t wire_packed(struct cursor *in)
{
    uint8_t first = cursor_u8(in);
    return first < 252 ? first : wire_little(in, first == 252 ? 2 : first == 253 ? 3 : 8);
}

/* The next bytes as a cursor of their own, which is marked as overrun if too few remain. */
static inline struct cursor wire_part(struct cursor *in, uint64_t length)
{
    const char *bytes = cursor_bytes(in, length);
    return bytes != NULL ? cursor_over(bytes, length) : (struct cursor){.at = "", .overrun = true};
}

static inline bool wire_bit(const char *bitmap, size_t number)
{
    return ((unsigned char)bitmap[number / 8] >> number % 8 & 1) != 0;
}
