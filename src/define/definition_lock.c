#include "define/definition_lock.h"

#include "base/log.h"
#include "capture/follow_ddl.h"

#define LOCK_NAME "definitions"
#define SILENT_WAIT (2 * SECOND)
#define LOCK_TIMEOUT (60 * MINUTE)

/* A lock lasts as long as its connection, so each lock gets its own. */
struct lock {
    const char *name;
    const char *url;
    const char *schema;
    enum db_part part;
    enum db_access access;
    struct db *holder;
};

struct definition_locks {
    struct lock *items;
    size_t count;
};

static bool is_same_lock(const struct db *a, const struct db *b)
{
    return a->part == b->part && db_same(a, b) &&
           (a->part == DB_DATA || text_equal(a->control_schema, b->control_schema));
}

/* Capture and Apply change registrations too, under the lock for following DDL. */
static struct definition_locks list_locks(struct session *session)
{
    struct definition_locks locks = {0};
    struct arena *arena = &session->arena;
    for (size_t i = 0; i < session->connection_count; i++) {
        const struct db *db = session->connections[i];
        bool is_listed = db == NULL;
        for (size_t j = 0; !is_listed && j < i; j++) {
            is_listed = session->connections[j] != NULL && is_same_lock(session->connections[j], db);
        }
        if (is_listed) {
            continue;
        }
        bool is_data = db->part == DB_DATA;
        *ARENA_PUSH(arena, locks.items, locks.count) =
            (struct lock){is_data ? LOCK_NAME : FOLLOW_DDL_LOCK_NAME, arena_text(arena, db->url),
                          is_data ? DEFAULT_CONTROL_SCHEMA : arena_text(arena, db->control_schema), db->part,
                          .access = db->creation != NULL ? DB_DEFERRED : DB_EXISTING};
    }
    return locks;
}

static void release_all(const struct definition_locks *locks)
{
    for (size_t i = 0; i < locks->count; i++) {
        db_close(locks->items[i].holder);
        locks->items[i].holder = NULL;
    }
}

static bool take_lock(struct lock *lock, bool waits, bool *taken, struct error *err)
{
    if (!db_open(lock->url, lock->schema, lock->part, lock->access, &lock->holder, err) ||
        !db_lock(lock->holder, lock->name, waits ? SILENT_WAIT : 0, taken, err)) {
        return false;
    }
    if (*taken || !waits) {
        return true;
    }
    log_notice("waiting for another command that is changing the definitions at %s", lock->holder->label);
    if (!db_lock(lock->holder, lock->name, LOCK_TIMEOUT, taken, err)) {
        return false;
    }
    if (!*taken) {
        error_set(err, ERROR_RETRY, "another command is still changing the definitions at %s", lock->holder->label);
        return error_hint(err, "let it finish or stop it, then run this again");
    }
    return true;
}

/* Two commands may need the same locks in opposite orders, so never wait while holding one. */
static bool take_all(const struct definition_locks *locks, struct error *err)
{
    for (size_t next = 0, held = 0; held < locks->count;) {
        bool taken = false;
        if (!take_lock(&locks->items[next], held == 0, &taken, err)) {
            return false;
        }
        if (taken) {
            held++;
            next = (next + 1) % locks->count;
        } else {
            release_all(locks);
            held = 0;
        }
    }
    return true;
}

/* A failure may be caused only by another command's unfinished work. */
static bool is_contended(const struct session *session)
{
    bool locked = false;
    struct error ignored;
    for (size_t i = 0; !locked && i < session->connection_count; i++) {
        struct db *db = session->connections[i];
        locked = db != NULL && db->driver->locks->is_locked(db, LOCK_NAME, &locked, &ignored) && locked;
    }
    return locked;
}

bool definition_lock_run(struct session *session, definition_work *work, const void *request, struct error *err)
{
    session->needs_locks = session_runs_plans(session);
    bool ok = work(session, request, err);
    session->needs_locks = false;
    if (ok || !session_runs_plans(session) || err->kind == ERROR_CANCELLED ||
        (err->kind != ERROR_RESTART && !is_contended(session))) {
        return ok;
    }
    return definition_lock_rerun(session, work, request, err);
}

bool definition_lock_rerun(struct session *session, definition_work *work, const void *request, struct error *err)
{
    const struct definition_locks locks = list_locks(session);
    session_reset(session);
    session->locks = &locks;
    bool ok = take_all(&locks, err) && work(session, request, err);
    session->locks = NULL;
    release_all(&locks);
    return ok;
}

bool definition_lock_is_held(const struct session *session, const struct db *db)
{
    bool is_held = false;
    for (size_t i = 0; session->locks != NULL && i < session->locks->count; i++) {
        is_held |= is_same_lock(session->locks->items[i].holder, db);
    }
    return is_held;
}
