#include "capture/queue/publisher.h"

#include "base/clock.h"
#include "base/fail_point.h"

enum {
    SMALLEST_PIECE = 256
};

/*
 * A message cannot be taken back, so requests are checked between reading changes and publishing them. A request that
 * the check misses was committed after all those changes, and so is the snapshot that the member then loads from.
 */
static bool check_requests(struct publisher *publisher, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    publisher->is_checked = capture_attempt_check_requests(
        publisher->attempt, "",
        sql_format(publisher->attempt->db, &arena,
                   "(SELECT 1 - count(*) FROM %C WHERE %R AND history = %S AND revision = %l)", "spillway_queue",
                   publisher->row_condition, publisher->history, publisher->next.revision),
        err);
    return publisher->is_checked;
}

/* Sends the body, and closes the unit if `to` lies beyond the unit's start. */
static bool send_body(struct publisher *publisher, struct sequence to, struct error *err)
{
    struct queue *queue = publisher->cursor.queue;
    struct message *next = &publisher->next;
    struct cursor rest = cursor_over(buffer_text(&publisher->body.bytes), publisher->body.bytes.length);
    do {
        size_t length = rest.remaining < publisher->piece_size ? rest.remaining : publisher->piece_size;
        struct cursor piece = cursor_over(cursor_bytes(&rest, length), length);
        next->is_continued = rest.remaining > 0;
        next->to = next->is_continued ? next->from : to;
        message_encode(&publisher->codec, next, piece, &publisher->encoded);
        if (!queue->driver->append(queue, next->number++, publisher->encoded.bytes, publisher->encoded.length, err)) {
            return false;
        }
        fail_point("queue.after_message");
    } while (rest.remaining > 0);
    next->first = message_closes(next) ? next->number : next->first;
    next->from = to;
    message_body_clear(&publisher->body);
    return true;
}

/* A unit ends with a transaction that was split, since readers assume the same of a batch. */
static bool add_change(struct publisher *publisher, const struct change *change, struct error *err)
{
    struct body_writer *body = &publisher->body;
    bool is_new = sequence_before(body->transaction, change->transaction->sequence);
    bool is_split = publisher->next.first != publisher->next.number;
    bool is_full = body->bytes.length >= publisher->piece_size / 4 * (is_new ? 2 : 3);
    if ((is_full || (is_new && is_split)) &&
        !send_body(publisher, is_new ? body->transaction : publisher->next.from, err)) {
        return false;
    }
    message_body_add(body, change);
    return true;
}

static bool publish(struct publisher *publisher, const struct change *change, struct error *err)
{
    const struct registration *registration = publisher->attempt->registrations[change->source_table];
    const struct table_heading *heading = &publisher->body.headings[change->source_table];
    bool has_images = change->operation == CHANGE_UPDATE && change->before != NULL &&
                      (registration->changes_only || registration->splits_updates);
    bool differs = false;
    for (size_t i = 0; has_images && i < heading->column_count; i++) {
        const struct value *before = &change->before[heading->columns[i]];
        has_images = before->tag != VALUE_ABSENT;
        differs |= value_compare(before, &change->after[heading->columns[i]]) != 0;
    }
    if (has_images && registration->changes_only && !differs) {
        return true;
    }
    publisher->attempt->change_count++;
    publisher->commit_time = change->transaction->commit_time;
    if (has_images && registration->splits_updates) {
        return add_change(
                   publisher,
                   &(struct change){change->transaction, change->before, NULL, change->source_table, CHANGE_DELETE},
                   err) &&
               add_change(
                   publisher,
                   &(struct change){change->transaction, NULL, change->after, change->source_table, CHANGE_INSERT},
                   err);
    }
    return add_change(publisher, change, err);
}

/*
 * Readers see the new revision before anything that follows the gap. A gap that was noticed late is moved up to the
 * first unpublished sequence, since readers may have passed it.
 */
