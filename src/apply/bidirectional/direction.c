#include "apply/bidirectional/direction.h"

#include "apply/core/schema_watch.h"
#include "capture/staging/cd_reader.h"
#include "model/pump.h"

/* Storing a position may itself advance the log, and so the other direction's position. */
#define HEARTBEAT_INTERVAL (5 * SECOND)

static const struct direction *to_replica(const struct direction *direction)
{
    return direction->from == MASTER ? direction : direction->opposite;
}

/* An open transaction at the replica may keep the control server locked. */
static bool maintain(struct writer *base, struct error *err)
{
    struct direction *direction = (struct direction *)base;
    struct context *context = direction->context;
    return to_replica(direction)->is_open ||
           (sql_sink_watch_tables(direction->sink, err) && context_check_definition(context, err) &&
            (context->is_bounded || schema_watch_poll(context, err) != OUTCOME_FAILED) &&
            heartbeat_poll(&direction->reporter->heartbeat, err) &&
            report_progress(direction->reporter, STATUS_RUNNING, err));
}

bool direction_init(struct direction *direction, struct error *err)
{
    struct context *context = direction->context;
    struct target *target = direction->sink->target;
    for (size_t i = 0; i < context->table_map.count; i++) {
        struct source_table *source_table = &context->table_map.source_tables[context->table_map.source_table_of[i]];
        source_table->since = context->checkpoint.sync_positions[i];
        source_table->whole_rows = source_table->needs_before = true;
        source_table->needs_time = direction->from == REPLICA;
        context->table_map.mappings[i].overlaps = false;
    }
    pipeline_init(&direction->sink->pipeline, &direction->sink->conflicts, target, context->checkpoint.sync_positions);
    direction->applier = &direction->sink->pipeline.applier;
    direction->applier->conflicts_after = NULL;
    direction->writer.maintain = maintain;
    direction->outer_writer = &direction->writer;

    direction->reached = context->checkpoint.position;
    direction->stored_at = clock_steady();
    direction->foreign_keys =
        (struct foreign_keys){context->db.target, other_end(direction->from), .queries = EMPTY_SPOOL};
    context->db.target->origin_set_id = context->set->id;
    return (direction->from == MASTER && !target->enforces_references) ||
           foreign_keys_read(&direction->foreign_keys, direction->pairs, target, &context->arena, err);
}

bool direction_set_origin(struct direction *direction, struct error *err)
{
    direction->is_open = true;
    return checkpoint_set_origin(direction->context->db.target, err);
}

bool direction_filter(struct direction *direction, const struct batch *batch, struct batch *filtered, struct error *err)
{
    const struct context *context = direction->context;
    *filtered = (struct batch){.changes = memory_resize(NULL, (batch->count + 1) * sizeof *batch->changes),
                               .continuation = batch->continuation,
                               .unfinished = batch->unfinished};
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (change_follows(change, context->table_map.source_tables[change->source_table].since)) {
            filtered->changes[filtered->count++] = *change;
            direction->commit_time = change->transaction->commit_time;
        }
    }
    return pipeline_check_for_gaps(&direction->sink->pipeline, batch, err);
}

bool direction_commit(struct direction *direction, const struct position *position, struct error *err)
{
    struct context *context = direction->context;
    struct db *db = context->db.target;
    bool is_due = context->is_bounded || !sequence_is_zero(direction->outer_writer->wanted) ||
                  clock_steady() >= direction->stored_at + HEARTBEAT_INTERVAL ||
                  sequence_before(context->checkpoint.position.sequence, checkpoint_latest_sync(&context->checkpoint));
    if (!direction->is_open &&
        !(is_due && sequence_before(context->checkpoint.position.sequence, position->sequence))) {
        direction->reached = *position;
        heartbeat_note(&direction->reporter->heartbeat, position->sequence, 0);
        return true;
    }
    bool ok = (direction->is_open || db_begin(db, DB_WRITE, err)) &&
              checkpoint_commit(&context->checkpoint, position, NULL, err);
    if (ok) {
        report_commit(direction->reporter, &direction->applier->tally, direction->commit_time, direction->is_open);
        /* After changes from the replica, the master has rows that exist nowhere else but at the replica. */
        to_replica(direction)->reporter->history->watermark_is_current &=
            tally_changes(&direction->applier->tally) == 0;
        direction->applier->tally = (struct tally){0};
        direction->has_applied |= direction->is_open;
        direction->reached = context->checkpoint.position;
        direction->stored_at = clock_steady();
        direction->commit_time = 0;
        direction->is_open = false;
    }
    return ok;
}

static void close_reader(struct direction *direction)
{
    if (direction->reader != NULL) {
        direction->reader->close(direction->reader);
        direction->reader = NULL;
    }
}

void direction_forget_writes(struct direction *direction, struct tally tally)
{
    direction->applier->target->forget_partial(direction->applier->target);
    direction->applier->tally = tally;
}

void direction_roll_back(struct direction *direction)
{
    direction->applier->db->driver->sql->rollback(direction->applier->db);
    direction_forget_writes(direction, (struct tally){0});
    spool_truncate(&direction->foreign_keys.queries, 0);
    direction->commit_time = 0;
    direction->is_open = false;
}

static bool open_reader(struct direction *direction, struct error *err)
{
    const struct context *context = direction->context;
    const struct cd_request request = {context->table_map.source_tables, context->table_map.source_table_count,
                                       direction->reached,
                                       .origin = origin_of_set(context->set->id, strlen(context->set->id))};
    struct db *own = NULL;
    return db_open_again(context->db.source, DB_CAPTURE, &own, err) &&
           cd_reader_open(own, &request, &direction->reader, err);
}

/* Until Capture has passed every table's sync position, the reader only checks for a gap. */
bool direction_drain(struct direction *direction, struct sequence bound, bool is_atomic, struct error *err)
{
    struct context *context = direction->context;
    struct sequence sync_position = checkpoint_latest_sync(&context->checkpoint);
    bound = sequence_before(bound, sync_position) ? direction->reached.sequence
                                                  : sequence_later(bound, direction->reached.sequence);
    struct pump pump = {.writer = direction->outer_writer,
                        .source_tables = context->table_map.source_tables,
                        .source_table_count = context->table_map.source_table_count,
                        .memory = context->options->memory,
                        .position = direction->reached,
                        .consistent_from = is_atomic ? bound : sync_position,
                        .until = bound};
    bool ok = direction->reader != NULL || open_reader(direction, err);
    if (ok) {
        cd_reader_continue(direction->reader, &direction->reached, bound);
        pump.reader = direction->reader;
        ok = pump_run(&pump, err);
    }
    direction->looks_up_new_keys = false;
    if (!ok) {
        direction_roll_back(direction);
        close_reader(direction);
    }
    return ok;
}

void direction_free(struct direction *direction)
{
    if (direction->applier != NULL) {
        direction_roll_back(direction);
        close_reader(direction);
        spool_free(&direction->foreign_keys.queries);
        direction->context->db.target->origin_set_id = NULL;
    }
}
