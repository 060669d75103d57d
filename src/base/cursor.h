/* Bounds-checked reading. Past the end a cursor yields zeros, and `overrun` stays set: check it once per message. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const char *at;
    size_t remaining;
    bool overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t length)
{
    return (struct cursor){.at = bytes, .remaining = length};
}

/* Marks the input as damaged, like an overrun. */
static inline void cursor_spoil(struct cursor *cursor)
{
    cursor->overrun = true;
    cursor->remaining = 0;
}

/* NULL on an overrun. */
static inline const char *cursor_bytes(struct cursor *cursor, size_t length)
{
    if (length > cursor->remaining) {
        cursor_spoil(cursor);
        return NULL;
    }
    cursor->at += length;
    cursor->remaining -= length;
    return cursor->at - length;
}

static inline void cursor_copy(struct cursor *cursor, void *out, size_t length)
{
    const char *bytes = cursor_bytes(cursor, length);
    if (bytes == NULL) {
        memset(out, 0, length);
    } else {
        memcpy(out, bytes, length);
    }
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    uint8_t number;
    cursor_copy(cursor, &number, sizeof number);
    return number;
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    uint16_t number;
    cursor_copy(cursor, &number, sizeof number);
    return be16toh(number);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    uint32_t number;
    cursor_copy(cursor, &number, sizeof number);
    return be32toh(number);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    uint64_t number;
    cursor_copy(cursor, &number, sizeof number);
    return be64toh(number);
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return number;
        }
    }
    cursor_spoil(cursor);
    return 0;
}

/* A NUL-terminated string; empty on an overrun. */
static inline const char *cursor_text(struct cursor *cursor)
{
    const char *text = cursor_bytes(cursor, strnlen(cursor->at, cursor->remaining) + 1);
    return text == NULL ? "" : text;
}
