#include "apply/stream/stream.h"

#include "apply/core/lock_waits.h"
#include "apply/core/loose_tables.h"
#include "apply/core/object_watch.h"
#include "apply/core/schema_watch.h"
#include "apply/core/stale_ranges.h"
#include "apply/core/statements.h"
#include "apply/poll/poller.h"
#include "apply/route/in_doubt_guard.h"
#include "apply/schedule/suspension.h"
#include "apply/stream/pausing_writer.h"
#include "define/new_tables.h"

/* A snapshot that waits for the stream holds up the source's vacuum. */
#define LONGEST_APPROACH (10 * SECOND)

struct set_writer {
    struct writer writer;
    struct set_stream stream;
    struct poll *polls;
    size_t poll_count;
    struct throttle polling;
    bool is_bounded;
    bool is_open;
    bool in_cycle;
    bool has_cycled;
    bool needs_rebind;
    bool has_stopped; /* at the stream's stop_at */
    int64_t started_at;
    int64_t commit_time; /* of the last change in the open transaction, or 0 */
};

static bool begin(struct set_writer *writer, bool as_cycle, struct error *err)
{
    struct context *context = writer->stream.context;
    struct sink *sink = writer->stream.sink;
    bool starts_cycle = as_cycle && !writer->in_cycle;
    writer->is_open = (!starts_cycle || statements_run_at_source(context, err)) &&
                      (writer->is_open || sink->operations->begin(sink, err));
    writer->in_cycle |= as_cycle;
    return writer->is_open &&
           (!starts_cycle || context->cycle->ran_before || statements_run(context, STATEMENT_BEFORE, err));
}

/* A change aggregate queries its source's changes itself. This only notes that there are some. */
static void note_aggregate_changes(struct set_writer *writer, const struct batch *batch)
{
    const struct context *context = writer->stream.context;
    for (size_t i = 0; writer->poll_count > 0 && i < batch->count; i++) {
        for (size_t j = 0; batch->changes[i].operation == CHANGE_TOUCHED && j < writer->poll_count; j++) {
            struct poll *poll = &writer->polls[j];
            poll->source_has_changed |=
                member_is_logged(&context->members[poll->member]) &&
                context->table_map.source_table_of[poll->member] == batch->changes[i].source_table;
        }
    }
}

static bool write_changes(struct set_writer *writer, const struct batch *batch, struct error *err)
{
    struct sink *sink = writer->stream.sink;
    if (batch->count > 0) {
        writer->commit_time = batch->changes[batch->count - 1].transaction->commit_time;
        heartbeat_note_batch(&writer->stream.reporter->heartbeat);
    }
    note_aggregate_changes(writer, batch);
    struct arena respelled = {0};
    bool ok = begin(writer, true, err) &&
              sink->operations->write(sink, object_watch_respell(writer->stream.context, batch, &respelled), err);
    arena_free(&respelled);
    writer->writer.awaited = sink->commits_each_batch;
    return ok;
}

/* Only a failure keeps the pump from committing the rest of its batch. */
static bool stop(struct set_writer *writer, struct error *err)
{
    writer->has_stopped = true;
    return error_set(err, ERROR_RESTART, "the set has reached a snapshot");
}

static bool write_batch(struct writer *base, const struct batch *batch, struct error *err)
{
    struct set_writer *writer = (struct set_writer *)base;
    const struct set_stream *stream = &writer->stream;
    const struct batch first = {.changes = batch->changes,
                                .count = batch_count_up_to(stream->stop_at, batch),
                                .continuation = batch->continuation};
    return first.count == batch->count
               ? write_changes(writer, batch, err)
               : write_changes(writer, &first, err) &&
                     writer_commit_at(base, &stream->context->checkpoint, stream->stop_at, err) && stop(writer, err);
}

/* In a continuous set, polling takes at most a twentieth of the time. */
static bool read_polled_members(struct set_writer *writer, struct error *err)
{
    static const struct throttle_policy policy = {.factor = 20};
    struct heartbeat *heartbeat = &writer->stream.reporter->heartbeat;
    int64_t start = clock_steady();
    heartbeat->polled_at = writer->poll_count > 0 ? clock_utc() : 0;
    bool ok = writer->stream.turn != NULL ? fanout_turn_read(writer->stream.turn, writer->polls, err)
                                          : poller_read_all(writer->polls, writer->poll_count, err);
    heartbeat->awaits_load = false;
    for (size_t i = 0; i < writer->poll_count; i++) {
        heartbeat->awaits_load |= writer->polls[i].awaits_load;
    }
    throttle_record(&writer->polling, &policy, start, clock_steady() - start);
    return ok;
}

/* A continuous set has read its polled members already, between transactions. */
static bool finish_cycle(struct set_writer *writer, struct sequence end, struct error *err)
{
    bool ok = !writer->is_bounded || read_polled_members(writer, err);
    for (struct poll *poll = writer->polls; ok && poll < writer->polls + writer->poll_count; poll++) {
        ok = (!poll->source_has_changed || poller_read(poll, end, err)) && poller_write(poll, err);
    }
    return ok && statements_run(writer->stream.context, STATEMENT_AFTER, err);
}

