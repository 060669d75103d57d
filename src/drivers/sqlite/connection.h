/* A connection to one file: the application's, or one of our side files beside it. */
#pragma once

#include <sqlite3.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "db/db.h"

#define WRITE_TIMEOUT MINUTE
#define DEFINE_TIMEOUT (250 * MILLISECOND)
/* A SQL function that turns a blob of UTF-8 bytes into text. */
#define TEXT_FUNCTION "spillway_text"

struct cached_statement {
    const char *text;
    sqlite3_stmt *statement;
};

/* A prepared statement that becomes NULL when the handle is closed, for its owner to prepare again. Zeroed at first. */
struct kept_statement {
    sqlite3_stmt *statement;
    LIST_ENTRY(kept_statement) link;
};

/* The state of the temporary copies of our triggers; see source/target_triggers.h. */
struct trigger_copies {
    bool current;
    int64_t schema_version;
    uint64_t hash;
};

struct sqlite_db {
    struct db db;
    sqlite3 *handle; /* see sqlite_use */
    const char *path;
    dev_t device;
    ino_t inode;
    struct stat status;  /* of the file, when the handle was last used */
    uint32_t openings;   /* how often the handle has been opened */
    size_t most_columns; /* of a table, and of a result */
    bool may_create;
    bool is_private;
    bool missing; /* the file does not exist, and the handle is an empty database in memory */
    bool ready_to_write;
    int64_t timeout; /* for other connections' locks */
    int64_t busy_since;
    struct cached_statement *cache;
    size_t cache_count;
    LIST_HEAD(, kept_statement) kept;

    bool is_opening; /* the connection cannot become idle meanwhile */
    bool is_idle;
    bool is_polling;      /* the current use does not postpone closing the handle */
    int64_t opening_time; /* CPU time that the last opening took */
    int64_t idle_since;
    struct sqlite_db *next_idle;
    uint64_t recorded_stamp; /* when the journal had all changes; see sqlite_idle_stamp */
    uint64_t absent_stamp;   /* when a table was not found */

    bool has_lock_file;
    bool holds_locks;
    int lock_file;
    struct notifier *notifier;

    bool is_target;
    bool fires_triggers;
    struct trigger_copies copies;
    struct origin_tagger *tagger;
    struct target *deferring_target; /* the target that has deferred rows in the open transaction; or NULL */
};

static inline struct sqlite_db *sqlite_of(struct db *db)
{
    return (struct sqlite_db *)db;
}

static inline bool sqlite_in_transaction(const struct sqlite_db *connection)
{
    return !connection->is_idle && connection->handle != NULL && !sqlite3_get_autocommit(connection->handle);
}

/* With a writable schema, SQLite skips the objects that it cannot parse. See schema/unparsed.h. */
static inline void sqlite_allow_newer_syntax(struct sqlite_db *connection)
{
    sqlite3_db_config(connection->handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, !connection->is_private, NULL);
}

bool sqlite_open(struct db *db, enum db_access access, struct error *err);
void sqlite_close(struct db *db);
/* Opens another connection to db's application file or, given a suffix, to that side file, which may not exist yet. */
MUST_CHECK bool sqlite_connect(const struct db *db, const char *suffix, struct sqlite_db **connection,
                               struct error *err);
/* NULL is allowed. */
void sqlite_disconnect(struct sqlite_db *connection);

/*
 * Reopens the handle if it was closed when idle. Outside a transaction, call this before any direct use of the handle.
 */
MUST_CHECK bool sqlite_use(struct sqlite_db *connection, struct error *err);
/* Fails with ERROR_RETRY if the file was replaced, since reads would be stale and writes would be lost. */
MUST_CHECK bool sqlite_require_in_place(const struct sqlite_db *connection, struct error *err);
/* As sqlite_use, and opens a missing file if somebody has created it by now. */
MUST_CHECK bool sqlite_use_or_open(struct sqlite_db *connection, struct error *err);
/* Creates a missing file, and gives a new one its journal mode. */
MUST_CHECK bool sqlite_prepare_to_write(struct sqlite_db *connection, struct error *err);
/* Whether the path no longer leads to the open file. */
bool sqlite_has_moved(const struct sqlite_db *connection);
MUST_CHECK bool sqlite_is_wal(struct sqlite_db *connection, bool *is_wal, struct error *err);
/* Gives the connection a large cache, and switches the file's triggers on or off for this connection. */
MUST_CHECK bool sqlite_become_target(struct sqlite_db *connection, bool fire_triggers, struct error *err);
