#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LARGEST_KEPT = 4 << 20
};

void buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->length + extra + 64;
    buffer->capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
    buffer->bytes = memory_resize(buffer->bytes, buffer->capacity);
}

void buffer_add_hex(struct buffer *buffer, const void *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *in = bytes;
    char *out = buffer_extend(buffer, 2 * length);
    for (size_t i = 0; i < length; i++) {
        out[2 * i] = digits[in[i] >> 4];
        out[2 * i + 1] = digits[in[i] & 15];
    }
}

void buffer_add_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    (void)vsnprintf(buffer_extend(buffer, length), length + 1, format, arguments);
    va_end(arguments);
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_extend(buffer, 0) = '\0';
    return buffer->bytes;
}

char *buffer_finish(struct buffer *buffer, struct arena *arena)
{
    char *text = arena_copy(arena, buffer->bytes, buffer->length);
    buffer_free(buffer);
    return text;
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > LARGEST_KEPT) {
        buffer_free(buffer);
    }
    buffer->length = 0;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
