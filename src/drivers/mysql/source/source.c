#include "drivers/mysql/source/source.h"

#include "base/clock.h"
#include "db/plan.h"
#include "drivers/mysql/binlog/cascade_check.h"
#include "drivers/mysql/history/follower.h"
#include "drivers/mysql/history/history_store.h"
#include "drivers/mysql/history/identify.h"
#include "drivers/mysql/role.h"
#include "drivers/mysql/source/binlog_search.h"
#include "drivers/mysql/source/mark.h"
#include "drivers/mysql/source/snapshot.h"
#include "drivers/mysql/source/source_check.h"
#include "drivers/mysql/source/stream.h"

#define LOCK_TIMEOUT (5 * SECOND)
#define RECHECK_INTERVAL (2 * SECOND)

static const char *lock_of_log(const char *log, struct arena *arena)
{
    return arena_format(arena, "log %s", log);
}

static void plan_own_tables(struct db *db, struct plan *plan)
{
    plan_sql(plan, db, "CREATE TABLE IF NOT EXISTS %C (\n    id int PRIMARY KEY,\n    nonce bigint NOT NULL\n)%R",
             MARK_TABLE, db->driver->dialect.table_options);
    history_store_plan_tables(db, plan);
}

static bool plan_watch(struct db *db, const char *log, const struct source_table *source_tables, size_t count,
                       struct plan *plan, struct error *err)
{
    (void)log;
    (void)source_tables;
    (void)count;
    bool found = false;
    if (!db_has_control_table(db, MARK_TABLE, &found, err) || (found && !history_store_exists(db, &found, err))) {
        return false;
    }
    if (!found) {
        plan_own_tables(db, plan);
    }
    return true;
}

