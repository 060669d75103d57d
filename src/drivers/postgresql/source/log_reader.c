#include "drivers/postgresql/source/log_reader.h"

#include "base/clock.h"
#include "base/pacing.h"
#include "base/task.h"
#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/session.h"
#include "drivers/postgresql/source/catalog/catalog_watch.h"
#include "drivers/postgresql/source/catalog/partitions.h"
#include "drivers/postgresql/source/generated.h"
#include "drivers/postgresql/source/identity_guard.h"
#include "drivers/postgresql/source/slot.h"
#include "drivers/postgresql/source/slot_stream.h"
#include "drivers/postgresql/source/timeline.h"

#define BACKLOG_CHECK_INTERVAL (500 * MILLISECOND)
#define INSPECTION_INTERVAL (2 * SECOND)
#define SLOT_TIMEOUT (5 * SECOND)

struct pg_reader {
    struct reader reader;
    struct log_request request;
    struct arena arena;
    struct slot_stream stream;
    struct pgoutput decoder;
    struct db *evaluator;
    uint64_t last_chunk_end; /* with `until`: where the log ended when reading began */
    uint64_t checked_position;
    int64_t server_start;
    int64_t next_backlog_check;
    /* The last inspection of the catalog, which saw every commit before inspected_lsn. */
    struct arena inspection_arena;
    struct result inspection;
    uint64_t inspected_lsn;
    struct throttle inspections;
    uint64_t guarded_position;
    struct throttle guard_checks;
};

/* A gap is stored without its epoch. A gap that a load closed before a failover must not count again afterwards. */
static bool is_closed(const struct pg_reader *reader, uint32_t source_table, uint64_t gap)
{
    return gap <= reader->request.source_tables[source_table].since.low && gap <= reader->request.from.sequence.low;
}

/* With many tables a check takes long, and must still cost the source next to nothing. */
static const struct throttle_policy check_policy = {
    .factor = 100, .shortest = INSPECTION_INTERVAL, .ignores_spikes = true};

static bool update_history(struct pg_reader *reader, uint32_t source_table, struct batch *batch, struct error *err)
{
    struct column_history *history = &pgoutput_relation_of(&reader->decoder, source_table)->history;
    uint64_t until = pg_parse_lsn(result_text(&reader->inspection, source_table, INSPECTED_CHANGE));
    if (reader->request.source_tables[source_table].table->is_dropped && until > reader->decoder.position) {
        pgoutput_report_gap(&reader->decoder, source_table, sequence_at(reader->decoder.epoch, until),
                            "the table was altered, and then dropped", batch);
        return true;
    }
    return until == history->until || until < reader->decoder.position ||
           pg_catalog_read_history(reader->stream.sql, reader->request.name,
                                   &reader->request.source_tables[source_table], until, &reader->arena, history, err);
}

static bool inspect(struct pg_reader *reader, uint64_t lsn, struct batch *batch, struct error *err)
{
    int64_t start = clock_steady();
    arena_free(&reader->inspection_arena);
    if (!pg_catalog_inspect(reader->stream.sql, reader->request.name, reader->request.source_tables,
                            reader->request.source_table_count, &reader->inspection_arena, &reader->inspection, err)) {
        return false;
    }
    for (uint32_t source_table = 0; source_table < reader->inspection.row_count; source_table++) {
        uint64_t gap = pg_parse_lsn(result_text(&reader->inspection, source_table, INSPECTED_GAP));
        if (!pg_catalog_require_described(reader->request.source_tables[source_table].table,
                                          result_text(&reader->inspection, source_table, INSPECTED_DESCRIPTION), err) ||
            !update_history(reader, source_table, batch, err)) {
            return false;
        }
        if (!is_closed(reader, source_table, gap)) {
            const char *cause = result_text(&reader->inspection, source_table, INSPECTED_CAUSE);
            pgoutput_report_gap(&reader->decoder, source_table, sequence_at(reader->decoder.epoch, gap),
                                cause != NULL ? cause : "the table, its partitions or its publication were altered",
                                batch);
        }
    }
    throttle_record(&reader->inspections, &check_policy, start, clock_steady() - start);
    reader->inspected_lsn = lsn;
    return true;
}

