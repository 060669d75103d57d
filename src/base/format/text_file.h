/* Reads text files that people write, in the encodings that editors use. */
#pragma once

#include "base/memory.h"

/* Sets errno on failure. A file of more than `largest` bytes fails with EFBIG. The path may be a pipe. */
MUST_CHECK bool text_file_read(const char *path, size_t largest, struct arena *arena, const char **bytes,
                               size_t *length);
/* Converts UTF-16 and drops a byte order mark, both of which Windows tools write. NULL if the bytes are not text. */
char *text_file_decode(const char *text, size_t length, struct arena *arena);
/* Cuts white space, no-break spaces included, off both ends. */
char *text_file_trim(char *text);
