/* The locks role: advisory locks and commit notifications, by which Spillway's processes coordinate. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct arena;
struct db;

struct lock_driver {
    /* Locks a name in this database and control schema. The lock ends with the connection, or with the process. */
    bool (*try_lock)(struct db *db, const char *name, bool *taken, struct error *err);
    /* Whether another connection holds the lock. Changes nothing. */
    bool (*is_locked)(struct db *db, const char *name, bool *locked, struct error *err);
    /* A statement that ends await_commit on other connections when its transaction commits; "" if none is needed. */
    const char *notify_sql;
    /*
     * Returns when another connection may have committed notify_sql since the previous call, when the descriptor
     * `wakeup` is readable, or after the timeout. The first call returns at once.
     */
    bool (*await_commit)(struct db *db, int wakeup, int64_t timeout, struct error *err);

    /* Optional. */

    /* Where DDL commits by itself: makes it fail with CAUSE_LOCK_TIMEOUT as in DB_DEFINE, or wait as usual again. */
    bool (*limit_waits)(struct db *db, bool limits, struct error *err);
    /* Takes the lock that an ALTER of the table needs, waiting as briefly as that would, and releases it. */
    bool (*probe_table)(struct db *db, const char *schema, const char *name, struct error *err);
    /* Describes the session that most likely kept the statement from its lock. NULL if none can be seen. */
    const char *(*find_blocker)(struct db *db, const char *statement, struct arena *arena);
    /* Cancels a vacuum that the server began on the statement's tables, since it would outlast our brief waits. */
    void (*cancel_autovacuum)(struct db *db, const char *statement);
};
