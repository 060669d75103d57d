#include "drivers/sqlite/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "drivers/sqlite/files.h"

/* No control schema has an empty name. */
#define LOG_SCOPE ""

static struct flock byte_for(const char *scope, const char *name, short type)
{
    uint64_t hash = text_hash(name, text_hash(scope, 0));
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(hash >> (66 - 8 * sizeof(off_t))), .l_len = 1};
}

static bool fail(const struct sqlite_db *connection, struct error *err)
{
    error_set(err, ERROR_STOP, "cannot use the lock file %s" LOCK_SUFFIX ": %s", connection->db.label, strerror(errno));
    return error_hint(err, "run as the user who owns that file and may write in its folder, on a local file system");
}

static bool was_deleted(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 && status.st_nlink == 0;
}

static bool open_lock_file(struct sqlite_db *connection, bool create, struct error *err)
{
    if (connection->has_lock_file) {
        if (connection->holds_locks || !was_deleted(connection->lock_file)) {
            return true;
        }
        close(connection->lock_file);
    }
    char path[PATH_MAX + sizeof LOCK_SUFFIX];
    (void)snprintf(path, sizeof path, "%s" LOCK_SUFFIX, connection->db.label);
    connection->lock_file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0), PRIVATE_MODE);
    connection->has_lock_file = connection->lock_file >= 0;
    return connection->has_lock_file || (!create && errno == ENOENT) || fail(connection, err);
}

static bool take(struct sqlite_db *connection, struct flock byte, bool *taken, struct error *err)
{
    if (!open_lock_file(connection, true, err)) {
        return false;
    }
    *taken = fcntl(connection->lock_file, F_OFD_SETLK, &byte) == 0;
    connection->holds_locks = connection->holds_locks || *taken;
    return *taken || errno == EAGAIN || errno == EACCES || fail(connection, err);
}

static bool test(struct sqlite_db *connection, struct flock byte, bool *locked, struct error *err)
{
    *locked = false;
    if (!open_lock_file(connection, false, err)) {
        return false;
    }
    if (!connection->has_lock_file) {
        return true;
    }
    if (fcntl(connection->lock_file, F_OFD_GETLK, &byte) != 0) {
        return fail(connection, err);
    }
    *locked = byte.l_type != F_UNLCK;
    return true;
}

bool sqlite_try_lock(struct db *db, const char *name, bool *taken, struct error *err)
{
    return take(sqlite_of(db), byte_for(db->control_schema, name, F_WRLCK), taken, err);
}

bool sqlite_is_locked(struct db *db, const char *name, bool *locked, struct error *err)
{
    return test(sqlite_of(db), byte_for(db->control_schema, name, F_WRLCK), locked, err);
}

bool sqlite_mark_log_active(struct sqlite_db *connection, const char *log, struct error *err)
{
    bool taken = false;
    return take(connection, byte_for(LOG_SCOPE, log, F_RDLCK), &taken, err);
}

bool sqlite_log_is_active(struct sqlite_db *connection, const char *log, bool *active, struct error *err)
{
    return test(connection, byte_for(LOG_SCOPE, log, F_WRLCK), active, err);
}
