#include "drivers/mysql/source.h"

#include "base/clock.h"
#include "base/log.h"
#include "db/plan.h"
#include "drivers/mysql/connection.h"

#define LOCK_PATIENCE (5 * SECOND)

static const char *lock_of_log(const char *log, struct arena *arena)
{
    return arena_format(arena, "log %s", log);
}

static void plan_own_tables(struct db *db, struct plan *plan)
{
    plan_sql(plan, db, "CREATE TABLE IF NOT EXISTS %C (\n    id int PRIMARY KEY,\n    nonce bigint NOT NULL\n)%R",
             MARK_TABLE, db->driver->dialect.table_options);
}

static bool plan_watch(struct db *db, const char *log, const struct tap *taps, size_t count, struct plan *plan,
                       struct error *err)
{
    (void)log;
    (void)taps;
    (void)count;
    bool found = false;
    if (!db->driver->has_control_table(db, MARK_TABLE, &found, err)) {
        return false;
    }
    if (!found) {
        plan_own_tables(db, plan);
    }
    return true;
}

/* The mark table serves all logs, so it goes with the control tables. */
static bool plan_forget(struct db *db, const char *log, const char *schema, const char *name, struct plan *plan,
                        struct error *err)
{
    (void)db;
    (void)log;
    (void)schema;
    (void)name;
    (void)plan;
    (void)err;
    return true;
}

bool my_write_mark(struct db *db, uint64_t nonce, struct error *err)
{
    return db_run(db, err, "INSERT INTO %C (id, nonce) VALUES (1, %l) ON DUPLICATE KEY UPDATE nonce = %l", MARK_TABLE,
                  (int64_t)nonce, (int64_t)nonce);
}

static bool mark_present(struct db *db, uint32_t epoch, struct sequence *present, struct error *err)
{
    struct arena arena = {0};
    struct log_files files;
    bool ok = dump_find_end(db, &arena, &files, NULL, err) &&
              my_write_mark(db, strtoull(text_random(15).text, NULL, 16), err);
    if (ok) {
        *present = sequence_at(epoch, files.end);
    }
    arena_free(&arena);
    return ok;
}

static bool claim(struct db *db, struct error *err)
{
    return db_run(db, err, "UPDATE %C SET claim = claim + 1 WHERE set_id = %S", CLAIM_TABLE, db->claimant);
}

static bool read_up_to(struct stream *stream, uint64_t place, struct error *err)
{
    struct batch nothing = {.budget = 1};
    bool ok = true;
    while (ok && !stream_has_passed(stream, place)) {
        ok = stream_await_step(stream, &nothing, err);
    }
    return ok;
}

/* Only the start of a file says which GTIDs came before, so a bookmark takes reading from there. */
static bool make_bookmark(struct db *db, const struct log_files *files, uint64_t place, uint32_t epoch,
                          struct position *position, struct error *err)
{
    struct stream stream;
    stream_init(&stream, db, NULL, 0, epoch);
    bool ok = stream_start(&stream, files, place_at(place_file(place), FIRST_EVENT_OFFSET), err) &&
              read_up_to(&stream, place, err);
    bookmark_to_position(&stream.binlog.reached, epoch, position);
    stream_close(&stream);
    return ok;
}

static bool start_log(struct db *db, const char *log, uint32_t epoch, struct position *position, struct error *err)
{
    (void)log;
    struct arena arena = {0};
    struct log_files files;
    bool ok = my_require_settings(db, err) && dump_find_end(db, &arena, &files, NULL, err) &&
              make_bookmark(db, &files, files.end, epoch, position, err);
    arena_free(&arena);
    return ok;
}

static bool find_place(struct db *db, const char *text, uint32_t epoch, struct position *position, struct error *err)
{
    struct arena arena = {0};
    struct log_files files;
    const char *colon = strrchr(text, ':');
    int64_t offset = 0;
    uint64_t file = colon != NULL ? place_file_named(text, (size_t)(colon - text)) : 0;
    if (file == 0 || !text_parse_integer(colon + 1, strlen(colon + 1), &offset) || offset < FIRST_EVENT_OFFSET ||
        offset >> OFFSET_BITS != 0) {
        error_set(err, ERROR_USAGE, "\"%s\" is no place in a binary log", text);
        return error_hint(err, "give FILE:POSITION, such as binlog.000012:3456");
    }
    uint64_t place = place_at(file, (uint64_t)offset);
    bool ok = dump_list_files(db, &arena, &files, err);
    bool is_there = ok && file >= files.first && place <= files.end;
    ok = ok && (!is_there || make_bookmark(db, &files, place, epoch, position, err));
    if (ok && (!is_there || (position->sequence.low != place && offset != FIRST_EVENT_OFFSET))) {
        error_set(err, ERROR_STOP, "the binary log of %s %s %s", db->label,
                  is_there ? "has no transaction that ends at" : "does not hold", text);
        ok = error_hint(err, "give the position that the dump or backup names, while the server still has that file");
    }
    arena_free(&arena);
    return ok;
}

