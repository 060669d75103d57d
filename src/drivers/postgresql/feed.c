#include "drivers/postgresql/feed.h"

#include "base/clock.h"
#include "drivers/postgresql/copy.h"
#include "drivers/postgresql/types.h"

#define MOST_UNTOLD (UINT64_C(512) << 20)
#define TELLING_INTERVAL (100 * MILLISECOND)

static const char survey_sql[] = {
#include "drivers/postgresql/sql/survey.sql.inc"
};

/* The slot is gone or useless, or its publication was missing for a while. */
static bool explain_loss(struct error *err)
{
    if (error_has_code(err, "42704") || error_has_code(err, "58P01") ||
        (error_has_code(err, "55000") && strstr(err->message, "slot") != NULL)) {
        err->kind = ERROR_GAP;
    }
    return false;
}

bool pg_feed_survey(struct pg_feed *feed, uint64_t position, uint64_t *log_end, struct stretch *stretch,
                    struct error *err)
{
    struct arena arena = {0};
    struct result result;
    bool ok = db_query_template(feed->sql, &arena, &result, err, survey_sql, feed->has_copy ? feed->copy : feed->slot);
    if (ok) {
        uint64_t present = pg_parse_lsn(result_text(&result, 0, 0));
        *log_end = *log_end != 0 ? *log_end : present;
        uint64_t restart = pg_parse_lsn(result_text(&result, 0, 1));
        *stretch = feed->copying_fails ? (struct stretch){0}
                                       : stretch_choose(&feed->history, restart, position, *log_end, feed->follows);
    }
    arena_free(&arena);
    return ok;
}

static bool send_status(struct pg_feed *feed, uint64_t received, uint64_t flushed, struct error *err)
{
    struct buffer status = {0};
    buffer_add_byte(&status, 'r');
    buffer_add_u64(&status, received);
    buffer_add_u64(&status, flushed);
    buffer_add_u64(&status, flushed);
    buffer_add_u64(&status, (uint64_t)(clock_utc() - PG_EPOCH));
    buffer_add_byte(&status, 0);
    bool queued = PQputCopyData(pg_of(feed->replication)->connection, status.bytes, (int)status.length) == 1;
    buffer_free(&status);
    return queued ? pg_flush(feed->replication, err) : pg_fail(feed->replication, NULL, err);
}

static bool tell_stream(struct pg_feed *feed, struct error *err)
{
    feed->told = feed->acknowledged;
    feed->told_at = clock_steady();
    return send_status(feed, feed->told, feed->told, err);
}

static bool start_stream(struct pg_feed *feed, uint64_t position, struct error *err)
{
    if (feed->replication == NULL && !pg_open_replication(feed->sql, &feed->replication, err)) {
        return false;
    }
    if (!db_run(feed->replication, err,
                "START_REPLICATION SLOT %N LOGICAL %R (proto_version '1', publication_names %S, messages 'true', "
                "binary %S)",
                feed->slot, pg_lsn_text(position).text, feed->slot, feed->binary ? "true" : "false")) {
        return explain_loss(err);
    }
    feed->state = FEED_STREAMING;
    return tell_stream(feed, err);
}

/* The answer to our CopyDone shows that the server has read our last status, and has let go of the slot. */
bool pg_feed_end_stream(struct pg_feed *feed, struct error *err)
{
    struct db *replication = feed->replication;
    bool ok = tell_stream(feed, err) &&
              (PQputCopyEnd(pg_of(replication)->connection, NULL) == 1 || pg_fail(replication, NULL, err)) &&
              pg_flush(replication, err);
    for (int length = 0; ok && length >= 0;) {
        char *unwanted = NULL;
        ok = pg_copy_next(replication, true, &unwanted, &length, err);
        PQfreemem(unwanted);
    }
    /* Before version 17 a connection cannot stream twice. */
    db_close(replication);
    feed->replication = NULL;
    feed->state = FEED_IDLE;
    return ok;
}

/* Stretches are only a saving, so where the server has no slot or no room for them, the stream does the work. */
static bool give_up_copying(struct pg_feed *feed, const struct error *err)
{
    feed->state = FEED_IDLE;
    feed->copying_fails = error_has_code(err, "53") || error_has_code(err, "54") || error_has_code(err, "42501");
    return feed->copying_fails;
}

static bool start_stretch(struct pg_feed *feed, struct stretch stretch, struct error *err)
{
    pg_of(feed->sql)->personal = true;
    if (!feed->has_copy && !db_run(feed->sql, err, "SELECT pg_catalog.pg_copy_logical_replication_slot(%S, %S, true)",
                                   feed->slot, feed->copy)) {
        return give_up_copying(feed, err) || explain_loss(err);
    }
    feed->has_copy = true;
    feed->stretch = stretch;
    feed->state = FEED_DECODING;
    struct sql sql = {.db = feed->sql};
    sql_add(&sql,
            "COPY (SELECT data FROM pg_catalog.pg_logical_slot_get_binary_changes(%S, %S, %l, 'proto_version', '1',"
            " 'publication_names', %S, 'messages', 'true', 'binary', %S)) TO STDOUT (FORMAT binary)",
            feed->copy, pg_lsn_text(stretch.end).text, stretch.most_messages, feed->slot,
            feed->binary ? "true" : "false");
    bool ok = pg_send(feed->sql, sql_text(&sql), err);
    sql_free(&sql);
    return ok;
}

