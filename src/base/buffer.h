/* Growable bytes. A zeroed buffer is empty and ready. Numbers are written big-endian. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

struct buffer {
    char *bytes;
    size_t length;
    size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);

/* Lengthens the buffer, and returns the new part for the caller to fill. */
static inline char *buffer_extend(struct buffer *buffer, size_t length)
{
    if (buffer->bytes == NULL || length >= buffer->capacity - buffer->length) {
        buffer_grow(buffer, length);
    }
    buffer->length += length;
    return buffer->bytes + buffer->length - length;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length > 0) {
        memcpy(buffer_extend(buffer, length), bytes, length);
    }
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_byte(struct buffer *buffer, int byte)
{
    *buffer_extend(buffer, 1) = (char)byte;
}

static inline void buffer_add_u16(struct buffer *buffer, uint16_t number)
{
    number = htobe16(number);
    buffer_add(buffer, &number, sizeof number);
}

static inline void buffer_add_u32(struct buffer *buffer, uint32_t number)
{
    number = htobe32(number);
    buffer_add(buffer, &number, sizeof number);
}

static inline void buffer_add_u64(struct buffer *buffer, uint64_t number)
{
    number = htobe64(number);
    buffer_add(buffer, &number, sizeof number);
}

/* Seven bits a byte, the low ones first. */
static inline void buffer_add_varint(struct buffer *buffer, uint64_t number)
{
    for (; number >= 0x80; number >>= 7) {
        buffer_add_byte(buffer, (int)(number & 0x7f) | 0x80);
    }
    buffer_add_byte(buffer, (int)number);
}

void buffer_add_hex(struct buffer *buffer, const void *bytes, size_t length);
void buffer_add_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* The contents, terminated by a NUL. Valid until the buffer next changes. */
const char *buffer_text(struct buffer *buffer);
/* Moves the contents into the arena, and frees the buffer. */
char *buffer_finish(struct buffer *buffer, struct arena *arena);
/* Empties the buffer, and frees its memory if an unusually large value made it grow. */
void buffer_clear(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
