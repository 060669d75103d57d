/* Turns a stream's messages into batches, and reports missing messages as gaps. */
#include "capture/queue/queue_reader.h"

#include <stdlib.h>

#include "base/clock.h"

#define REFRESH_INTERVAL (2 * SECOND)

struct queue_reader {
    struct reader reader;
    struct db *db;
    struct queue_request request;
    struct queue_cursor cursor;
    struct message_codec codec;
    struct position position;
    struct sequence latest_sync_position;
    uint64_t next;       /* the number of the next message; 0 until the position has been found */
    struct message unit; /* the closing message of the unit that is being read; zeroed between units */
    struct buffer body;
    /* As of the last refresh. */
    struct sequence published; /* according to the source; the stream must reach this far */
    bool is_ready;             /* the stream has passed every table's sync position */
    int64_t next_refresh;
};

static bool check_source(struct queue_reader *reader, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct queue_row row;
    bool ok =
        queue_row_read(reader->db, reader->request.route, &arena, &row, err) &&
        (text_equal(row.history, reader->position.token) ||
         error_set(err, ERROR_GAP, "Capture has made a cold start")) &&
        (row.revision == reader->request.revision || error_set(err, ERROR_RESTART, "the queue's tables changed")) &&
        (reader->cursor.queue != NULL || queue_cursor_open(&reader->cursor, reader->request.servers, &row, err));
    reader->published = ok ? row.published : reader->published;
    return ok;
}

/* The source is asked first, since it records a message only after the stream has stored it. */
static bool refresh(struct queue_reader *reader, struct error *err)
{
    struct queue_cursor *cursor = &reader->cursor;
    struct queue_slot last = {.is_missing = true};
    if (!check_source(reader, err) || !queue_cursor_describe(cursor, err) ||
        (!reader->is_ready && !queue_cursor_fetch_last(cursor, &last, err))) {
        return false;
    }
    if (last.fault != NULL) {
        return queue_cursor_reject(cursor, &last, reader->db, err);
    }
    struct sequence reach = queue_cursor_owns(cursor, &last) ? last.message.to : reader->position.sequence;
    reader->is_ready |= !sequence_before(sequence_later(reach, reader->published), reader->latest_sync_position);
    reader->next = reader->unit.number == 0 && reader->next > cursor->state.last + 1 ? 0 : reader->next;
    reader->next_refresh = clock_steady() + REFRESH_INTERVAL;
    return true;
}

static void advance(struct queue_reader *reader, struct sequence to, struct batch *batch)
{
    reader->position.sequence = sequence_later(reader->position.sequence, to);
    batch->position = reader->position;
    batch->unfinished = false;
}

/* The stream lacks the changes up to `point`. That is a gap only for tables that were loaded before it. */
static void skip_to(struct queue_reader *reader, struct sequence point, struct batch *batch)
{
    if (!sequence_before(reader->position.sequence, point)) {
        return;
    }
    for (uint32_t source_table = 0; source_table < reader->request.body.source_table_count; source_table++) {
        if (sequence_before(reader->request.body.source_tables[source_table].since, point)) {
            batch_add_gap(batch, &(struct transaction){.sequence = point}, source_table,
                          "messages were deleted from the queue's stream, or expired, before they were applied");
        }
    }
    advance(reader, point, batch);
}

/*
 * A unit is read only once its last message is in the stream. So the target never waits for a Capture that was killed
 * in the middle of a unit, and the messages of such a unit are skipped.
 */
static bool find_unit(struct queue_reader *reader, struct error *err)
{
    struct queue_cursor *cursor = &reader->cursor;
    struct queue_slot end;
    struct queue_slot earlier = {0};
    uint64_t searched = cursor->state.last;
    if (!queue_cursor_search(cursor, reader->next, reader->position.sequence, &end, err)) {
        return false;
    }
    uint64_t first = end.is_missing ? searched + 1 : end.message.first;
    if (first != reader->next && first > cursor->state.first &&
        !queue_cursor_fetch(cursor, first - 1, first - 1, &earlier, err)) {
        return false;
    }
    reader->next = first;
    reader->unit = end.is_missing ? (struct message){0} : end.message;
    return earlier.fault == NULL || queue_cursor_reject(cursor, &earlier, reader->db, err);
}

static bool take_body(struct queue_reader *reader, struct batch *batch)
{
    size_t count = batch->count;
    struct buffer *body = &reader->body;
    /* The rows point into these bytes, which the batch takes over. */
    body->bytes = memory_resize(body->bytes, body->length + 1);
    bool ok = message_body_read(&reader->request.body, cursor_over(body->bytes, body->length),
                                reader->position.sequence, batch);
    if (batch->count > count) {
        arena_adopt(&batch->arena, body->bytes, body->length);
        *body = (struct buffer){0};
    }
    buffer_free(body);
    return ok;
}