bool pg_feed_start(struct pg_feed *feed, uint64_t position, struct stretch stretch, struct error *err)
{
    /* Advancing reads the log once more, so during a long backlog it is done only now and then. */
    if (feed->acknowledged > feed->told + MOST_UNTOLD) {
        if (!db_run(feed->sql, err, "SELECT pg_catalog.pg_replication_slot_advance(%S, %S)", feed->slot,
                    pg_lsn_text(feed->acknowledged).text)) {
            return explain_loss(err);
        }
        feed->told = feed->acknowledged;
    }
    if (stretch.end != 0) {
        return start_stretch(feed, stretch, err);
    }
    /* An error in the session has dropped the copy already. */
    if (feed->has_copy && !db_run(feed->sql, err,
                                  "SELECT pg_catalog.pg_drop_replication_slot(slot_name)"
                                  " FROM pg_catalog.pg_replication_slots WHERE slot_name = %S",
                                  feed->copy)) {
        return false;
    }
    feed->has_copy = false;
    return start_stream(feed, position, err);
}

static bool next_of_stream(struct pg_feed *feed, uint64_t position, struct feed_message *message, struct error *err)
{
    int length = 0;
    if (!pg_copy_next(feed->replication, false, &feed->held, &length, err)) {
        return explain_loss(err);
    }
    if (length <= 0) {
        return length == 0 || error_set(err, ERROR_RETRY, "%s ended the replication stream", feed->sql->label);
    }
    struct cursor in = cursor_over(feed->held, (size_t)length);
    if (cursor_u8(&in) == 'w') {
        cursor_bytes(&in, 3 * sizeof(uint64_t)); /* two places and a time */
        message->data = in;
        return true;
    }
    message->reached = cursor_u64(&in);
    cursor_u64(&in); /* the time */
    /* A server that shuts down asks until all is confirmed. With no flush reported, "received" is enough for it. */
    return cursor_u8(&in) == 0 || send_status(feed, message->reached > position ? message->reached : position, 0, err);
}

static bool next_of_stretch(struct pg_feed *feed, struct feed_message *message, struct error *err)
{
    bool first = feed->state == FEED_DECODING;
    if (first && PQisBusy(pg_of(feed->sql)->connection)) {
        return true;
    }
    feed->state = FEED_COPYING;
    bool ok = !first || pg_collect(feed->sql, NULL, err);
    for (int length = 0; ok; first = false) {
        PQfreemem(feed->held);
        feed->held = NULL;
        ok = pg_copy_next(feed->sql, true, &feed->held, &length, err);
        if (!ok) {
            break;
        }
        if (length < 0) {
            feed->state = FEED_IDLE;
            /* One that was cut short ends with its last commit. */
            message->reached = feed->history.messages < feed->stretch.most_messages ? feed->stretch.end : 0;
            return true;
        }
        struct cursor in = cursor_over(feed->held, (size_t)length);
        if (first) {
            pg_copy_skip_header(&in);
        }
        if (cursor_u16(&in) != UINT16_MAX) {
            cursor_u32(&in); /* the length of the one column */
            feed->history.messages++;
            message->data = in;
            return true;
        }
    }
    return (first && give_up_copying(feed, err)) || explain_loss(err);
}

bool pg_feed_next(struct pg_feed *feed, uint64_t position, struct feed_message *message, struct error *err)
{
    *message = (struct feed_message){0};
    PQfreemem(feed->held);
    feed->held = NULL;
    if (feed->state == FEED_IDLE) {
        return true;
    }
    return feed->state == FEED_STREAMING ? next_of_stream(feed, position, message, err)
                                         : next_of_stretch(feed, message, err);
}

bool pg_feed_wait(struct pg_feed *feed, int bell, int64_t timeout, struct error *err)
{
    return pg_await_input(feed->state == FEED_STREAMING ? feed->replication : feed->sql, bell, timeout, err);
}

bool pg_feed_tell(struct pg_feed *feed, bool last, struct error *err)
{
    if (feed->told == feed->acknowledged) {
        return true;
    }
    if (last) {
        return (feed->state == FEED_STREAMING || start_stream(feed, feed->acknowledged, err)) &&
               pg_feed_end_stream(feed, err);
    }
    return feed->state != FEED_STREAMING || clock_steady() < feed->told_at + TELLING_INTERVAL || tell_stream(feed, err);
}

void pg_feed_close(struct pg_feed *feed)
{
    PQfreemem(feed->held);
    db_close(feed->replication);
    db_close(feed->sql);
}