/*
 * A partition that was attached and detached between two inspections took its rows with it. A partition that is written
 * by the transaction that created it, or by a subtransaction, may have been truncated there too, which leaves no trace.
 */
static bool is_trusted_partition(const struct pg_reader *reader)
{
    enum {
        MOST_SUBTRANSACTIONS = 10000
    };
    const struct pgoutput *decoder = &reader->decoder;
    char wanted[16];
    (void)snprintf(wanted, sizeof wanted, " %u:", decoder->partition_id);
    const char *known =
        strstr(result_text(&reader->inspection, decoder->partition_source_table, INSPECTED_PARTITIONS), wanted);
    return known != NULL &&
           (uint32_t)(strtoul(known + strlen(wanted), NULL, 10) - decoder->transaction.id) > MOST_SUBTRANSACTIONS;
}

static bool open_reporter(struct pg_reader *reader, struct batch *batch, struct partition_reporter *reporter,
                          struct error *err)
{
    bool ok = reader->evaluator != NULL || db_open_again(reader->stream.sql, DB_DATA, &reader->evaluator, err);
    *reporter = (struct partition_reporter){reader->evaluator, reader->request.name, &reader->decoder, batch};
    return ok;
}

static bool check_partition(struct pg_reader *reader, struct batch *batch, struct error *err)
{
    struct pgoutput *decoder = &reader->decoder;
    uint32_t source_table = decoder->partition_source_table;
    struct pgoutput_relation *root = pgoutput_relation_of(decoder, source_table);
    struct partition_reporter reporter;
    if (!decoder->partition_is_usable) {
        pgoutput_report_gap(decoder, source_table, decoder->transaction.sequence,
                            "rows were logged while a partition's replica identity lacked the key", batch);
        return true;
    }
    uint64_t latest = pg_parse_lsn(result_text(&reader->inspection, source_table, INSPECTED_PARTITION_CHANGE));
    uint64_t reported = root->reported_ahead > decoder->position ? root->reported_ahead : decoder->position;
    root->reported_ahead = latest;
    return (latest <= reported || (open_reporter(reader, batch, &reporter, err) &&
                                   pg_partitions_report_ahead(&reporter, source_table, reported, err))) &&
           (is_trusted_partition(reader) ||
            (open_reporter(reader, batch, &reporter, err) &&
             pg_partitions_report_gap(&reporter, source_table, decoder->partition_id, err)));
}

/* The server sends a Relation message after any DDL on a table, so that is the moment to inspect the catalog. */
static bool check_relation(struct pg_reader *reader, struct batch *batch, struct error *err)
{
    struct pgoutput *decoder = &reader->decoder;
    uint64_t lsn = decoder->transaction.sequence.low;
    bool can_inspect = reader->stream.state == SLOT_STREAMING;
    return (!can_inspect || lsn <= reader->inspected_lsn || inspect(reader, lsn, batch, err)) &&
           (decoder->partition_id == 0 || decoder->repeated || check_partition(reader, batch, err));
}

static bool decode(struct pg_reader *reader, const struct slot_message *message, struct batch *batch, struct error *err)
{
    struct pgoutput *decoder = &reader->decoder;
    struct partition_reporter reporter;
    return pgoutput_decode(decoder, message->data.at, message->data.remaining, batch, err) &&
           (!decoder->saw_relation || check_relation(reader, batch, err)) &&
           (decoder->partitions_message == 0 || (open_reporter(reader, batch, &reporter, err) &&
                                                 pg_partitions_report(&reporter, decoder->partitions_message, err)));
}

/* Any DDL writes WAL, so no replica identity can need repair while the position stands still. */
static bool guard(struct pg_reader *reader, struct error *err)
{
    int64_t start = clock_steady();
    if (reader->stream.state != SLOT_STREAMING || !throttle_is_due(&reader->guard_checks) ||
        reader->decoder.position <= reader->guarded_position) {
        return true;
    }
    reader->guarded_position = reader->decoder.position;
    bool ok = pg_guard_writes(reader->stream.sql, err);
    throttle_record(&reader->guard_checks, &check_policy, start, clock_steady() - start);
    return ok;
}

static bool is_finished(const struct pg_reader *reader)
{
    return !sequence_is_zero(reader->request.until) && reader->decoder.position >= reader->request.until.low;
}

