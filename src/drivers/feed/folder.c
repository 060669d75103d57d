#include "drivers/feed/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/value.h"

#define LOG_ENDING ".jsonl"

enum {
    BLOCK = 64 * 1024
};

bool feed_is_log_name(const char *name)
{
    const char *ending = strrchr(name, '.');
    return name[0] != '.' && strchr(name, '/') == NULL && ending != NULL && strcasecmp(ending, LOG_ENDING) == 0;
}

int64_t feed_digest(struct cursor bytes, int64_t seed)
{
    const struct value value = value_bytes(VALUE_BLOB, bytes.at, bytes.remaining);
    return (int64_t)(value_hash(&value, (uint64_t)seed) >> 1);
}

static int64_t stamp_of(const struct stat *status)
{
    const int64_t marks[] = {(int64_t)status->st_ino, status->st_size, status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    return feed_digest(cursor_over(marks, sizeof marks), 0) | 1;
}

int64_t feed_folder_stamp(const char *folder, const char *name)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct stat status;
    return stat(arena_format(&arena, "%s/%s", folder, name), &status) == 0 ? stamp_of(&status) : 0;
}

static bool fail_to_read(const char *path, const char *cause, struct error *err)
{
    error_set(err, ERROR_STOP, "cannot read %s: %s", path, cause);
    return error_hint(err, "a feed's folder, and each file in it that ends in " LOG_ENDING ", must be readable");
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct feed_file *)a)->name, ((const struct feed_file *)b)->name);
}

static bool add_log(const char *folder, const char *name, struct arena *arena, struct feed_files *logs,
                    struct error *err)
{
    const char *path = arena_format(arena, "%s/%s", folder, name);
    struct stat status;
    if (stat(path, &status) != 0) {
        return fail_to_read(path, strerror(errno), err);
    }
    *ARENA_PUSH(arena, logs->items, logs->count) =
        (struct feed_file){arena_text(arena, name), status.st_size, stamp_of(&status)};
    return S_ISREG(status.st_mode) || fail_to_read(path, "it is not a regular file", err);
}

bool feed_folder_list_logs(const char *folder, struct arena *arena, struct feed_files *logs, struct error *err)
{
    *logs = (struct feed_files){0};
    DIR *entries = opendir(folder);
    if (entries == NULL) {
        return fail_to_read(folder, strerror(errno), err);
    }
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(entries)) != NULL;) {
        ok = !feed_is_log_name(entry->d_name) || add_log(folder, entry->d_name, arena, logs, err);
    }
    closedir(entries);
    if (logs->count > 1) {
        qsort(logs->items, logs->count, sizeof *logs->items, compare_names);
    }
    return ok;
}

bool feed_folder_read(const char *path, int64_t offset, size_t length, struct buffer *out, struct error *err)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return fail_to_read(path, strerror(errno), err);
    }
    char *room = buffer_extend(out, length);
    size_t done = 0;
    ssize_t got = 1;
    while (done < length && (got = pread(file, room + done, length - done, offset + (off_t)done)) > 0) {
        done += (size_t)got;
    }
    out->length -= length - done;
    bool ok = got >= 0 || fail_to_read(path, strerror(errno), err);
    close(file);
    return ok;
}

struct cursor feed_take_line(struct cursor *bytes)
{
    const char *end = memchr(bytes->at, '\n', bytes->remaining);
    size_t length = end != NULL ? (size_t)(end - bytes->at) + 1 : bytes->remaining;
    return cursor_over(cursor_bytes(bytes, length), length);
}

bool feed_lines_peek(struct feed_lines *lines, struct cursor *line, struct error *err)
{
    for (size_t wanted = 0;;) {
        struct cursor rest = cursor_over(buffer_text(&lines->window) + lines->used, lines->window.length - lines->used);
        *line = feed_take_line(&rest);
        if ((line->remaining > 0 && line->at[line->remaining - 1] == '\n') || line->remaining < wanted ||
            line->remaining > FEED_LONGEST_LINE) {
            return true;
        }
        /* The line is read again from its start: a producer that restarts may have cut off a half-written one. */
        wanted = line->remaining < BLOCK / 4 ? BLOCK : 4 * line->remaining;
        wanted = wanted < FEED_LONGEST_LINE + 1 ? wanted : FEED_LONGEST_LINE + 1;
        lines->used = 0;
        buffer_clear(&lines->window);
        if (!feed_folder_read(lines->path, lines->offset, wanted, &lines->window, err)) {
            return false;
        }
    }
}

void feed_lines_skip(struct feed_lines *lines, size_t length)
{
    lines->offset += (int64_t)length;
    lines->used += length;
    if (lines->window.length > BLOCK) {
        buffer_free(&lines->window);
        lines->used = 0;
    }
}
