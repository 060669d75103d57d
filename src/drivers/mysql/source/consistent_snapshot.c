#include "drivers/mysql/source/consistent_snapshot.h"

#include "drivers/mysql/connection.h"
#include "drivers/mysql/grants.h"
#include "drivers/mysql/source/mark.h"
#include "drivers/mysql/source/stream.h"
#include "drivers/mysql/source/xa.h"

enum {
    TRIES_WITHOUT_LOCKS = 10,
    MOST_TRIES = 30,
    LARGEST_WINDOW = 16 << 20
};

struct window_bounds {
    struct binlog_files files;
    uint64_t xa_start; /* the XA commits up to here are visible */
    uint64_t start;    /* and all other commits up to here */
    uint64_t end;
    uint64_t nonce; /* of our own commit, if the window really starts only there; or 0 */
};

/* State that lasts from one attempt to the next. The stream keeps the rows of XA transactions that commit later. */
struct attempts {
    struct db *db;
    const struct snapshot_request *request;
    struct stream stream;
    uint64_t first_place; /* where the stream starts, once it is needed */
    struct xa_list idle;
    struct xa_list pending;
    bool *needs_lock; /* for each source table: its changes made an attempt fail after locks were allowed */
};

/* Other connections' SHOW STATUS can overwrite the answer as it is sent. */
static bool read_snapshot_place(struct db *db, uint64_t *place, struct error *err)
{
    enum {
        AGREEING = 3
    };
    SCOPED(arena_free) struct arena arena = {0};
    bool ok = true;
    for (int agreeing = 0; ok && agreeing < AGREEING;) {
        struct result status;
        ok = db_query(db, &arena, &status, err, "SHOW STATUS LIKE 'Binlog\\\\_snapshot\\\\_%%'");
        if (ok) {
            const char *file = my_variable(&status, "Binlog_snapshot_file");
            uint64_t told = place_at(place_file_named(file, strlen(file)),
                                     strtoull(my_variable(&status, "Binlog_snapshot_position"), NULL, 10));
            agreeing = told == *place ? agreeing + 1 : 1;
            *place = told;
        }
    }
    return ok;
}

static bool open_snapshots(struct consistent_snapshot *consistent, struct attempts *attempts,
                           struct window_bounds *bounds, struct error *err)
{
    struct db *db = attempts->db;
    bool reports_place = my_of(db)->is_mariadb;
    struct db *last = consistent->connections[consistent->connection_count - 1];
    *bounds = (struct window_bounds){0};
    for (size_t i = 0; i < consistent->connection_count; i++) {
        my_rollback(consistent->connections[i]);
    }
    if (!dump_find_end(db, &consistent->arena, &bounds->files, NULL, err) ||
        !(reports_place ? xa_await_prepared(db, &attempts->idle, &consistent->arena, &attempts->pending, err)
                        : mark_write(db, &bounds->nonce, err))) {
        return false;
    }
    bounds->xa_start = bounds->start = bounds->files.end;
    for (size_t i = 0; i < consistent->connection_count; i++) {
        if (!db_begin(consistent->connections[i], DB_READ, err) ||
            !db_run(consistent->connections[i], err, "SAVEPOINT reading")) {
            return false;
        }
    }
    if (reports_place) {
        return read_snapshot_place(consistent->connections[0], &bounds->start, err) &&
               read_snapshot_place(last, &bounds->end, err);
    }
    bool ok = dump_find_end(db, &consistent->arena, &bounds->files, NULL, err);
    bounds->end = bounds->files.end;
    return ok;
}

static bool start_stream(struct attempts *attempts, const struct window_bounds *bounds, struct error *err)
{
    uint64_t from = bounds->start < bounds->xa_start ? bounds->start : bounds->xa_start;
    attempts->first_place = attempts->first_place != 0 ? attempts->first_place : from;
    attempts->stream.decoder.buffer.nonce = bounds->nonce;
    attempts->stream.decoder.saw_nonce = false;
    return attempts->first_place == bounds->end || attempts->stream.dump != NULL ||
           stream_start(&attempts->stream, &bounds->files, attempts->first_place, err);
}

/*
 * Sets `since`, for each source table, to the place up to which the snapshots certainly show its changes. Clears
 * *is_sure if an XA transaction that was thought idle has committed. Removes from `pending` the XA transactions that
 * the log accounts for.
 */
static bool read_window(struct batch *window, struct attempts *attempts, const struct window_bounds *bounds,
                        uint64_t *since, bool *is_sure, struct error *err)
{
    const struct decoder *decoder = &attempts->stream.decoder;
    uint64_t visible = bounds->start;
    bool has_xa = false;
    bool ok = start_stream(attempts, bounds, err);
    batch_clear(window);
    for (size_t i = 0; i < attempts->request->source_table_count; i++) {
        since[i] = UINT64_MAX;
    }
    while (ok && attempts->stream.dump != NULL && !batch_is_full(window) &&
           !stream_has_passed(&attempts->stream, bounds->end)) {
        const char *xa = decoder->buffer.group.committed_xa;
        bool may_be_hidden = xa != NULL && decoder->place > bounds->xa_start;
        size_t count = window->count;
        *is_sure &= xa == NULL || !xa_remove(&attempts->idle, xa) || may_be_hidden;
        if (may_be_hidden && decoder->place <= bounds->start) {
            (void)xa_remove(&attempts->pending, xa);
        }
        ok = stream_await_step(&attempts->stream, window, err);
        for (size_t i = count; may_be_hidden && i < window->count; i++) {
            uint64_t *place = &since[window->changes[i].source_table];
            *place = *place < decoder->place ? *place : decoder->place - 1;
            has_xa = true;
        }
        visible = decoder->saw_nonce && visible == bounds->start ? decoder->place : visible;
        if (!has_xa && decoder->place <= bounds->start) {
            batch_clear(window);
        }
    }
    for (size_t i = 0; i < attempts->request->source_table_count; i++) {
        since[i] = since[i] < visible ? since[i] : visible;
    }
    for (size_t i = 0; i < decoder->buffer.prepared_count; i++) {
        if (decoder->buffer.prepared[i].start < bounds->start) {
            (void)xa_remove(&attempts->pending, decoder->buffer.prepared[i].id);
        }
    }
    return ok;
}