/* A log that is no longer there proves nothing. */
static bool find_renamed(struct db *db, const struct table *former, struct sequence since, const struct schema *tables,
                         const struct table **found, struct error *err)
{
    struct arena arena = {0};
    struct log_files files;
    struct stream stream;
    stream_init(&stream, db, NULL, 0, 1);
    bool ok = dump_list_files(db, &arena, &files, err);
    if (ok && place_file(since.low) >= files.first && since.low <= files.end) {
        ok = stream_start(&stream, &files, place_at(place_file(since.low), FIRST_EVENT_OFFSET), err) &&
             read_up_to(&stream, since.low, err);
        stream.binlog.watch.traced = former->name;
        ok = ok && read_up_to(&stream, files.end, err);
        const char *name = stream.binlog.watch.traced;
        *found = ok && name != NULL ? schema_find(tables, former->schema, name) : NULL;
    }
    stream_close(&stream);
    arena_free(&arena);
    return ok || err->kind == ERROR_GAP;
}

enum search {
    SEARCH_EARLIER,
    SEARCH_FOUND,
    SEARCH_FAILED
};

/*
 * After a reset a server hands out the same GTIDs again. So they are believed in another server's log only with the
 * same time of commit, and in this server's only where a later file than the bookmark's starts with them.
 */
static bool is_same_point(const struct bookmark *wanted, const struct bookmark *found, bool opens_file)
{
    return wanted->database == found->database && gtids_equal(&wanted->gtids, &found->gtids) &&
           (wanted->server_id == found->server_id ? opens_file && place_file(found->place) > place_file(wanted->place)
                                                  : opens_file || wanted->time == found->time || wanted->time == 0);
}

static bool search_file(struct db *db, const struct log_files *files, uint64_t file, const struct bookmark *wanted,
                        struct bookmark *found, enum search *outcome, struct error *err)
{
    struct stream stream;
    struct batch nothing = {.budget = 1};
    stream_init(&stream, db, NULL, 0, 1);
    const struct bookmark *reached = &stream.binlog.reached;
    bool ok = stream_start(&stream, files, place_at(file, FIRST_EVENT_OFFSET), err);
    *outcome = SEARCH_FAILED;
    for (uint64_t seen = 0; ok && !stream_has_passed(&stream, files->end);) {
        ok = stream_await_step(&stream, &nothing, err);
        if (!ok || reached->place == seen) {
            continue;
        }
        if (is_same_point(wanted, reached, seen == 0) || !gtids_include(&wanted->gtids, &reached->gtids)) {
            *outcome = gtids_include(&wanted->gtids, &reached->gtids) ? SEARCH_FOUND
                       : seen == 0                                    ? SEARCH_EARLIER
                                                                      : SEARCH_FAILED;
            break;
        }
        seen = reached->place;
    }
    *found = *reached;
    found->time = wanted->time;
    stream_close(&stream);
    return ok;
}

static bool continues(struct db *db, const struct log_files *files, struct bookmark from, struct error *err)
{
    struct stream stream;
    from.prepared = 0;
    stream_init(&stream, db, NULL, 0, 1);
    bool ok = stream_resume(&stream, files, &from, err);
    stream_close(&stream);
    return ok;
}

static bool relocate_among(struct db *db, const struct log_files *files, struct position *position, struct error *err)
{
    struct bookmark from;
    struct bookmark found;
    if (!bookmark_from_position(position, &from, err)) {
        return false;
    }
    if (continues(db, files, from, err)) {
        return true;
    }
    struct error gap = *err;
    enum search outcome =
        gap.kind == ERROR_GAP && from.gtids.known && from.gtids.count > 0 ? SEARCH_EARLIER : SEARCH_FAILED;
    for (uint64_t file = place_file(files->end); outcome == SEARCH_EARLIER && file >= files->first; file--) {
        if (!search_file(db, files, file, &from, &found, &outcome, err)) {
            return false;
        }
    }
    if (outcome != SEARCH_FOUND) {
        *err = gap;
        return false;
    }
    log_notice("found our position in the binary log of %s again, by its GTIDs", db->label);
    bookmark_to_position(&found, sequence_epoch(position->sequence) + 1, position);
    return true;
}

static bool relocate(struct db *db, struct position *position, struct error *err)
{
    struct arena arena = {0};
    struct log_files files;
    bool ok = dump_list_files(db, &arena, &files, err) && relocate_among(db, &files, position, err);
    arena_free(&arena);
    return ok;
}

struct my_reader {
    struct reader reader;
    struct db *db; /* holds the log's lock */
    struct stream stream;
};