static bool store_gaps(struct publisher *publisher, const struct batch *batch, struct error *err)
{
    struct db *db = publisher->attempt->db;
    struct sequence unpublished = {publisher->next.from.high, publisher->next.from.low + 1};
    struct sql sql = {.db = db};
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (change->operation == CHANGE_GAP) {
            const struct registration *registration = publisher->attempt->registrations[change->source_table];
            struct sequence oldest = sequence_later(change->transaction->sequence, unpublished);
            sql_add(&sql,
                    "UPDATE %C SET old_synchpoint = %P, gap_cause = %S WHERE %R AND source_owner = %S AND source_table "
                    "= %S AND "
                    "old_synchpoint < %P;",
                    "spillway_queue_table", &oldest, change->transaction->gap_cause, publisher->row_condition,
                    registration->schema, registration->name, &oldest);
        }
    }
    if (sql.text.length == 0) {
        return true;
    }
    sql_add(&sql, "UPDATE %C SET revision = revision + 1 WHERE %R", "spillway_queue", publisher->row_condition);
    bool ok = db_end(db, db_begin(db, DB_WRITE, err) && db_run(db, err, "%R", sql_text(&sql)), err);
    sql_free(&sql);
    publisher->next.revision++;
    publisher->had_gap = true;
    return ok;
}

/* Skips changes that a previous Capture published but did not record before it died. */
static bool write_batch(struct writer *base, const struct batch *batch, struct error *err)
{
    struct publisher *publisher = (struct publisher *)base;
    bool ok = check_requests(publisher, err) && store_gaps(publisher, batch, err);
    publisher->next.is_prompt |= batch->prompt;
    for (const struct change *change = batch->changes; ok && change < batch->changes + batch->count; change++) {
        ok = change->operation == CHANGE_GAP || !sequence_before(publisher->next.from, change->transaction->sequence) ||
             publish(publisher, change, err);
    }
    return ok;
}

static bool commit(struct writer *base, const struct position *position, struct error *err)
{
    struct publisher *publisher = (struct publisher *)base;
    struct queue *queue = publisher->cursor.queue;
    struct message *next = &publisher->next;
    struct db *db = publisher->attempt->db;
    /* The pump commits a position without changes only if someone waits for it, or periodically. */
    next->is_prompt |= !publisher->is_checked;
    if ((!publisher->is_checked && !check_requests(publisher, err)) ||
        (sequence_before(next->from, position->sequence) && !send_body(publisher, position->sequence, err)) ||
        !queue->driver->flush(queue, err)) {
        return false;
    }
    fail_point("queue.after_flush");
    bool ok = db_run(db, err,
                     "UPDATE %C SET commitseq = %P, token = %S, synchpoint = %P, synchtime = %W, last_message = %l,"
                     " source_url = %S, error = NULL, hint = NULL WHERE %R AND history = %S",
                     "spillway_queue", &position->sequence, position->token, &next->from,
                     publisher->commit_time != 0 ? publisher->commit_time : clock_utc(), (int64_t)next->number - 1,
                     db->label, publisher->row_condition, publisher->history);
    next->base = next->from;
    next->is_prompt = publisher->is_checked = false;
    publisher->commit_time = 0;
    /* After a gap, the table may have been altered or replaced. */
    return ok && (!publisher->had_gap ||
                  error_set(err, ERROR_RESTART, "a table changed in a way that the log does not show"));
}

static bool on_idle(struct writer *base, struct error *err)
{
    struct publisher *publisher = (struct publisher *)base;
    db_close_pool();
    bool ok = check_requests(publisher, err);
    publisher->is_checked = false;
    return ok;
}