static bool try_opening(struct consistent_snapshot *consistent, struct attempts *attempts, bool may_lock,
                        bool *succeeded, struct error *err)
{
    const struct snapshot_request *request = attempts->request;
    struct window_bounds bounds;
    uint64_t *since = ARENA_NEW(&consistent->arena, uint64_t, request->source_table_count);
    struct db **holders = ARENA_NEW(&consistent->arena, struct db *, request->source_table_count);
    bool ok = true;
    /* One connection that held a table and waited for another could make the application the victim of a deadlock. */
    for (size_t i = 0; ok && i < request->source_table_count; i++) {
        ok = !attempts->needs_lock[i] || consistent_snapshot_lock(attempts->db, &request->source_tables[i],
                                                                  &attempts->needs_lock[i], 1, &holders[i], err);
    }
    ok = ok && open_snapshots(consistent, attempts, &bounds, err);
    for (size_t i = 0; i < request->source_table_count; i++) {
        db_close(holders[i]);
    }
    *succeeded = true;
    if (!ok || !read_window(&consistent->window, attempts, &bounds, since, succeeded, err)) {
        return false;
    }
    consistent->place = bounds.end;
    *succeeded &= !batch_is_full(&consistent->window) && attempts->pending.count == 0;
    for (uint32_t i = 0; i < request->source_table_count; i++) {
        if (!snapshot_fixup_build(&consistent->fixups[i], &consistent->window, request->source_tables, i,
                                  sequence_at(request->epoch, since[i]), &consistent->arena)) {
            *succeeded = false;
            attempts->needs_lock[i] |= may_lock;
        }
    }
    return true;
}

/*
 * MariaDB releases metadata locks at a rollback to a savepoint only if the session writes no binary log. Saying so
 * takes a privilege that is optional.
 */
static bool let_locks_go(struct db *db, struct error *err)
{
    bool is_set = my_of(db)->is_mariadb && db_run(db, err, "SET sql_log_bin = 0");
    my_of(db)->must_close |= is_set;
    return is_set || !my_of(db)->is_mariadb || err->kind == ERROR_STOP;
}

bool consistent_snapshot_open(struct consistent_snapshot *consistent, struct db *db,
                              const struct snapshot_request *request, struct error *err)
{
    *consistent = (struct consistent_snapshot){.window.budget = LARGEST_WINDOW};
    consistent->connections = ARENA_NEW(&consistent->arena, struct db *, request->shares + 1);
    consistent->fixups = ARENA_NEW(&consistent->arena, struct snapshot_fixup, request->source_table_count);
    while (consistent->connection_count <= request->shares) {
        struct db **opened = &consistent->connections[consistent->connection_count];
        if (!db_open_again(db, DB_DATA, opened, err)) {
            return false;
        }
        consistent->connection_count++;
        if (!let_locks_go(*opened, err)) {
            return false;
        }
    }
    struct attempts attempts = {db, request,
                                .needs_lock = ARENA_NEW(&consistent->arena, bool, request->source_table_count)};
    stream_init(&attempts.stream, db, request->source_tables, request->source_table_count, request->epoch);
    bool ok = true;
    bool succeeded = false;
    for (int count = 0; ok && !succeeded && count < MOST_TRIES; count++) {
        bool may_lock = count >= TRIES_WITHOUT_LOCKS;
        while (may_lock && my_of(db)->is_mariadb && consistent->connection_count > 1) {
            db_close(consistent->connections[--consistent->connection_count]);
        }
        ok = try_opening(consistent, &attempts, may_lock, &succeeded, err);
        /* The search reads whole files, and a transaction that is merely slow will have ended by the next attempt. */
        if (ok && attempts.pending.count > 0 && count % 3 == 2) {
            ok = xa_find_idle(db, &attempts.pending, &consistent->arena, &attempts.idle, err);
        }
    }
    stream_close(&attempts.stream);
    return ok && (succeeded || error_set(err, ERROR_RETRY,
                                         "%s is too busy for a snapshot to be matched with its binary log", db->label));
}

void consistent_snapshot_free(struct consistent_snapshot *consistent)
{
    for (size_t i = 0; i < consistent->connection_count; i++) {
        my_rollback(consistent->connections[i]);
        db_close(consistent->connections[i]);
    }
    batch_free(&consistent->window);
    arena_free(&consistent->arena);
}

bool consistent_snapshot_lock(struct db *like, const struct source_table *source_tables, const bool *chosen,
                              size_t count, struct db **holder, struct error *err)
{
    SCOPED(sql_free) struct sql tables = {.db = like};
    for (size_t i = 0; i < count; i++) {
        if (chosen[i]) {
            sql_add(&tables, "%,%T READ", tables.text.length, source_tables[i].table);
        }
    }
    bool ok = tables.text.length == 0 || db_open_again(like, DB_DATA, holder, err);
    if (ok && tables.text.length > 0) {
        my_of(*holder)->must_close = true;
        ok = db_run(*holder, err, "SET lock_wait_timeout = 1; LOCK TABLES %R", sql_text(&tables)) ||
             grants_advise(like, "LOCK TABLES", err) ||
             error_wrap(err, "pausing the writers of %s for a snapshot", sql_text(&tables));
    }
    return ok;
}