static bool take_message(struct queue_reader *reader, struct queue_slot *slot, struct batch *batch, struct error *err)
{
    const struct message *message = &slot->message;
    if (message->revision > reader->request.revision) {
        return check_source(reader, err) &&
               error_set(err, ERROR_RETRY, "stream %s has messages that %s knows nothing of; it may have been restored",
                         reader->cursor.queue->stream, reader->db->label);
    }
    skip_to(reader, message->from, batch);
    if (!message_unpack(&reader->codec, message, &reader->body) ||
        (!message->is_continued && !take_body(reader, batch))) {
        slot->fault = "is damaged";
        return queue_cursor_reject(&reader->cursor, slot, reader->db, err);
    }
    reader->next++;
    batch->unfinished = true;
    batch->prompt |= message->is_prompt;
    if (message_closes(message)) {
        reader->unit = (struct message){0};
        advance(reader, message->to, batch);
    }
    return true;
}

static bool read_next(struct queue_reader *reader, struct batch *batch, struct error *err)
{
    struct queue_cursor *cursor = &reader->cursor;
    struct queue_slot slot;
    const struct message *message = &slot.message;
    if (reader->next == 0) {
        return find_unit(reader, err);
    }
    if (!queue_cursor_fetch(cursor, reader->next, cursor->state.last, &slot, err)) {
        return false;
    }
    if (slot.fault != NULL) {
        return queue_cursor_reject(cursor, &slot, reader->db, err);
    }
    bool is_ours = queue_cursor_owns(cursor, &slot);
    if (reader->unit.number == 0) {
        bool is_alone = is_ours && message->first == slot.number && message_closes(message) &&
                        sequence_before(reader->position.sequence, message->to);
        return is_alone ? take_message(reader, &slot, batch, err)
                        : (is_ours || refresh(reader, err)) && find_unit(reader, err);
    }
    if (is_ours && message->first == reader->unit.first && sequence_equal(message->from, reader->unit.from)) {
        return take_message(reader, &slot, batch, err);
    }
    skip_to(reader, reader->unit.to, batch);
    buffer_free(&reader->body);
    reader->next = reader->unit.number + 1;
    reader->unit = (struct message){0};
    return refresh(reader, err);
}

static bool read_changes(struct reader *base, struct batch *batch, bool *drained, struct error *err)
{
    struct queue_reader *reader = (struct queue_reader *)base;
    batch->unfinished = reader->unit.number != 0 && reader->next > reader->unit.first;
    *drained = false;
    bool ok = clock_steady() < reader->next_refresh || refresh(reader, err);
    while (ok && !*drained && (!batch_is_full(batch) || reader->body.length > 0)) {
        *drained = !reader->is_ready || (reader->unit.number == 0 && reader->next > reader->cursor.state.last);
        ok = *drained || read_next(reader, batch, err);
    }
    if (ok && *drained && reader->is_ready) {
        skip_to(reader, reader->published, batch);
    }
    return ok;
}

static bool wait_for_messages(struct reader *base, int wakeup, struct error *err)
{
    struct queue_reader *reader = (struct queue_reader *)base;
    struct queue *queue = reader->cursor.queue;
    int64_t rest = reader->next_refresh - clock_steady();
    uint64_t last = 0;
    if (!queue->driver->await(queue, wakeup, rest > 0 ? rest : 0, &last, err)) {
        return false;
    }
    if (reader->is_ready && last > reader->cursor.state.last) {
        reader->cursor.state.last = last;
    } else if (last == 0 || !reader->is_ready) {
        reader->next_refresh = 0;
    }
    return true;
}

static void close_reader(struct reader *base)
{
    struct queue_reader *reader = (struct queue_reader *)base;
    queue_close(reader->cursor.queue);
    db_close(reader->db);
    message_codec_free(&reader->codec);
    buffer_free(&reader->body);
    free(reader);
}

bool queue_reader_open(struct db *capture, const struct queue_request *request, struct reader **opened,
                       struct error *err)
{
    struct queue_reader *reader = memory_zeroed(sizeof *reader);
    *reader = (struct queue_reader){.reader = {read_changes, wait_for_messages, NULL, close_reader, .bursty = false},
                                    .db = capture,
                                    .request = *request,
                                    .position = request->from};
    for (size_t i = 0; i < request->body.source_table_count; i++) {
        reader->latest_sync_position =
            sequence_later(reader->latest_sync_position, request->body.source_tables[i].since);
    }
    if (!refresh(reader, err)) {
        close_reader(&reader->reader);
        return false;
    }
    *opened = &reader->reader;
    return true;
}