static bool commit(struct writer *base, const struct position *position, struct error *err)
{
    struct set_writer *writer = (struct set_writer *)base;
    struct sink *sink = writer->stream.sink;
    struct reporter *reporter = writer->stream.reporter;
    struct cycle *cycle = writer->stream.context->cycle;
    struct tally tally = {0};
    if (!begin(writer, writer->is_bounded, err) ||
        (writer->in_cycle && !finish_cycle(writer, position->sequence, err)) ||
        !sink->operations->commit(sink, position, writer->in_cycle, &tally, err)) {
        return false;
    }
    for (size_t i = 0; i < writer->poll_count; i++) {
        tally.refreshed |= writer->polls[i].has_refreshed;
        writer->polls[i].has_refreshed = false;
    }
    bool was_cycle = writer->in_cycle;
    report_commit(reporter, &tally, writer->commit_time, was_cycle);
    writer->commit_time = 0;
    writer->is_open = writer->in_cycle = false;
    writer->has_cycled |= was_cycle;
    if (was_cycle) {
        cycle->ran_at_source = cycle->ran_before = false;
    }
    struct sequence stop_at = writer->stream.stop_at;
    return report_watermark(reporter, false, err) &&
           (!was_cycle || writer->is_bounded || report_continuous_cycle(reporter, err)) &&
           (sequence_is_zero(stop_at) || sequence_before(position->sequence, stop_at) || stop(writer, err));
}

static bool commit_cycle_without_changes(struct set_writer *writer, struct error *err)
{
    const struct position position = writer->stream.context->checkpoint.position;
    return begin(writer, true, err) && commit(&writer->writer, &position, err);
}

static bool run_polls(struct set_writer *writer, bool must_cycle, struct error *err)
{
    bool ok = !throttle_is_due(&writer->polling) || read_polled_members(writer, err);
    for (size_t i = 0; i < writer->poll_count; i++) {
        must_cycle |= writer->polls[i].is_pending;
    }
    return ok && (!must_cycle || commit_cycle_without_changes(writer, err));
}

/* For a continuous set. */
static enum outcome watch_tables(struct set_writer *writer, struct error *err)
{
    struct context *context = writer->stream.context;
    enum outcome outcome = schema_watch_poll(context, err);
    if (outcome != OUTCOME_CONTINUE) {
        return outcome;
    }
    /* A rebind would interrupt a background load, which ends with a rebind anyway. */
    bool is_loading = writer->stream.background != NULL && writer->stream.background->task != NULL;
    bool needs_rebind = lock_waits_poll(context) || loose_tables_are_due(context) ||
                        (!is_loading && new_tables_retry_is_due(context->options->new_tables, context->set));
    bool ok = needs_rebind || (run_polls(writer, false, err) && object_watch_poll(context, &needs_rebind, err));
    return outcome_if(ok, needs_rebind ? OUTCOME_REBIND : OUTCOME_CONTINUE);
}

static bool maintain(struct writer *base, struct error *err)
{
    struct set_writer *writer = (struct set_writer *)base;
    const struct set_stream *stream = &writer->stream;
    struct context *context = stream->context;
    db_close_pool();
    enum outcome outcome = stream->sink->operations->watch(stream->sink, false, err);
    if (outcome == OUTCOME_CONTINUE) {
        bool is_late = !sequence_is_zero(stream->stop_at) && clock_steady() > writer->started_at + LONGEST_APPROACH;
        outcome = is_late || stale_ranges_any_due(context) ||
                          (stream->background != NULL && job_has_ended(stream->background))
                      ? OUTCOME_REBIND
                  : context_check_definition(context, err) ? suspension_watch(context, err)
                                                           : OUTCOME_FAILED;
    }
    outcome = outcome == OUTCOME_CONTINUE && !writer->is_bounded ? watch_tables(writer, err) : outcome;
    writer->needs_rebind = outcome == OUTCOME_REBIND;
    return writer->needs_rebind || (outcome != OUTCOME_FAILED && report_ccd_tables(stream->reporter, err) &&
                                    heartbeat_poll(&stream->reporter->heartbeat, err) &&
                                    report_progress(stream->reporter, STATUS_RUNNING, err));
}

static const struct sequence *starts_during_pause(struct context *context)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    struct sequence *starts = ARENA_NEW(&context->arena, struct sequence, checkpoint->count);
    for (size_t i = 0; i < checkpoint->count; i++) {
        starts[i] = table_stream_start(checkpoint_table(checkpoint, i));
    }
    return starts;
}

/* A source table's reader starts at the earliest sync position of the members that it feeds. */
static void set_reader_starts(struct table_map *table_map, const struct sequence *sync_positions)
{
    for (size_t i = 0; i < table_map->source_table_count; i++) {
        struct sequence *since = &table_map->source_tables[i].since;
        *since = LAST_SEQUENCE;
        for (size_t member = table_map->readers.first[i]; member < table_map->count;
             member = table_map->readers.next[member]) {
            *since = sequence_before(sync_positions[member], *since) ? sync_positions[member] : *since;
        }
    }
}