/* The mark table and the schema history serve all logs, so they go with the control tables. */
static bool plan_unwatch(struct db *db, const char *log, const char *schema, const char *name, struct plan *plan,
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

static bool mark_present(struct db *db, uint32_t epoch, struct sequence *present, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct binlog_files files;
    bool ok = dump_find_end(db, &arena, &files, NULL, err) && mark_write(db, &(uint64_t){0}, err);
    if (ok) {
        *present = sequence_at(epoch, files.end);
    }
    return ok;
}

/* The log shows an update only if the value changes. */
static bool set_origin(struct db *db, int64_t *tag, struct error *err)
{
    (void)db;
    (void)err;
    *tag = strtoll(text_random(15).text, NULL, 16) + 1;
    return true;
}

struct my_reader {
    struct reader reader;
    struct db *db; /* holds the log's lock */
    struct stream stream;
    struct history_follower follower;
    int64_t checked_at;
};

/* A server that has become a replica may not log what it receives, and would then merely look idle. */
static bool recheck_server(struct my_reader *reader, struct error *err)
{
    if (clock_steady() < reader->checked_at + RECHECK_INTERVAL) {
        return true;
    }
    reader->checked_at = clock_steady();
    return role_require_primary(reader->db, true, err) && stream_check_unlogged(&reader->stream, err);
}

static bool read_log(struct reader *base, struct batch *batch, bool *drained, struct error *err)
{
    struct stream *stream = &((struct my_reader *)base)->stream;
    batch->unfinished = decoder_is_emitting(&stream->decoder);
    if (!recheck_server((struct my_reader *)base, err)) {
        return false;
    }
    for (*drained = false; !*drained && !batch_is_full(batch);) {
        if (!stream_step(stream, batch, drained, err)) {
            return false;
        }
    }
    if (!sequence_is_zero(batch->position.sequence)) {
        struct binlog_position reached = stream_position(stream);
        binlog_position_encode(&reached, stream->decoder.epoch, &batch->position);
    }
    return stream->decoder.buffer.group.start != 0 ||
           history_follower_pass(&((struct my_reader *)base)->follower, &stream->decoder.reached, err);
}

static bool wait_for_log(struct reader *base, int wakeup, struct error *err)
{
    return dump_wait(((struct my_reader *)base)->stream.dump, wakeup, RECHECK_INTERVAL, err);
}

static void close_reader(struct reader *base)
{
    struct my_reader *reader = (struct my_reader *)base;
    stream_close(&reader->stream);
    history_follower_free(&reader->follower);
    db_close(reader->db);
    free(reader);
}

/* The lock only shows that the log is being read. */
static bool open_log(struct db *db, const struct log_request *request, struct reader **opened, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct binlog_files files;
    struct binlog_position from;
    struct db *own = NULL;
    bool taken = false;
    if (!my_require_settings(db, err) || !binlog_position_decode(&request->from, &from, err) ||
        !db_open_again(db, DB_DATA, &own, err)) {
        return false;
    }
    struct my_reader *reader = memory_zeroed(sizeof *reader);
    /* There is nothing to acknowledge: the server purges its log by age, regardless of readers. */
    reader->reader = (struct reader){read_log, wait_for_log, .close = close_reader};
    reader->db = own;
    reader->checked_at = clock_steady();
    stream_init(&reader->stream, own, request->source_tables, request->source_table_count,
                sequence_epoch(request->from.sequence));
    bool ok = cascade_check_local(&reader->stream.decoder.filter, err) &&
              db_lock(own, lock_of_log(request->name, &arena), LOCK_TIMEOUT, &taken, err) &&
              dump_list_files(own, &arena, &files, err) && binlog_search_ensure_anchor(own, &files, &from, err) &&
              history_follower_start(&reader->follower, own, &reader->stream.decoder.filter, from.place, err) &&
              stream_resume(&reader->stream, &files, &from, err);
    if (!ok) {
        close_reader(&reader->reader);
        return false;
    }
    *opened = &reader->reader;
    return true;
}

static int64_t bytes_after(const struct binlog_files *files, uint64_t place)
{
    int64_t bytes = 0;
    for (uint64_t file = files->first; place != 0 && file <= place_file(files->end); file++) {
        bytes += file >= place_file(place) ? files->sizes[file - files->first] : 0;
        bytes -= file == place_file(place) ? (int64_t)place_offset(place) : 0;
    }
    return bytes > 0 ? bytes : 0;
}

/* A log's retained bytes are those that its consumer has yet to read. */
static bool list_logs(struct db *db, struct arena *arena, struct log_state **logs, size_t *count, struct error *err)
{
    struct result rows = {0};
    struct binlog_files files;
    bool is_source = false;
    *count = 0;
    if (!db_has_control_table(db, "ibmsnap_trace", &is_source, err) ||
        (is_source &&
         !db_query(db, arena, &rows, err,
                   "SELECT concat('set_', set_id), min(synchpoint), max(synchpoint) FROM %C"
                   " WHERE route = 'direct' GROUP BY set_id"
                   " UNION ALL SELECT concat('capture_', %S), commitseq, commitseq FROM %C WHERE commitseq IS NOT NULL"
                   " UNION ALL SELECT log_name, commitseq, commitseq FROM %C WHERE commitseq IS NOT NULL",
                   "ibmsnap_pruncntl", db->control_schema, "ibmsnap_restart", "spillway_queue"))) {
        return false;
    }
    /* `remove` must also work on a server whose binary log was switched off. */
    bool has_files = rows.row_count > 0 && dump_list_files(db, arena, &files, err);
    bool is_off = rows.row_count > 0 && !has_files && err->kind == ERROR_STOP && err->cause == CAUSE_NONE;
    for (size_t i = 0; i < rows.row_count; i++) {
        struct log_state log = {.name = result_text(&rows, i, 0),
                                .retained_bytes =
                                    has_files ? bytes_after(&files, result_sequence(&rows, i, 1).low) : 0};
        if (!db->driver->locks->is_locked(db, lock_of_log(log.name, arena), &log.active, err)) {
            return false;
        }
        uint64_t place = result_sequence(&rows, i, 2).low;
        /* A running reader may be past the place that it last stored. */
        log.is_lost =
            !log.active && place_file(place) != 0 && (has_files ? !binlog_files_contain(&files, place) : is_off);
        *ARENA_PUSH(arena, *logs, *count) = log;
    }
    return true;
}

const struct source_driver my_source_driver = {
    .ordered = true,
    .check = my_check_source,
    .require_primary = role_require_primary,
    .plan_own_tables = plan_own_tables,
    .plan_watch = plan_watch,
    .plan_unwatch = plan_unwatch,
    .start_log = binlog_search_start_log,
    .open_log = open_log,
    .relocate = binlog_search_relocate,
    .mark_present = mark_present,
    .identify_columns = my_identify_columns,
    .pads_fractions = true,
    .set_origin = set_origin,
    .open_snapshot = my_open_snapshot,
    .bytes_sql = my_bytes_sql,
    .measure_table = my_measure_table,
    .open_range_reader = my_open_range_reader,
    .find_renamed = binlog_search_find_renamed,
    .check_log_for_restore = binlog_search_check_for_restore,
    .parse_position = binlog_search_parse_position,
    .list_logs = list_logs,
};