/* Between transactions: inspects the catalog when that is due, and chooses between the stream and a chunk. */
static bool choose_mode(struct pg_reader *reader, struct batch *batch, struct error *err)
{
    struct slot_stream *stream = &reader->stream;
    uint64_t position = reader->decoder.position;
    bool idle = stream->state == SLOT_IDLE;
    bool due = stream->state == SLOT_STREAMING && !reader->decoder.in_transaction &&
               clock_steady() >= reader->next_backlog_check &&
               (position > reader->checked_position || position > reader->inspected_lsn);
    if (is_finished(reader) || !(idle || due)) {
        return true;
    }
    uint64_t log_end = reader->last_chunk_end;
    struct chunk chunk = {0};
    if (!slot_stream_measure_backlog(stream, position, &log_end, &chunk, err)) {
        return false;
    }
    reader->last_chunk_end = stream->is_continuous ? 0 : log_end;
    reader->checked_position = position;
    reader->next_backlog_check = clock_steady() + BACKLOG_CHECK_INTERVAL;
    /* Reading ahead lets the server start on the next chunk. After the last chunk that would be wasted. */
    reader->reader.bursty = chunk.end != 0 && (!chunk.seems_last || stream->is_continuous);
    bool switching = idle || chunk.end != 0;
    bool must_inspect = switching ? (chunk.end != 0 ? chunk.end : log_end) > reader->inspected_lsn
                                  : throttle_is_due(&reader->inspections);
    if (must_inspect && !inspect(reader, log_end, batch, err)) {
        return false;
    }
    return !switching || ((idle || slot_stream_stop(stream, err)) && slot_stream_start(stream, position, chunk, err));
}

static bool read_log(struct reader *base, struct batch *batch, bool *drained, struct error *err)
{
    struct pg_reader *reader = (struct pg_reader *)base;
    struct pgoutput *decoder = &reader->decoder;
    size_t first = batch->count;
    batch->unfinished = decoder->in_transaction;
    *drained = false;
    while (!*drained && !batch_is_full(batch)) {
        struct slot_message message;
        if (!slot_stream_next(&reader->stream, decoder->position, &message, err)) {
            return false;
        }
        decoder->message_lasts = message.data.remaining >= WORTH_ADOPTING && reader->stream.held != NULL;
        if (decoder->message_lasts) {
            arena_adopt(&batch->arena, reader->stream.held, message.data.remaining);
            reader->stream.held = NULL;
        }
        if (message.data.at == NULL) {
            pgoutput_advance(decoder, message.reached, batch);
            *drained = message.reached == 0;
        } else if (!decode(reader, &message, batch, err)) {
            return false;
        }
    }
    memcpy(batch->position.token, reader->request.from.token, TOKEN_SIZE);
    if (decoder->last_commit_end != 0) {
        pg_timeline_note_commit(
            batch->position.token,
            (struct pg_commit){decoder->last_commit_end, decoder->last_commit_time, reader->server_start});
    }
    return guard(reader, err) && choose_mode(reader, batch, err) && slot_stream_confirm(&reader->stream, false, err) &&
           pg_compute_generated(reader->stream.sql, &reader->evaluator, decoder, batch, first, err);
}

static bool wait_for_log(struct reader *base, int wakeup, struct error *err)
{
    struct pg_reader *reader = (struct pg_reader *)base;
    bool restart_at_once = reader->stream.state == SLOT_IDLE && !is_finished(reader);
    return restart_at_once || slot_stream_wait(&reader->stream, wakeup, BACKLOG_CHECK_INTERVAL, err);
}

static bool acknowledge(struct reader *base, const struct position *position, bool last, struct error *err)
{
    struct pg_reader *reader = (struct pg_reader *)base;
    reader->stream.acknowledged = position->sequence.low;
    return slot_stream_confirm(&reader->stream, last, err);
}

static bool keep_alive(struct reader *base, struct error *err)
{
    return slot_stream_keep_alive(&((struct pg_reader *)base)->stream, err);
}

static void disconnect(struct reader *base)
{
    slot_stream_disconnect(&((struct pg_reader *)base)->stream);
}