static bool reach_stream(struct queue_cursor *cursor, const struct queue_row *row, struct error *err)
{
    struct queue *queue = cursor->queue;
    if (!queue_cursor_describe(cursor, err) ||
        (!cursor->state.exists &&
         !(queue->driver->create(queue, &row->limits, err) && queue_cursor_describe(cursor, err)))) {
        return false;
    }
    if (cursor->state.exists && cursor->state.largest_message < SMALLEST_PIECE + LARGEST_ENVELOPE) {
        error_set(err, ERROR_STOP, "the message size limit of stream %s at %s is too low", queue->stream, queue->label);
        return error_hint(err, "raise its max_msg_size, and the server's max_payload, to 1MB");
    }
    return cursor->state.exists || error_set(err, ERROR_RETRY, "stream %s is not there yet", queue->stream);
}

/* A stream is emptied only after a cold start, and only if it was this database that published to it. */
static bool empty_stream(struct publisher *publisher, const struct queue_row *row, const struct queue_slot *last,
                         struct error *err)
{
    struct queue *queue = publisher->cursor.queue;
    const char *label = publisher->attempt->db->label;
    if (last->fault != NULL && row->last_message < 0) {
        error_set(err, ERROR_STOP, "stream %s at %s is in use: its last message %s", queue->stream, queue->label,
                  last->fault);
        return error_hint(err, "give the set a stream of its own, with --via; or empty that one yourself");
    }
    if (last->fault != NULL && row->last_message > 0) {
        return queue_cursor_reject(&publisher->cursor, last, publisher->attempt->db, err);
    }
    if (row->last_message > 0 || (row->source_url != NULL && !text_equal(row->source_url, label))) {
        error_set(err, ERROR_STOP,
                  "stream %s at %s holds changes that %s does not continue; one database may be a copy "
                  "of the other",
                  queue->stream, queue->label, label);
        return error_hint(err,
                          "run no Capture on the copy; to publish from this one, and reload the queue's sets, run "
                          "`spillway capture %s --cold`",
                          source_arguments(publisher->attempt->db).text);
    }
    return queue->driver->purge(queue, err);
}

static bool check_continuity(const struct restart_point *restart, const struct queue_row *row,
                             const struct message *last, struct error *err)
{
    if (sequence_before(row->published, last->base) || last->revision > row->revision) {
        return error_set(err, ERROR_GAP, "the source is older than its queue, as after a restore");
    }
    bool has_moved = sequence_epoch(last->to) != sequence_epoch(restart->position.sequence);
    return !has_moved || !sequence_before(restart->moved_from, last->to) ||
           error_set(err, ERROR_GAP, "the source has moved to a log that may lack changes which were published");
}

bool publisher_open(struct publisher *publisher, struct capture_attempt *attempt, const struct queue_row *row,
                    struct error *err)
{
    struct queue_cursor *cursor = &publisher->cursor;
    struct queue_slot last;
    *publisher = (struct publisher){.writer = {write_batch, commit, on_idle, .awaited = true},
                                    .attempt = attempt,
                                    .row_condition = queue_condition(attempt->db, row->route, &attempt->arena),
                                    .history = row->history};
    if (!queue_cursor_open(cursor, attempt->options->servers, row, err) || !reach_stream(cursor, row, err) ||
        !queue_cursor_fetch_last(cursor, &last, err)) {
        return false;
    }
    bool continues = queue_cursor_owns(cursor, &last);
    size_t room = cursor->state.largest_message - LARGEST_ENVELOPE;
    publisher->piece_size = room < LARGEST_PIECE ? room : LARGEST_PIECE;
    publisher->next =
        (struct message){.queue = cursor->id,
                         .history = cursor->history,
                         .number = cursor->state.last + 1,
                         .first = cursor->state.last + 1,
                         .revision = row->revision,
                         .base = row->published,
                         .from = continues ? sequence_later(row->published, last.message.to) : row->published};
    return continues ? check_continuity(&attempt->restart, row, &last.message, err)
                     : last.is_missing || empty_stream(publisher, row, &last, err);
}

void publisher_close(struct publisher *publisher)
{
    queue_close(publisher->cursor.queue);
    message_codec_free(&publisher->codec);
    message_body_writer_free(&publisher->body);
    buffer_free(&publisher->encoded);
}
