/* Escapes bytes for the server. The same escapes serve in a string literal and in LOAD DATA. */
#pragma once

#include "base/buffer.h"

static inline void my_add_escaped(struct buffer *out, const char *bytes, size_t length)
{
    static const char escapes[256] = {['\\'] = '\\', ['\''] = '\'', ['\n'] = 'n', ['\t'] = 't', [0] = '0'};
    for (size_t start = 0, end = 0; start < length; start = end + 1) {
        for (end = start; end < length && escapes[(unsigned char)bytes[end]] == 0; end++) {
        }
        buffer_add(out, bytes + start, end - start);
        if (end < length) {
            buffer_add(out, (char[]){'\\', escapes[(unsigned char)bytes[end]]}, 2);
        }
    }
}
