#include "apply/stream/pausing_writer.h"

#include "checkpoint/pause_point.h"

#define POLL_INTERVAL (20 * MILLISECOND)
/* A snapshot can wait long for the source's writers, and replication matters more. */
#define LONGEST_STOP MINUTE

struct pausing_writer {
    struct writer writer;
    struct writer *inner;
    struct checkpoint *checkpoint;
    const char *lock;
    const bool *is_ending;
};

/* Between transactions. Returns when the set may go on, up to the wanted point if there is one. */
static bool serve(struct pausing_writer *writer, struct error *err)
{
    struct db *db = writer->checkpoint->db;
    const char *set_id = writer->checkpoint->set->id;
    writer->writer.wanted = (struct sequence){0};
    for (int64_t stopped_at = clock_steady();;) {
        struct pause_point pause;
        bool is_wanted = false;
        if (!pause_point_read(db, set_id, &pause, err) ||
            (pause.state != PAUSE_NONE && !db->driver->locks->is_locked(db, writer->lock, &is_wanted, err))) {
            return false;
        }
        if (pause.state == PAUSE_NONE || pause.state == PAUSE_REPAIRED) {
            return pause.state == PAUSE_NONE || error_set(err, ERROR_RESTART, "its tables were repaired");
        }
        if (is_wanted && pause.state == PAUSE_ADVANCING) {
            writer->writer.wanted = pause.point;
            return true;
        }
        stopped_at = pause.state == PAUSE_REQUESTED ? clock_steady() : stopped_at;
        bool is_over = !is_wanted || (pause.state == PAUSE_STOPPED && clock_steady() > stopped_at + LONGEST_STOP);
        if (!(is_over || pause.state == PAUSE_REQUESTED
                  ? pause_point_move(db, set_id, pause.state, is_over ? PAUSE_NONE : PAUSE_STOPPED, err)
                  : task_sleep(POLL_INTERVAL, err))) {
            return false;
        }
    }
}

static bool arrive(struct pausing_writer *writer, struct error *err)
{
    const struct checkpoint *checkpoint = writer->checkpoint;
    return pause_point_arrive(checkpoint->db, checkpoint->set->id, writer->writer.wanted, err) && serve(writer, err);
}

/* Only a reader can make a position, so the sync positions say how much of the batch was applied. */
bool writer_commit_at(struct writer *writer, struct checkpoint *checkpoint, struct sequence point, struct error *err)
{
    const struct position position = checkpoint->position;
    return checkpoint_advance_tables(checkpoint, point, err) && writer->commit(writer, &position, err);
}

/* The sequence of a gap may lie ahead of its place. */
size_t batch_count_up_to(struct sequence point, const struct batch *batch)
{
    size_t count = sequence_is_zero(point) ? batch->count : 0;
    while (count < batch->count &&
           (!change_follows(&batch->changes[count], point) || batch->changes[count].operation == CHANGE_GAP)) {
        count++;
    }
    return count;
}

static bool write_batch(struct writer *base, const struct batch *batch, struct error *err)
{
    struct pausing_writer *writer = (struct pausing_writer *)base;
    struct batch rest = *batch;
    for (size_t count; (count = batch_count_up_to(base->wanted, &rest)) < rest.count;) {
        const struct batch first = {.changes = rest.changes, .count = count, .continuation = rest.continuation};
        if (!writer->inner->write(writer->inner, &first, err) ||
            !writer_commit_at(writer->inner, writer->checkpoint, base->wanted, err) || !arrive(writer, err)) {
            return false;
        }
        rest.changes += count;
        rest.count -= count;
        rest.continuation = false;
    }
    bool ok = writer->inner->write(writer->inner, &rest, err);
    base->awaited = writer->inner->awaited;
    return ok;
}

static bool pause_if_there(struct pausing_writer *writer, struct error *err)
{
    struct sequence point = writer->writer.wanted;
    return sequence_is_zero(point) || sequence_before(writer->checkpoint->position.sequence, point) ||
           arrive(writer, err);
}

static bool commit(struct writer *base, const struct position *position, struct error *err)
{
    struct pausing_writer *writer = (struct pausing_writer *)base;
    return writer->inner->commit(writer->inner, position, err) && pause_if_there(writer, err);
}

/* A stream that is about to end leaves a pause request to the next attempt, which would cancel a begun pause. */
static bool maintain(struct writer *base, struct error *err)
{
    struct pausing_writer *writer = (struct pausing_writer *)base;
    return writer->inner->maintain(writer->inner, err) &&
           ((writer->is_ending != NULL && *writer->is_ending) || (serve(writer, err) && pause_if_there(writer, err)));
}

struct writer *pausing_writer_wrap(struct context *context, struct writer *inner, const bool *is_ending)
{
    struct pausing_writer *writer = ARENA_NEW(&context->arena, struct pausing_writer, 1);
    *writer = (struct pausing_writer){{write_batch, commit, maintain, .awaited = inner->awaited},
                                      inner,
                                      &context->checkpoint,
                                      pause_point_lock_name(context->set->id, &context->arena),
                                      is_ending};
    return &writer->writer;
}