/* The first cycle does not wait for changes if a load was part of that cycle. */
static bool run_continuously(struct set_writer *writer, struct pump *pump, struct error *err)
{
    struct context *context = writer->stream.context;
    struct reporter *reporter = writer->stream.reporter;
    bool has_begun = context->cycle->ran_before || context->cycle->has_loaded;
    report_streaming(reporter);
    context->cycle->has_loaded = false;
    bool ok = (writer->poll_count == 0 || statements_run_at_source(context, err)) && run_polls(writer, has_begun, err);
    if (ok && writer->stream.turn != NULL) {
        heartbeat_note(&reporter->heartbeat, context->checkpoint.position.sequence, 0);
        return report_ccd_tables(reporter, err);
    }
    while (ok && pump->reader == NULL && !writer->needs_rebind) {
        ok = task_sleep(SECOND, err) && maintain(&writer->writer, err);
    }
    pump->writer = pausing_writer_wrap(context, pump->writer, &writer->needs_rebind);
    return ok && (pump->reader == NULL || pump_run(pump, err));
}

static bool run_one_cycle(struct set_writer *writer, struct pump *pump, struct error *err)
{
    const struct context *context = writer->stream.context;
    struct sink *sink = writer->stream.sink;
    bool is_one_transaction =
        writer->poll_count > 0 || context->definition.statements.count > 0 || context->set->timing.blocking > 0;
    if (is_one_transaction) {
        pump->consistent_from = sequence_later(pump->consistent_from, pump->until);
    }
    return (pump->reader == NULL || pump_run(pump, err)) &&
           (writer->needs_rebind ||
            ((writer->has_cycled || !is_one_transaction || commit_cycle_without_changes(writer, err)) &&
             sink->operations->watch(sink, true, err) != OUTCOME_FAILED));
}

static bool open_reader(const struct set_stream *stream, struct pump *pump, struct error *err)
{
    struct context *context = stream->context;
    struct read_goal goal = {0};
    if (context->table_map.source_table_count == 0) {
        return true;
    }
    if (!context->route->open_reader(context, &goal, &pump->reader, err)) {
        return false;
    }
    pump->until = goal.until;
    heartbeat_expect(&stream->reporter->heartbeat, &goal);
    return pump->reader == NULL || stream->sink->operations->attach(stream->sink, pump, err);
}

enum outcome set_stream_run(const struct set_stream *stream, struct error *err)
{
    struct context *context = stream->context;
    struct table_map *table_map = &context->table_map;
    struct checkpoint *checkpoint = &context->checkpoint;
    struct set_writer writer = {
        {write_batch, commit, maintain, .awaited = false}, .stream = *stream, .started_at = clock_steady()};
    for (size_t i = 0; i < table_map->count; i++) {
        if (member_is_polled(&context->members[i])) {
            *ARENA_PUSH(&context->arena, writer.polls, writer.poll_count) =
                (struct poll){context, stream->sink, i, .rows = EMPTY_SPOOL};
        }
    }
    bool loads_are_paused = checkpoint_loads_are_paused(checkpoint);
    const struct sequence *starts = loads_are_paused ? starts_during_pause(context) : checkpoint->sync_positions;
    set_reader_starts(table_map, starts);
    if (table_map->source_table_count == 0) {
        stream->reporter->heartbeat.marked_at = clock_utc();
    }
    struct pump pump = {.writer = in_doubt_guard_wrap(context, &writer.writer),
                        .source_tables = table_map->source_tables,
                        .source_table_count = table_map->source_table_count,
                        .memory = context->options->memory,
                        .position = checkpoint->position,
                        .consistent_from = checkpoint_latest_sync(checkpoint),
                        .mark = &stream->reporter->heartbeat.mark,
                        .is_stopped = &writer.needs_rebind};
    bool ok = (!context->is_bounded || statements_run_at_source(context, err)) &&
              stream->sink->operations->start(stream->sink, starts, err) && open_reader(stream, &pump, err);
    writer.is_bounded = context->is_bounded || context->cycle->is_sliced;
    ok = ok && (loads_are_paused    ? pump_run(&pump, err)
                : writer.is_bounded ? run_one_cycle(&writer, &pump, err)
                                    : run_continuously(&writer, &pump, err));
    stream->sink->operations->abort(stream->sink);
    if (pump.reader != NULL) {
        pump.reader->close(pump.reader);
    }
    bool has_altered = false;
    writer.needs_rebind |= loads_are_paused || stale_ranges_any_due(context);
    ok = ok && (writer.needs_rebind || object_watch_poll(context, &has_altered, err));
    for (size_t i = 0; i < writer.poll_count; i++) {
        poll_free(&writer.polls[i]);
    }
    return writer.has_stopped ? OUTCOME_CONTINUE
                              : outcome_if(ok, writer.needs_rebind ? OUTCOME_REBIND : OUTCOME_CONTINUE);
}
