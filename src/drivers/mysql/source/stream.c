#include "drivers/mysql/source/stream.h"

#include "base/clock.h"
#include "drivers/mysql/connection.h"

void stream_init(struct stream *stream, struct db *db, const struct source_table *source_tables, size_t count,
                 uint32_t epoch)
{
    struct decoder_source origin = {db, my_of(db)->database, db->name_case, my_of(db)->server_id};
    stream->dump = NULL;
    decoder_init(&stream->decoder, &origin, source_tables, count, epoch);
}

void stream_init_for_search(struct stream *stream, struct db *db)
{
    stream_init(stream, db, NULL, 0, 1);
}

/* What a server's variables say of its GTIDs. */
struct gtid_state {
    bool has_gtids; /* every new transaction gets one */
    struct gtids unlogged;
};

/*
 * MariaDB keeps what it has received apart from what it has logged. A running replica's filters may keep some received
 * transactions out of its log.
 */
static struct gtids unlogged_domains(const struct my *my, const struct gtids *received, const char *logged_text,
                                     bool logs_updates)
{
    struct gtids logged;
    struct gtids unlogged = {.known = received->known, .by_domain = true};
    gtids_parse_list(&logged, true, logged_text);
    for (const struct gtid_range *range = received->ranges; range < received->ranges + received->count; range++) {
        if (range->first != my->server_id &&
            !(logs_updates && (my->allows_replica || gtids_include_range(&logged, range)))) {
            gtids_add(&unlogged, *range);
        }
    }
    return unlogged;
}

/* Transactions are unlogged if they came with a dump or a backup, by replication, or in files that were purged. */
static bool read_gtid_state(struct db *db, struct gtid_state *state, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    bool is_mariadb = my_of(db)->is_mariadb;
    bool ok = db_query(db, &arena, &row, err, "SELECT %R",
                       is_mariadb ? "1, @@global.gtid_slave_pos, @@global.gtid_binlog_pos, @@log_slave_updates"
                                  : "@@gtid_mode = 'ON', @@global.gtid_purged");
    if (ok) {
        struct gtids listed;
        gtids_parse_list(&listed, is_mariadb, result_text(&row, 0, 1));
        state->has_gtids = result_integer(&row, 0, 0) != 0;
        state->unlogged =
            is_mariadb ? unlogged_domains(my_of(db), &listed, result_text(&row, 0, 2), result_integer(&row, 0, 3) != 0)
                       : listed;
    }
    return ok;
}

static bool lacks_any(const struct gtids *seen, const struct gtids *unlogged)
{
    return seen->known && unlogged->known && !gtids_include(seen, unlogged);
}

bool stream_start(struct stream *stream, const struct binlog_files *files, uint64_t place, struct error *err)
{
    struct gtid_state state;
    if (!read_gtid_state(stream->decoder.db, &state, err)) {
        return false;
    }
    stream->unlogged = state.unlogged;
    stream->decoder.reached.is_anonymous |= !state.has_gtids;
    return dump_open(stream->decoder.db, files->stem, place, &stream->dump, err);
}

bool stream_start_file(struct stream *stream, const struct binlog_files *files, uint64_t file, struct error *err)
{
    return stream_start(stream, files, place_at(file, FIRST_EVENT_OFFSET), err);
}

struct binlog_position stream_position(const struct stream *stream)
{
    struct binlog_position point = stream->decoder.reached;
    gtids_merge(&point.gtids, &stream->unlogged);
    return point;
}

static bool fail_unlogged(struct error *err)
{
    return error_set(
        err, ERROR_GAP,
        "the server has applied transactions that its binary log does not hold, as a replica or from a dump");
}

bool stream_check_unlogged(struct stream *stream, struct error *err)
{
    struct gtid_state state;
    if (!read_gtid_state(stream->decoder.db, &state, err)) {
        return false;
    }
    /* On MariaDB a later transaction of the domain would hide the unlogged ones from the position. */
    if (state.unlogged.by_domain) {
        return !lacks_any(&stream->unlogged, &state.unlogged) || fail_unlogged(err);
    }
    /* On MySQL they may belong to a purged file that is still being sent, which only stream_resume can tell. */
    struct binlog_position reached = stream_position(stream);
    return !lacks_any(&reached.gtids, &state.unlogged) ||
           error_set(err, ERROR_RESTART, "the server has applied transactions that we have not read");
}

bool stream_resume(struct stream *stream, const struct binlog_files *files, const struct binlog_position *from,
                   struct error *err)
{
    uint64_t file = place_file(from->place);
    if (from->database != stream->decoder.reached.database) {
        return error_set(err, ERROR_GAP, "our position was stored for a database with a different name");
    }
    if (file < files->first) {
        return error_set(err, ERROR_GAP, "the server has purged binary log that was still to be read");
    }
    if (!binlog_files_contain(files, from->place)) {
        return binlog_position_fail_mismatch(err);
    }
    uint64_t start = from->prepared == 0                         ? from->last_event
                     : place_file(from->prepared) < files->first ? place_at(files->first, FIRST_EVENT_OFFSET)
                                                                 : from->prepared;
    struct batch nothing = {0};
    decoder_resume(&stream->decoder, from);
    bool ok = stream_start(stream, files, start, err);
    while (ok && stream->decoder.is_catching_up) {
        ok = stream_await_step(stream, &nothing, err);
    }
    return ok && (from->omits_unlogged || !lacks_any(&from->gtids, &stream->unlogged) || fail_unlogged(err));
}

bool stream_step(struct stream *stream, struct batch *batch, bool *drained, struct error *err)
{
    struct cursor event = {0};
    *drained = false;
    if (decoder_is_emitting(&stream->decoder)) {
        return decoder_emit(&stream->decoder, batch, err);
    }
    if (!dump_next(stream->dump, &event, err)) {
        return false;
    }
    *drained = event.at == NULL;
    return *drained || decoder_take(&stream->decoder, event, batch, err);
}

bool stream_await_step(struct stream *stream, struct batch *batch, struct error *err)
{
    bool drained = false;
    return stream_step(stream, batch, &drained, err) && (!drained || dump_wait(stream->dump, -1, SECOND, err));
}

bool stream_has_passed(const struct stream *stream, uint64_t place)
{
    return stream->decoder.place >= place && !decoder_is_emitting(&stream->decoder);
}

bool stream_read_up_to(struct stream *stream, uint64_t place, struct error *err)
{
    struct batch nothing = {.budget = 1};
    bool ok = true;
    while (ok && !stream_has_passed(stream, place)) {
        ok = stream_await_step(stream, &nothing, err);
    }
    return ok;
}

void stream_close(struct stream *stream)
{
    dump_close(stream->dump);
    decoder_free(&stream->decoder);
}
