#include "drivers/postgresql/source/slot_stream.h"

#include "base/clock.h"
#include "db/sqlstate.h"
#include "drivers/postgresql/copy_out.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/session.h"
#include "drivers/postgresql/source/slot.h"

#define MOST_UNCONFIRMED (UINT64_C(512) << 20)
#define STATUS_INTERVAL (100 * MILLISECOND)
/* Well under any wal_sender_timeout. The server's own request for a status may be stuck behind a backlog. */
#define KEEPALIVE_INTERVAL (400 * MILLISECOND)

static const char backlog_sql[] = {
#include "drivers/postgresql/sql/backlog.sql.inc"
};

bool slot_stream_classify_loss(struct error *err)
{
    if (sqlstate_matches(err, "42704") || sqlstate_matches(err, "58P01") || sqlstate_matches(err, "22P05") ||
        (sqlstate_matches(err, "55000") && strstr(err->message, "slot") != NULL)) {
        err->kind = ERROR_GAP;
    }
    return false;
}

bool slot_stream_measure_backlog(struct slot_stream *stream, uint64_t position, uint64_t *log_end, struct chunk *chunk,
                                 struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result result;
    bool ok = pg_query_catalog(stream->sql, &arena, &result, err, backlog_sql,
                               stream->has_copy ? stream->copy : stream->slot);
    if (ok) {
        uint64_t present = pg_parse_lsn(result_text(&result, 0, 0));
        *log_end = *log_end != 0 ? *log_end : present;
        uint64_t restart = pg_parse_lsn(result_text(&result, 0, 1));
        *chunk = stream->chunks_unavailable
                     ? (struct chunk){0}
                     : chunk_size_choose(&stream->history, restart, position, *log_end, stream->is_continuous);
    }
    return ok;
}

static bool send_status(struct slot_stream *stream, uint64_t received, uint64_t flushed, struct error *err)
{
    struct buffer status = {0};
    buffer_add_byte(&status, 'r');
    buffer_add_u64(&status, received);
    buffer_add_u64(&status, flushed);
    buffer_add_u64(&status, flushed);
    buffer_add_u64(&status, (uint64_t)(clock_utc() - PG_EPOCH));
    buffer_add_byte(&status, 0);
    bool queued = PQputCopyData(pg_of(stream->replication)->connection, status.bytes, (int)status.length) == 1;
    buffer_free(&status);
    return queued ? pg_flush(stream->replication, err) : pg_fail(stream->replication, NULL, err);
}

static bool confirm_on_stream(struct slot_stream *stream, struct error *err)
{
    stream->confirmed = stream->acknowledged;
    stream->confirmed_at = clock_steady();
    return send_status(stream, stream->confirmed, stream->confirmed, err);
}

static bool start_stream(struct slot_stream *stream, uint64_t position, struct error *err)
{
    if (stream->replication == NULL && !pg_open_replication(stream->sql, &stream->replication, err)) {
        return false;
    }
    if (!db_run(stream->replication, err,
                "START_REPLICATION SLOT %N LOGICAL %R (proto_version '1', publication_names %S, messages 'true', "
                "binary %S)",
                stream->slot, pg_lsn_text(position).text, stream->slot, stream->binary ? "true" : "false")) {
        return slot_stream_classify_loss(err);
    }
    stream->state = SLOT_STREAMING;
    stream->avoids_protocol_2 = false;
    return confirm_on_stream(stream, err);
}

void slot_stream_disconnect(struct slot_stream *stream)
{
    db_close(stream->replication);
    stream->replication = NULL;
    stream->state = SLOT_IDLE;
}

/* The answer to our CopyDone shows that the server has read our last status, and has released the slot. */
bool slot_stream_stop(struct slot_stream *stream, struct error *err)
{
    struct db *replication = stream->replication;
    bool ok = confirm_on_stream(stream, err) &&
              (PQputCopyEnd(pg_of(replication)->connection, NULL) == 1 || pg_fail(replication, NULL, err)) &&
              pg_flush(replication, err);
    for (int length = 0; ok && length >= 0;) {
        char *unwanted = NULL;
        ok = pg_copy_next(replication, true, &unwanted, &length, err);
        PQfreemem(unwanted);
    }
    /* Before version 17 a connection cannot stream twice. */
    slot_stream_disconnect(stream);
    return ok;
}

