#include "drivers/sqlite/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40
};

/* The suffixes of the files that make up one database. */
static const char *const endings[] = {"", "-wal", "-shm"};

const char *sqlite_folder_of(const char *path, struct arena *arena)
{
    const char *slash = strrchr(path, '/');
    return slash == NULL || slash == path ? "/" : arena_copy(arena, path, (size_t)(slash - path));
}

/* A link may lead to a file that is still to be created. */
static const char *resolve_links(const char *path, struct arena *arena)
{
    char target[PATH_MAX];
    for (int i = 0; i < MOST_LINKS; i++) {
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0) {
            break;
        }
        target[length] = '\0';
        path = target[0] == '/' ? arena_text(arena, target)
                                : arena_format(arena, "%s/%s", sqlite_folder_of(path, arena), target);
    }
    return path;
}

static const char *resolve(const char *path, struct arena *arena)
{
    char real[PATH_MAX];
    if (realpath(path, real) != NULL) {
        return arena_text(arena, real);
    }
    path = resolve_links(path, arena);
    if (realpath(sqlite_folder_of(path, arena), real) == NULL) {
        return path;
    }
    return arena_format(arena, "%s%s", text_equal(real, "/") ? "" : real, strrchr(path, '/'));
}

bool sqlite_parse_url(const char *url, struct arena *arena, const char **label, struct error *err)
{
    const char *path = url;
    if (text_starts_with(path, "sqlite:")) {
        path += strlen("sqlite:");
        path += text_starts_with(path, "//") ? 2 : 0;
    }
    if (path[0] == '\0' || text_equal(path, ":memory:")) {
        error_set(err, ERROR_USAGE, "\"%s\" names no SQLite file", url);
        return error_hint(err, "give the path of a file, such as shop.db or sqlite:/var/lib/shop.db");
    }
    char here[PATH_MAX];
    if (path[0] != '/' && getcwd(here, sizeof here) == NULL) {
        error_set(err, ERROR_STOP, "cannot find %s from the current folder: %s", path, strerror(errno));
        return error_hint(err, "give an absolute path");
    }
    /* SQLite never takes an absolute path for a URI. */
    *label = resolve(arena_format(arena, "%s%s%s", path[0] == '/' ? "" : here, path[0] == '/' ? "" : "/", path), arena);
    return true;
}

bool sqlite_file_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 || errno != ENOENT;
}

bool sqlite_update_status(const char *path, struct stat *status)
{
    struct stat before = *status;
    if (stat(path, status) != 0 || status->st_size == 0) {
        *status = (struct stat){0};
    }
    return before.st_ino != status->st_ino || before.st_size != status->st_size ||
           before.st_mtim.tv_sec != status->st_mtim.tv_sec || before.st_mtim.tv_nsec != status->st_mtim.tv_nsec;
}

int64_t sqlite_side_file_size(const char *path, const char *suffix)
{
    char name[2 * PATH_MAX];
    struct stat status;
    (void)snprintf(name, sizeof name, "%s%s", path, suffix);
    return stat(name, &status) == 0 ? status.st_size : -1;
}

static bool check_folder(const char *path, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *folder = sqlite_folder_of(path, &arena);
    bool ok = faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) == 0;
    if (!ok && errno == ENOENT) {
        error_set(err, ERROR_STOP, "cannot create %s: its folder does not exist", path);
        error_hint(err, "correct the path, or create the folder %s", folder);
    } else if (!ok) {
        error_set(err, ERROR_STOP, "cannot write in the folder of %s: %s", path, strerror(errno));
        error_hint(err, "run as a user who may write in %s", folder);
    }
    return ok;
}

bool sqlite_check_path(const char *path, bool may_create, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0) {
        if (S_ISREG(status.st_mode)) {
            return true;
        }
        error_set(err, ERROR_STOP, "%s is %s, not a SQLite database", path,
                  S_ISDIR(status.st_mode) ? "a directory" : "a special file");
        return error_hint(err, "give the path of the database's file");
    }
    if (errno != ENOENT) {
        error_set(err, ERROR_STOP, "cannot open %s: %s", path, strerror(errno));
        return error_hint(err, "check the path, and the permissions of its folders");
    }
    if (!may_create) {
        error_set(err, ERROR_STOP, "the SQLite database %s does not exist", path);
        /* If the side files are missing too, the database may merely be on another machine. */
        if (sqlite_side_file_size(path, CAPTURE_SUFFIX) >= 0) {
            error_classify(err, CAUSE_NO_DATABASE, "3D000");
        }
        return error_hint(err, "check the path: this file is never created");
    }
    return check_folder(path, err);
}

bool sqlite_check_writable(const char *path, struct error *err)
{
    if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) != 0 && errno != ENOENT) {
        error_set(err, ERROR_STOP, "cannot write to %s: %s", path, strerror(errno));
        return error_hint(err, "run as a user who may write to the file and its folder");
    }
    return check_folder(path, err);
}

bool sqlite_is_feed_store(const char *path)
{
    return text_equal(strrchr(path, '/'), "/feed-spillway.db");
}

/* The most permissions that the file may have without admitting anyone who cannot read the source. */
static mode_t widest_mode(const struct stat *file, const char *source)
{
    struct stat status;
    if (source == NULL || stat(source, &status) != 0) {
        return S_IRWXU;
    }
    bool group_reads = status.st_mode & S_IRGRP;
    bool all_read = group_reads && (status.st_mode & S_IROTH);
    return S_IRWXU | (all_read ? S_IRWXG | S_IRWXO : group_reads && file->st_gid == status.st_gid ? S_IRWXG : 0);
}

bool sqlite_make_private(const char *path, const char *source, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(endings); i++) {
        const char *file = arena_format(&arena, "%s%s", path, endings[i]);
        struct stat status;
        mode_t excess = stat(file, &status) == 0 ? status.st_mode & ACCESSPERMS & ~widest_mode(&status, source) : 0;
        if (excess != 0 && chmod(file, status.st_mode & ACCESSPERMS & ~excess) != 0 && errno != ENOENT) {
            error_set(err, ERROR_STOP, "cannot make %s private: %s", file, strerror(errno));
            ok = error_hint(err, "it holds the source's rows: run as its owner, or have the owner chmod it to 600");
        }
    }
    return ok;
}

void sqlite_plan_deletion(struct db *db, const char *suffix, struct plan *plan)
{

    bool exists = false;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        exists = exists || sqlite_file_exists(arena_format(&plan->arena, "%s%s%s", db->label, suffix, endings[i]));
    }
    for (size_t i = 0; exists && i < COUNT_OF(endings); i++) {
        plan_add(plan, STEP_DELETE_FILE, db, arena_format(&plan->arena, "%s%s", suffix, endings[i]));
    }
}
