#include "drivers/mysql/stream.h"

#include "base/clock.h"
#include "drivers/mysql/connection.h"

void stream_init(struct stream *stream, struct db *db, const struct tap *taps, size_t count, uint32_t epoch)
{
    struct binlog_origin origin = {db, my_of(db)->database, db->ignores_case, my_of(db)->server_id};
    stream->dump = NULL;
    binlog_init(&stream->binlog, &origin, taps, count, epoch);
}

bool stream_start(struct stream *stream, const struct log_files *files, uint64_t place, struct error *err)
{
    return dump_open(stream->binlog.db, files->stem, place, &stream->dump, err);
}

bool stream_resume(struct stream *stream, const struct log_files *files, const struct bookmark *from, struct error *err)
{
    uint64_t file = place_file(from->place);
    if (from->database != stream->binlog.reached.database) {
        return error_set(err, ERROR_GAP, "our position belongs to a database of another name");
    }
    if (file < files->first) {
        return error_set(err, ERROR_GAP, "the server has purged binary log that was still to be read");
    }
    if (from->place > files->end ||
        (file < place_file(files->end) && (int64_t)place_offset(from->place) > files->sizes[file - files->first])) {
        return bookmark_fail_history(err);
    }
    uint64_t start = from->prepared == 0                         ? from->last_event
                     : place_file(from->prepared) < files->first ? place_at(files->first, FIRST_EVENT_OFFSET)
                                                                 : from->prepared;
    struct batch nothing = {0};
    binlog_resume(&stream->binlog, from);
    bool ok = stream_start(stream, files, start, err);
    while (ok && stream->binlog.is_catching_up) {
        ok = stream_await_step(stream, &nothing, err);
    }
    return ok;
}

bool stream_step(struct stream *stream, struct batch *batch, bool *drained, struct error *err)
{
    struct cursor event = {0};
    *drained = false;
    if (binlog_is_replaying(&stream->binlog)) {
        return binlog_replay(&stream->binlog, batch, err);
    }
    if (!dump_next(stream->dump, &event, err)) {
        return false;
    }
    *drained = event.at == NULL;
    return *drained || binlog_take(&stream->binlog, event, batch, err);
}

bool stream_await_step(struct stream *stream, struct batch *batch, struct error *err)
{
    bool drained = false;
    return stream_step(stream, batch, &drained, err) && (!drained || dump_wait(stream->dump, -1, SECOND, err));
}

bool stream_has_passed(const struct stream *stream, uint64_t place)
{
    return stream->binlog.place >= place && !binlog_is_replaying(&stream->binlog);
}

void stream_close(struct stream *stream)
{
    dump_close(stream->dump);
    binlog_free(&stream->binlog);
}
