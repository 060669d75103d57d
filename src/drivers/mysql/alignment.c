#include "drivers/mysql/alignment.h"

#include "drivers/mysql/connection.h"
#include "drivers/mysql/source.h"

enum {
    TRIES_WITHOUT_LOCKS = 10,
    MOST_TRIES = 30,
    LARGEST_WINDOW = 16 << 20
};

struct window_bounds {
    struct log_files files;
    uint64_t start;
    uint64_t end;
    uint64_t nonce; /* of our own commit, if the window really starts only there; or 0 */
};

/* Other connections' SHOW STATUS can overwrite the answer as it is sent. */
static bool read_snapshot_place(struct db *db, uint64_t *place, struct error *err)
{
    enum {
        AGREEING = 3
    };
    struct arena arena = {0};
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
    arena_free(&arena);
    return ok;
}

static bool open_snapshots(struct alignment *alignment, struct db *db, struct window_bounds *bounds, struct error *err)
{
    bool tells_place = my_of(db)->is_mariadb;
    struct db *last = alignment->connections[alignment->connection_count - 1];
    *bounds = (struct window_bounds){0};
    for (size_t i = 0; i < alignment->connection_count; i++) {
        my_rollback(alignment->connections[i]);
    }
    if (!dump_find_end(db, &alignment->arena, &bounds->files, NULL, err) ||
        (!tells_place && !my_write_mark(db, &bounds->nonce, err))) {
        return false;
    }
    bounds->start = bounds->files.end;
    for (size_t i = 0; i < alignment->connection_count; i++) {
        if (!db_begin(alignment->connections[i], DB_READ, err) ||
            !db_run(alignment->connections[i], err, "SAVEPOINT reading")) {
            return false;
        }
    }
    if (tells_place) {
        return read_snapshot_place(alignment->connections[0], &bounds->start, err) &&
               read_snapshot_place(last, &bounds->end, err);
    }
    bool ok = dump_find_end(db, &alignment->arena, &bounds->files, NULL, err);
    bounds->end = bounds->files.end;
    return ok;
}

/* Sets *since to where the window really starts. */
static bool read_window(struct alignment *alignment, struct db *db, const struct snapshot_request *request,
                        const struct window_bounds *bounds, struct sequence *since, struct error *err)
{
    struct stream stream;
    struct batch *window = &alignment->window;
    batch_clear(window);
    *since = (struct sequence){0};
    if (bounds->start == bounds->end) {
        return true;
    }
    stream_init(&stream, db, request->taps, request->tap_count, request->epoch);
    stream.binlog.group.nonce = bounds->nonce;
    bool ok = stream_start(&stream, &bounds->files, bounds->start, err);
    while (ok && !batch_is_full(window) && !stream_has_passed(&stream, bounds->end)) {
        ok = stream_await_step(&stream, window, err);
        *since =
            stream.binlog.saw_nonce && sequence_is_zero(*since) ? stream.binlog.watch.transaction.sequence : *since;
    }
    stream_close(&stream);
    return ok;
}

/* Marks the taps that stand in the way. */
static bool try_aligning(struct alignment *alignment, struct db *db, const struct snapshot_request *request,
                         bool *troubled, bool *aligned, struct error *err)
{
    struct window_bounds bounds;
    struct sequence since;
    struct db **holders = ARENA_NEW(&alignment->arena, struct db *, request->tap_count);
    bool ok = true;
    /* One connection that held a table and waited for another could make the application the victim of a deadlock. */
    for (size_t i = 0; ok && troubled != NULL && i < request->tap_count; i++) {
        ok = !troubled[i] || alignment_lock(db, &request->taps[i], &troubled[i], 1, &holders[i], err);
    }
    ok = ok && open_snapshots(alignment, db, &bounds, err);
    for (size_t i = 0; i < request->tap_count; i++) {
        db_close(holders[i]);
    }
    if (!ok || !read_window(alignment, db, request, &bounds, &since, err)) {
        return false;
    }
    alignment->place = bounds.end;
    *aligned = !batch_is_full(&alignment->window);
    for (uint32_t i = 0; i < request->tap_count; i++) {
        if (!overlay_build(&alignment->overlays[i], &alignment->window, request->taps, i, since, &alignment->arena)) {
            *aligned = false;
            if (troubled != NULL) {
                troubled[i] = true;
            }
        }
    }
    return true;
}

bool alignment_open(struct alignment *alignment, struct db *db, const struct snapshot_request *request,
                    struct error *err)
{
    *alignment = (struct alignment){.window.budget = LARGEST_WINDOW};
    alignment->connections = ARENA_NEW(&alignment->arena, struct db *, request->shares + 1);
    alignment->overlays = ARENA_NEW(&alignment->arena, struct overlay, request->tap_count);
    for (; alignment->connection_count <= request->shares; alignment->connection_count++) {
        if (!db_open_again(db, DB_DATA, &alignment->connections[alignment->connection_count], err)) {
            return false;
        }
    }
    bool *troubled = ARENA_NEW(&alignment->arena, bool, request->tap_count);
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        bool aligned = false;
        bool insists = tries >= TRIES_WITHOUT_LOCKS;
        while (insists && my_of(db)->is_mariadb && alignment->connection_count > 1) {
            db_close(alignment->connections[--alignment->connection_count]);
        }
        if (!try_aligning(alignment, db, request, insists ? troubled : NULL, &aligned, err)) {
            return false;
        }
        if (aligned) {
            return true;
        }
    }
    return error_set(err, ERROR_RETRY, "%s is too busy for a snapshot to be matched with its binary log", db->label);
}

void alignment_free(struct alignment *alignment)
{
    for (size_t i = 0; i < alignment->connection_count; i++) {
        my_rollback(alignment->connections[i]);
        db_close(alignment->connections[i]);
    }
    batch_free(&alignment->window);
    arena_free(&alignment->arena);
}

bool alignment_lock(struct db *like, const struct tap *taps, const bool *chosen, size_t count, struct db **holder,
                    struct error *err)
{
    struct sql tables = {.db = like};
    for (size_t i = 0; i < count; i++) {
        if (chosen[i]) {
            sql_add(&tables, "%,%T READ", tables.text.length, taps[i].table);
        }
    }
    bool ok = tables.text.length == 0 || db_open_again(like, DB_DATA, holder, err);
    if (ok && tables.text.length > 0) {
        my_of(*holder)->personal = true;
        ok = db_run(*holder, err, "SET lock_wait_timeout = 1; LOCK TABLES %R", sql_text(&tables)) ||
             error_wrap(err, "pausing the writers of %s for a snapshot", sql_text(&tables));
    }
    sql_free(&tables);
    return ok;
}
