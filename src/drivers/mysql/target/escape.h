/* Escapes bytes for the server. The same escapes serve in a string literal and in LOAD DATA. */
#pragma once

#include "base/buffer.h"

/* Whether any of eight bytes is a backslash, a quote, or at most a newline. Taking N from a lower byte borrows. */
static inline bool my_may_need_escapes(const char *bytes)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint64_t borrows = (word - ones * ('\n' + 1)) | ((word ^ ones * '\\') - ones) | ((word ^ ones * '\'') - ones);
    return (borrows & ~word & ones * 0x80) != 0;
}

static inline void my_add_escaped(struct buffer *out, const char *bytes, size_t length)
{
    static const char escapes[256] = {['\\'] = '\\', ['\''] = '\'', ['\n'] = 'n', ['\t'] = 't', [0] = '0'};
    for (size_t start = 0, end = 0; start < length; start = end + 1) {
        for (end = start; length - end >= sizeof(uint64_t) && !my_may_need_escapes(bytes + end);) {
            end += sizeof(uint64_t);
        }
        for (; end < length && escapes[(unsigned char)bytes[end]] == 0; end++) {
        }
        buffer_add(out, bytes + start, end - start);
        if (end < length) {
            buffer_add(out, (char[]){'\\', escapes[(unsigned char)bytes[end]]}, 2);
        }
    }
}
