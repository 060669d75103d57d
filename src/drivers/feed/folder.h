/* The files of a feed's folder. Spillway only ever reads the logs. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum {
    FEED_LONGEST_LINE = 16 << 20
};

struct feed_file {
    const char *name;
    int64_t size;
    int64_t stamp; /* changes whenever the file does */
};

struct feed_files {
    struct feed_file *items;
    size_t count;
};

bool feed_is_log_name(const char *name);
/* The logs, by name. */
MUST_CHECK bool feed_folder_list_logs(const char *folder, struct arena *arena, struct feed_files *logs,
                                      struct error *err);
/* 0 if there is no such file. */
int64_t feed_folder_stamp(const char *folder, const char *name);
/* Adds up to `length` bytes of the file to the buffer; fewer at its end. No descriptor is kept, as logs can be many. */
MUST_CHECK bool feed_folder_read(const char *path, int64_t offset, size_t length, struct buffer *out,
                                 struct error *err);
int64_t feed_digest(struct cursor bytes, int64_t seed);
/* Takes the next line off the bytes, with its line feed if it has one. */
struct cursor feed_take_line(struct cursor *bytes);

/* Reads a log line by line. Set the path and the offset, and zero the rest. */
struct feed_lines {
    const char *path;
    int64_t offset; /* of the next line */
    struct buffer window;
    size_t used; /* bytes of the window that earlier lines took */
};

/*
 * Gives the next line without moving past it. The line lacks its line feed only at the end of the file, or if it is
 * longer than FEED_LONGEST_LINE. It is valid until the next call.
 */
MUST_CHECK bool feed_lines_peek(struct feed_lines *lines, struct cursor *line, struct error *err);
void feed_lines_skip(struct feed_lines *lines, size_t length);
