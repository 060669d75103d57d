#include "drivers/sqlite/errors.h"

#include <errno.h>

#include "base/task.h"

/* SQLite has no SQLSTATEs, so users see the nearest of PostgreSQL's. */
static void record_constraint(int code, const char *message, struct error *err)
{
    error_record(err, ERROR_CONSTRAINT, "%s", message);
    if (code == SQLITE_CONSTRAINT_UNIQUE || code == SQLITE_CONSTRAINT_PRIMARYKEY || code == SQLITE_CONSTRAINT_ROWID) {
        error_classify(err, CAUSE_DUPLICATE_KEY, "23505");
    } else if (code == SQLITE_CONSTRAINT_DATATYPE || code == SQLITE_MISMATCH) {
        error_classify(err, CAUSE_INVALID_VALUE, "22000");
    } else if (code == SQLITE_CONSTRAINT_NOTNULL) {
        error_classify(err, CAUSE_NOT_NULL, "23502");
    } else {
        error_classify(err, CAUSE_OTHER_CONSTRAINT, "23000");
    }
}

bool sqlite_is_out_of_space(int cause)
{
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
}

static void record_file_failure(struct sqlite_db *connection, int code, struct error *err)
{
    const char *path = connection->path;
    const char *message = sqlite3_errmsg(connection->handle);
    int cause = sqlite3_system_errno(connection->handle);
    /* SQLite reports a quota, or a full disk under the WAL's index, as an I/O error, and often loses the errno. */
    bool is_full =
        code == SQLITE_IOERR_WRITE || code == SQLITE_IOERR_SHMSIZE ||
        (((code & 0xff) == SQLITE_IOERR || (code & 0xff) == SQLITE_CANTOPEN) && sqlite_is_out_of_space(cause));
    switch (is_full ? SQLITE_FULL : code & 0xff) {
    case SQLITE_NOTADB:
        error_record(err, ERROR_STOP, "%s is not a SQLite database", path);
        error_record_hint(err, "check the path; an encrypted database cannot be read");
        break;
    case SQLITE_CORRUPT:
        if (text_starts_with(message, "malformed database schema")) {
            error_record(err, ERROR_STOP, "Spillway's SQLite %s cannot parse the schema of %s: %s",
                         sqlite3_libversion(), path, message);
            error_record_hint(err,
                              "if the application can open the file, this SQLite is too old: " NEWER_SQLITE_REMEDY);
            break;
        }
        error_record(err, ERROR_STOP, "%s is damaged: %s", path, message);
        error_record_hint(err, "run PRAGMA integrity_check on it, and restore it from a backup if that fails");
        break;
    case SQLITE_FULL:
        error_record(err, ERROR_RETRY, "the disk is full, or refuses a write to %s or to a temporary file: %s", path,
                     message);
        error_record_hint(
            err, "make room, and check quotas and the limit on file sizes; SQLITE_TMPDIR moves the temporary files");
        error_classify(err, CAUSE_OTHER, "53100");
        break;
    case SQLITE_IOERR:
        error_record(err, ERROR_STOP, "cannot read or write %s: %s", path, cause != 0 ? strerror(cause) : message);
        error_record_hint(err, "check the disk, then run this again");
        break;
    default:
        error_record(err, ERROR_STOP, "cannot use %s: %s", path, connection->missing ? "it does not exist" : message);
        error_record_hint(err, "run as a user who may write to the file and its folder");
    }
}

void sqlite_record_failure(struct sqlite_db *connection, struct error *err)
{
    int code = sqlite3_extended_errcode(connection->handle);
    const char *message = sqlite3_errmsg(connection->handle);
    switch (code & 0xff) {
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
    case SQLITE_INTERRUPT:
        if (task_check(err)) {
            error_record(err, ERROR_RETRY, "%s is locked by another connection", connection->path);
            error_classify(err, CAUSE_LOCK_TIMEOUT, "55P03");
        }
        break;
    case SQLITE_SCHEMA:
        error_record(err, ERROR_RETRY, "the schema of %s keeps changing", connection->path);
        break;
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH:
        record_constraint(code, message, err);
        break;
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
    case SQLITE_FULL:
    case SQLITE_IOERR:
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
    case SQLITE_PERM:
        record_file_failure(connection, code, err);
        break;
    default:
        error_record(err, ERROR_STOP, "%s", message);
        if (text_starts_with(message, "duplicate column name")) {
            error_classify(err, CAUSE_DUPLICATE_COLUMN, "42701");
        } else if ((code & 0xff) == SQLITE_ERROR) {
            error_classify(err, CAUSE_BAD_STATEMENT, "42000");
        }
        if (text_starts_with(message, "too many columns on")) {
            error_record_hint(err,
                              "a SQLite table has at most %d columns, Spillway's own and before images included: "
                              "choose fewer with --columns",
                              sqlite3_limit(connection->handle, SQLITE_LIMIT_COLUMN, -1));
        }
    }
}