/* Chunks are only an optimisation, so the stream takes over if the server has no slot or no room for them. */
static bool give_up_chunks(struct slot_stream *stream, const struct error *err)
{
    stream->state = SLOT_IDLE;
    stream->chunks_unavailable =
        sqlstate_matches(err, "53") || sqlstate_matches(err, "54") || err->cause == CAUSE_NO_PRIVILEGE;
    return stream->chunks_unavailable;
}

static bool start_chunk(struct slot_stream *stream, struct chunk chunk, struct error *err)
{
    pg_of(stream->sql)->has_session_state = true;
    if (!stream->has_copy &&
        !db_run(stream->sql, err, PG_AS_LOGIN_ROLE "SELECT pg_catalog.pg_copy_logical_replication_slot(%S, %S, true)",
                stream->slot, stream->copy)) {
        return give_up_chunks(stream, err) || slot_stream_classify_loss(err);
    }
    stream->has_copy = true;
    stream->chunk = chunk;
    stream->state = SLOT_DECODING;
    SCOPED(sql_free) struct sql sql = {.db = stream->sql};
    sql_add(&sql,
            PG_AS_LOGIN_ROLE PG_EMPTY_SEARCH_PATH
            "COPY (SELECT data FROM pg_catalog.pg_logical_slot_get_binary_changes(%S, %S, %l, 'proto_version', %R,"
            " 'publication_names', %S, 'messages', 'true', 'binary', %S)) TO STDOUT (FORMAT binary)",
            stream->copy, pg_lsn_text(chunk.end).text, chunk.most_messages,
            chunk.streams_transactions && !stream->avoids_protocol_2 ? "'2', 'streaming', 'on'" : "'1'", stream->slot,
            stream->binary ? "true" : "false");
    return pg_send(stream->sql, sql_text(&sql), err);
}

/* An error in the session may have dropped the copy already. */
static bool drop_copy(struct slot_stream *stream, struct error *err)
{
    bool had_copy = stream->has_copy;
    stream->has_copy = false;
    return !had_copy || db_run(stream->sql, err, PG_DROP_SLOT, stream->copy);
}

bool slot_stream_start(struct slot_stream *stream, uint64_t position, struct chunk chunk, struct error *err)
{
    /* Advancing the slot rereads the WAL, so during a long backlog it is done only now and then. */
    if (stream->acknowledged > stream->confirmed + MOST_UNCONFIRMED) {
        if (!db_run(stream->sql, err, PG_AS_LOGIN_ROLE "SELECT pg_catalog.pg_replication_slot_advance(%S, %S)",
                    stream->slot, pg_lsn_text(stream->acknowledged).text)) {
            return slot_stream_classify_loss(err);
        }
        stream->confirmed = stream->acknowledged;
    }
    if (chunk.end != 0) {
        return start_chunk(stream, chunk, err);
    }
    return drop_copy(stream, err) && start_stream(stream, position, err);
}

static void count_message(struct slot_stream *stream, struct cursor message)
{
    stream->history.messages++;
    stream->history.bytes += (int64_t)message.remaining;
}

static bool next_of_stream(struct slot_stream *stream, uint64_t position, struct slot_message *message,
                           struct error *err)
{
    int length = 0;
    if (!pg_copy_next(stream->replication, false, &stream->held, &length, err)) {
        return slot_stream_classify_loss(err);
    }
    if (length <= 0) {
        return length == 0 || error_set(err, ERROR_RETRY, "%s ended the replication stream", stream->sql->label);
    }
    struct cursor in = cursor_over(stream->held, (size_t)length);
    if (cursor_u8(&in) == 'w') {
        cursor_bytes(&in, 3 * sizeof(uint64_t)); /* two LSNs and a time */
        count_message(stream, in);
        message->data = in;
        return true;
    }
    message->reached = cursor_u64(&in);
    cursor_u64(&in); /* the time */
    /* A stopping server asks until all WAL is confirmed. If we report no flush, it accepts the received LSN. */
    return cursor_u8(&in) == 0 ||
           send_status(stream, message->reached > position ? message->reached : position, 0, err);
}