static bool read_log(struct reader *base, struct batch *batch, bool *drained, struct error *err)
{
    struct stream *stream = &((struct my_reader *)base)->stream;
    batch->unfinished = binlog_is_replaying(&stream->binlog);
    for (*drained = false; !*drained && !batch_is_full(batch);) {
        if (!stream_step(stream, batch, drained, err)) {
            return false;
        }
    }
    if (!sequence_is_zero(batch->position.sequence)) {
        bookmark_to_position(&stream->binlog.reached, stream->binlog.epoch, &batch->position);
    }
    return true;
}

static bool wait_for_log(struct reader *base, int bell, struct error *err)
{
    return dump_wait(((struct my_reader *)base)->stream.dump, bell, 5 * SECOND, err);
}

/* The server keeps its log for a time, whoever has read it. */
static bool acknowledge(struct reader *base, const struct position *position, bool last, struct error *err)
{
    (void)base;
    (void)position;
    (void)last;
    (void)err;
    return true;
}

static void close_reader(struct reader *base)
{
    struct my_reader *reader = (struct my_reader *)base;
    stream_close(&reader->stream);
    db_close(reader->db);
    free(reader);
}

/* The lock only shows that the log is being read. */
static bool open_log(struct db *db, const struct log_request *request, struct reader **opened, struct error *err)
{
    struct arena arena = {0};
    struct log_files files;
    struct bookmark from;
    struct db *own = NULL;
    bool taken = false;
    if (!my_require_settings(db, err) || !bookmark_from_position(&request->from, &from, err) ||
        !db_open_again(db, DB_DATA, &own, err)) {
        return false;
    }
    struct my_reader *reader = memory_zeroed(sizeof *reader);
    reader->reader = (struct reader){read_log, wait_for_log, acknowledge, close_reader, .bursty = false};
    reader->db = own;
    stream_init(&reader->stream, own, request->taps, request->tap_count, sequence_epoch(request->from.sequence));
    bool ok = db_lock(own, lock_of_log(request->name, &arena), LOCK_PATIENCE, &taken, err) &&
              dump_list_files(own, &arena, &files, err) && stream_resume(&reader->stream, &files, &from, err);
    arena_free(&arena);
    if (!ok) {
        close_reader(&reader->reader);
        return false;
    }
    *opened = &reader->reader;
    return true;
}

static int64_t bytes_after(const struct log_files *files, uint64_t place)
{
    int64_t bytes = 0;
    for (uint64_t file = files->first; place != 0 && file <= place_file(files->end); file++) {
        bytes += file >= place_file(place) ? files->sizes[file - files->first] : 0;
        bytes -= file == place_file(place) ? (int64_t)place_offset(place) : 0;
    }
    return bytes > 0 ? bytes : 0;
}

/* What a log retains is what its consumer has still to read. */
static bool list_logs(struct db *db, struct arena *arena, struct log_state **logs, size_t *count, struct error *err)
{
    struct result rows = {0};
    struct log_files files;
    bool is_source = false;
    *count = 0;
    if (!db->driver->has_control_table(db, "ibmsnap_trace", &is_source, err) ||
        (is_source &&
         !db_query(db, arena, &rows, err,
                   "SELECT concat('set_', set_id), min(synchpoint) FROM %C WHERE route = 'direct' GROUP BY set_id"
                   " UNION ALL SELECT concat('capture_', %S), commitseq FROM %C WHERE commitseq IS NOT NULL"
                   " UNION ALL SELECT log_name, commitseq FROM %C WHERE commitseq IS NOT NULL",
                   "ibmsnap_pruncntl", db->control_schema, "ibmsnap_restart", "spillway_queue"))) {
        return false;
    }
    /* A server whose log was switched off must still let itself be freed. */
    bool has_files = rows.row_count > 0 && dump_list_files(db, arena, &files, err);
    for (size_t i = 0; i < rows.row_count; i++) {
        struct log_state log = {.name = result_text(&rows, i, 0),
                                .retained_bytes =
                                    has_files ? bytes_after(&files, result_sequence(&rows, i, 1).low) : 0};
        if (!db->driver->is_locked(db, lock_of_log(log.name, arena), &log.active, err)) {
            return false;
        }
        *ARENA_PUSH(arena, *logs, *count) = log;
    }
    return true;
}

const struct source_driver my_source_driver = {
    .ordered = true,
    .check = my_check_source,
    .plan_own_tables = plan_own_tables,
    .plan_watch = plan_watch,
    .plan_forget = plan_forget,
    .start_log = start_log,
    .open_log = open_log,
    .relocate = relocate,
    .mark_present = mark_present,
    .claim = claim,
    .open_snapshot = my_open_snapshot,
    .find_renamed = find_renamed,
    .find_place = find_place,
    .list_logs = list_logs,
};