static void close_reader(struct reader *base)
{
    struct pg_reader *reader = (struct pg_reader *)base;
    slot_stream_close(&reader->stream);
    db_close(reader->evaluator);
    pgoutput_free(&reader->decoder);
    arena_free(&reader->inspection_arena);
    arena_free(&reader->arena);
    free(reader);
}

/* The WAL sender of a killed earlier run may still hold the slot. */
static bool await_slot(struct pg_reader *reader, struct result *slot, struct error *err)
{
    for (int64_t deadline = clock_steady() + SLOT_TIMEOUT;;) {
        if (!db_query(reader->stream.sql, &reader->arena, slot, err,
                      "SELECT active_pid, confirmed_flush_lsn, wal_status = 'lost',"
                      " (extract(epoch FROM pg_catalog.pg_postmaster_start_time()) * 1000000)::int8"
                      " FROM pg_catalog.pg_replication_slots WHERE slot_name = %S",
                      reader->stream.slot)) {
            return false;
        }
        if (slot->row_count == 0 || result_integer(slot, 0, 0) == 0) {
            return true;
        }
        if (clock_steady() > deadline) {
            return error_set(err, ERROR_RETRY, "replication slot %s is in use by server process %d",
                             reader->stream.slot, (int)result_integer(slot, 0, 0));
        }
        if (!task_sleep(20 * MILLISECOND, err)) {
            return false;
        }
    }
}

static bool check_continuity(struct pg_reader *reader, struct error *err)
{
    const struct position *from = &reader->request.from;
    const char *name = reader->stream.slot;

    struct result slot;
    if (!pg_open_replication(reader->stream.sql, &reader->stream.replication, err) || !await_slot(reader, &slot, err)) {
        return false;
    }
    if (slot.row_count == 0) {
        return error_set(err, ERROR_GAP, "replication slot %s is gone", name);
    }
    if (!pg_timeline_check(reader->stream.sql, reader->stream.replication, from, err)) {
        return false;
    }
    if (result_integer(&slot, 0, 2)) {
        return error_set(err, ERROR_GAP, "the server has discarded log that replication slot %s needed", name);
    }
    reader->stream.confirmed = pg_parse_lsn(result_text(&slot, 0, 1));
    reader->stream.acknowledged = from->sequence.low;
    reader->server_start = result_integer(&slot, 0, 3);
    if (reader->stream.confirmed > from->sequence.low) {
        return error_set(err, ERROR_GAP, "replication slot %s starts at %s, after the stored position %s", name,
                         pg_lsn_text(reader->stream.confirmed).text, pg_lsn_text(from->sequence.low).text);
    }
    return pg_timeline_check_commit(reader->stream.sql, name, reader->stream.confirmed, from->token,
                                    reader->server_start, err) ||
           slot_stream_classify_loss(err);
}

bool pg_open_log(struct db *db, const struct log_request *request, struct reader **opened, struct error *err)
{
    struct pg_reader *reader = memory_zeroed(sizeof *reader);
    reader->reader = (struct reader){read_log,
                                     wait_for_log,
                                     acknowledge,
                                     close_reader,
                                     .bursty = true,
                                     .keep_alive = keep_alive,
                                     .disconnect = disconnect};
    reader->request = *request;
    reader->request.name = arena_text(&reader->arena, request->name);
    reader->stream.streamed = NO_STREAMED_TRANSACTION;
    reader->stream.slot = pg_slot_name(db, request->name, &reader->arena);
    reader->stream.copy = arena_format(&reader->arena, "spillway_ahead_%s", text_random(16).text);
    reader->stream.binary =
        request->source_table_count > 0 && request->source_tables[0].encoding == ENCODING_ENGINE_BINARY;
    reader->guard_checks.due_at = clock_steady() + INSPECTION_INTERVAL;
    reader->stream.is_continuous = sequence_is_zero(request->until);
    pgoutput_init(&reader->decoder, request->source_tables, request->source_table_count, request->from.sequence);
    if (!db_open_again(db, DB_DATA, &reader->stream.sql, err) || !check_continuity(reader, err)) {
        close_reader(&reader->reader);
        return false;
    }
    db_remember(reader->stream.sql, true);
    *opened = &reader->reader;
    return true;
}
