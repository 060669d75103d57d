/* A database's path, and the side files that we keep beside it. */
#pragma once

#include <sys/stat.h>

#include "db/plan.h"

#define CAPTURE_SUFFIX "-spillway"
#define JOURNAL_SUFFIX "-spillway-log"
#define LOCK_SUFFIX "-spillway-lock"

enum {
    PRIVATE_MODE = 0600
};

bool sqlite_parse_url(const char *url, struct arena *arena, const char **label, struct error *err);
const char *sqlite_folder_of(const char *path, struct arena *arena);
bool sqlite_file_exists(const char *path);
/*
 * Refreshes *status, and returns whether it changed. An empty file counts as missing, since even a reader creates a
 * WAL.
 */
bool sqlite_update_status(const char *path, struct stat *status);
/* The size of the file named by the path plus the suffix; -1 if there is none. */
int64_t sqlite_side_file_size(const char *path, const char *suffix);

/* Whether the database is a source with a log. */
static inline bool sqlite_has_journal(const char *path)
{
    return sqlite_side_file_size(path, JOURNAL_SUFFIX) >= 0;
}

/* Fails unless the path is a regular file or, if may_create, could become one. */
MUST_CHECK bool sqlite_check_path(const char *path, bool may_create, struct error *err);
/* Checks the folder too, since SQLite keeps its own journal there. */
MUST_CHECK bool sqlite_check_writable(const char *path, struct error *err);
/* Whether this is a feed's own database, which is private like a side file. */
bool sqlite_is_feed_store(const char *path);
/* Limits a private database and its WAL to those who can read the source; or to its owner, if `source` is NULL. */
MUST_CHECK bool sqlite_make_private(const char *path, const char *source, struct error *err);
/* Plans to delete a side database with its WAL, if any of its files exists. */
void sqlite_plan_deletion(struct db *db, const char *suffix, struct plan *plan);