/* A chunk that hit its message limit ends at its last commit. An unusable chunk is reread from a new slot copy. */
static bool end_chunk(struct slot_stream *stream, struct slot_message *message, struct error *err)
{
    bool is_unusable = stream->streamed.is_unusable;
    bool is_whole = stream->history.messages < stream->chunk.most_messages;
    stream->state = SLOT_IDLE;
    stream->history.ended_in_transaction = stream->streamed.xid != 0;
    stream->avoids_protocol_2 |= is_unusable || (is_whole && stream->history.ended_in_transaction);
    message->reached = is_whole && !is_unusable ? stream->chunk.end : 0;
    streamed_transaction_reset(&stream->streamed);
    return !is_unusable || drop_copy(stream, err);
}

static bool next_of_chunk(struct slot_stream *stream, struct slot_message *message, struct error *err)
{
    struct streamed_transaction *streamed = &stream->streamed;
    bool first = stream->state == SLOT_DECODING;
    if (first && PQisBusy(pg_of(stream->sql)->connection)) {
        return true;
    }
    stream->state = SLOT_COPYING;
    bool ok = !first || pg_collect(stream->sql, NULL, err);
    for (int length = 0; ok; first = false) {
        PQfreemem(stream->held);
        stream->held = NULL;
        if (!streamed->is_unusable && !streamed_transaction_replay(streamed, &message->data, err)) {
            return false;
        }
        if (message->data.at != NULL) {
            return true;
        }
        if (!pg_copy_next(stream->sql, true, &stream->held, &length, err)) {
            break;
        }
        if (length < 0) {
            return end_chunk(stream, message, err);
        }
        struct cursor in = cursor_over(stream->held, (size_t)length);
        if (first) {
            pg_copy_skip_header(&in);
        }
        if (cursor_u16(&in) != UINT16_MAX) {
            cursor_u32(&in); /* the length of the one column */
            count_message(stream, in);
            if (!streamed->is_unusable && !streamed_transaction_take(streamed, in)) {
                message->data = in;
                return true;
            }
        }
    }
    return (first && give_up_chunks(stream, err)) || slot_stream_classify_loss(err);
}

bool slot_stream_next(struct slot_stream *stream, uint64_t position, struct slot_message *message, struct error *err)
{
    *message = (struct slot_message){0};
    PQfreemem(stream->held);
    stream->held = NULL;
    if (stream->state == SLOT_IDLE) {
        return true;
    }
    return stream->state == SLOT_STREAMING ? next_of_stream(stream, position, message, err)
                                           : next_of_chunk(stream, message, err);
}

bool slot_stream_wait(struct slot_stream *stream, int wakeup, int64_t timeout, struct error *err)
{
    return pg_await_input(stream->state == SLOT_STREAMING ? stream->replication : stream->sql, wakeup, timeout, err);
}

bool slot_stream_confirm(struct slot_stream *stream, bool last, struct error *err)
{
    bool has_news = stream->confirmed != stream->acknowledged;
    if (last) {
        return !has_news || ((stream->state == SLOT_STREAMING || start_stream(stream, stream->acknowledged, err)) &&
                             slot_stream_stop(stream, err));
    }
    return stream->state != SLOT_STREAMING ||
           clock_steady() < stream->confirmed_at + (has_news ? STATUS_INTERVAL : KEEPALIVE_INTERVAL) ||
           confirm_on_stream(stream, err);
}

/* A server that shuts down ends its SQL sessions at once, whereas the stream shows nothing until it has been read. */
bool slot_stream_keep_alive(struct slot_stream *stream, struct error *err)
{
    return stream->state != SLOT_STREAMING || (pg_consume(stream->sql, err) && slot_stream_confirm(stream, false, err));
}

void slot_stream_close(struct slot_stream *stream)
{
    PQfreemem(stream->held);
    streamed_transaction_reset(&stream->streamed);
    db_close(stream->replication);
    db_close(stream->sql);
}
