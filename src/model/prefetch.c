#include "model/prefetch.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/task.h"
#include "model/spill.h"

/* Three batches are in memory, and each may overshoot; the writer needs room of its own too. */
enum {
    BATCHES_IN_BUDGET = 6,
    OVERSIZE = 8 << 20
};
#define MOST_SPILLED (INT64_C(1) << 30)
#define KEEPALIVE_INTERVAL (250 * MILLISECOND)

/* A batch in the queue. If it is spilled, its changes are on disk. */
struct queued_batch {
    struct batch batch;
    bool spilled;
    struct spill_extent extent;
    struct queued_batch *next;
};

struct prefetch {
    struct reader *reader;
    const struct source_table *source_tables;
    size_t source_table_count;
    size_t budget;
    struct task *task;
    int reader_wakeup;
    int consumer_wakeup;
    struct spill spill;
    bool spill_fails;
    struct queued_batch *taken;

    pthread_mutex_t lock; /* guards all that follows */
    struct queued_batch *first;
    struct queued_batch *last;
    struct queued_batch *offered; /* not full: the reader takes it back if more arrives before the consumer does */
    size_t in_memory;             /* how many queued batches are not spilled */
    int64_t spilled_bytes;
    bool consumer_busy;
    bool reader_blocked;
    bool finishing;
    struct position acknowledged;
    bool acknowledgement_is_new;
};

static void free_queued(struct queued_batch *queued)
{
    if (queued != NULL) {
        batch_free(&queued->batch);
        free(queued);
    }
}

static void enqueue(struct prefetch *prefetch, struct queued_batch *queued)
{
    pthread_mutex_lock(&prefetch->lock);
    *(prefetch->first == NULL ? &prefetch->first : &prefetch->last->next) = queued;
    prefetch->last = queued;
    prefetch->in_memory += !queued->spilled;
    prefetch->spilled_bytes += (int64_t)queued->extent.length;
    pthread_mutex_unlock(&prefetch->lock);
    wakeup_signal(prefetch->consumer_wakeup);
}

/* Where the next batch can wait. ROOM_ALL means that no other batch is queued or being written. */
enum room {
    ROOM_NONE,
    ROOM_ON_DISK,
    ROOM_IN_MEMORY,
    ROOM_ALL
};

static enum room find_room(struct prefetch *prefetch)
{
    pthread_mutex_lock(&prefetch->lock);
    enum room room = prefetch->finishing || (prefetch->first == NULL && !prefetch->consumer_busy) ? ROOM_ALL
                     : prefetch->in_memory == 0                                                   ? ROOM_IN_MEMORY
                     : prefetch->spilled_bytes < MOST_SPILLED                                     ? ROOM_ON_DISK
                                                                                                  : ROOM_NONE;
    prefetch->spill.end = prefetch->first == NULL && !prefetch->consumer_busy ? 0 : prefetch->spill.end;
    prefetch->reader_blocked = true;
    pthread_mutex_unlock(&prefetch->lock);
    return room;
}

static bool await_room(struct prefetch *prefetch, enum room least, enum room *room, struct error *err)
{
    struct reader *reader = prefetch->reader;
    while ((*room = find_room(prefetch)) < least) {
        if (!task_await_wakeup(prefetch->reader_wakeup, reader->keep_alive != NULL ? KEEPALIVE_INTERVAL : FOREVER,
                               err) ||
            (reader->keep_alive != NULL && !reader->keep_alive(reader, err))) {
            return false;
        }
    }
    return true;
}

static bool is_oversize(const struct prefetch *prefetch, const struct queued_batch *queued)
{
    return batch_size(&queued->batch) > 2 * prefetch->budget + OVERSIZE;
}

static bool is_inside_transaction(const struct batch *batch)
{
    return batch->unfinished &&
           (batch->count == 0 || sequence_equal(batch->changes[0].transaction->sequence,
                                                batch->changes[batch->count - 1].transaction->sequence));
}

/* A large transaction may tie up the source, so it is read at the source's pace, and spilled to disk if need be. */
static bool hand_over(struct prefetch *prefetch, struct queued_batch *queued, struct error *err)
{
    bool oversize = is_oversize(prefetch, queued);
    bool may_spill =
        (is_inside_transaction(&queued->batch) || prefetch->reader->bursty) && !oversize && !prefetch->spill_fails;
    enum room room = ROOM_NONE;
    bool ok = await_room(prefetch, may_spill ? ROOM_ON_DISK : ROOM_IN_MEMORY, &room, err);
    if (ok && room == ROOM_ON_DISK) {
        queued->spilled = spill_write(&prefetch->spill, prefetch->source_tables, &queued->batch, &queued->extent, err);
        if (!queued->spilled) {
            log_warning("%s; reading at the target's pace instead (%s)", err->message, err->hint);
            prefetch->spill_fails = true;
            ok = await_room(prefetch, ROOM_IN_MEMORY, &room, err);
        }
    }
    if (!ok) {
        free_queued(queued);
        return false;
    }
    enqueue(prefetch, queued);
    /* Huge rows are in memory one at a time. */
    return !oversize || await_room(prefetch, ROOM_ALL, &room, err);
}

static bool read_ahead(void *argument, struct error *err)
{
    struct prefetch *prefetch = argument;
    struct reader *reader = prefetch->reader;
    struct queued_batch *queued = NULL;
    bool continuation = false;
    for (bool ok = true, first = true;; first = false) {
        pthread_mutex_lock(&prefetch->lock);
        /* The consumer must get one batch, even if there is nothing to read. */
        first |= queued == NULL && prefetch->offered != NULL;
        queued = queued != NULL ? queued : prefetch->offered;
        prefetch->offered = NULL;
        struct position acknowledged = prefetch->acknowledged;
        bool finishing = prefetch->finishing;
        bool acknowledges = prefetch->acknowledgement_is_new || (finishing && !sequence_is_zero(acknowledged.sequence));
        bool was_blocked = prefetch->reader_blocked;
        prefetch->acknowledgement_is_new = false;
        prefetch->reader_blocked = false;
        if (was_blocked) {
            wakeup_clear(prefetch->reader_wakeup);
        }
        pthread_mutex_unlock(&prefetch->lock);

        ok = ok && task_check(err) &&
             (!acknowledges || reader->acknowledge == NULL ||
              reader->acknowledge(reader, &acknowledged, finishing, err));
        if (!ok && reader->disconnect != NULL) {
            reader->disconnect(reader);
        }
        if (!ok || finishing) {
            free_queued(queued);
            return ok;
        }
        if (queued == NULL) {
            queued = memory_zeroed(sizeof *queued);
            queued->batch = (struct batch){
                .budget = prefetch->budget, .most_changes = reader->most_changes, .continuation = continuation};
        }
        bool drained = false;
        ok = reader->read(reader, &queued->batch, &drained, err);
        if (ok && (!drained || is_oversize(prefetch, queued))) {
            continuation = queued->batch.unfinished;
            ok = hand_over(prefetch, queued, err);
            queued = NULL;
        } else if (ok) {
            if ((first || !batch_is_empty(&queued->batch)) && !queued->batch.unfinished) {
                pthread_mutex_lock(&prefetch->lock);
                prefetch->offered = queued;
                bool awaited = !prefetch->consumer_busy;
                pthread_mutex_unlock(&prefetch->lock);
                if (awaited) {
                    wakeup_signal(prefetch->consumer_wakeup);
                }
                queued = NULL;
                continuation = false;
            }
            ok = reader->wait(reader, prefetch->reader_wakeup, err);
        }
    }
}

struct prefetch *prefetch_start(struct reader *reader, const struct source_table *source_tables,
                                size_t source_table_count, size_t memory)
{
    struct prefetch *prefetch = memory_zeroed(sizeof *prefetch);
    *prefetch = (struct prefetch){.reader = reader,
                                  .source_tables = source_tables,
                                  .source_table_count = source_table_count,
                                  .budget = memory / BATCHES_IN_BUDGET,
                                  .reader_wakeup = wakeup_open(),
                                  .consumer_wakeup = wakeup_open(),
                                  .spill = {.descriptor = -1}};
    pthread_mutex_init(&prefetch->lock, NULL);
    prefetch->task = task_start(read_ahead, prefetch, prefetch->consumer_wakeup);
    return prefetch;
}

static struct queued_batch *dequeue(struct prefetch *prefetch)
{
    pthread_mutex_lock(&prefetch->lock);
    struct queued_batch *queued = prefetch->first;
    if (queued != NULL) {
        prefetch->first = queued->next;
        prefetch->in_memory -= !queued->spilled;
        prefetch->spilled_bytes -= (int64_t)queued->extent.length;
    } else {
        queued = prefetch->offered;
        prefetch->offered = NULL;
    }
    prefetch->consumer_busy = queued != NULL;
    if (prefetch->reader_blocked) {
        wakeup_signal(prefetch->reader_wakeup);
    }
    pthread_mutex_unlock(&prefetch->lock);
    return queued;
}

bool prefetch_take(struct prefetch *prefetch, int64_t timeout, const struct batch **batch, struct error *err)
{
    free_queued(prefetch->taken);
    *batch = NULL;
    for (int64_t deadline = clock_steady() + timeout; (prefetch->taken = dequeue(prefetch)) == NULL;) {
        if (task_is_done(prefetch->task)) {
            (void)!task_join(prefetch->task, err);
            prefetch->task = NULL;
            return false;
        }
        int64_t remaining = deadline - clock_steady();
        if (remaining <= 0) {
            return true;
        }
        if (!task_await_wakeup(prefetch->consumer_wakeup, remaining, err)) {
            return false;
        }
    }
    struct queued_batch *queued = prefetch->taken;
    *batch = &queued->batch;
    return !queued->spilled || spill_read(&prefetch->spill, queued->extent, prefetch->source_tables,
                                          prefetch->source_table_count, &queued->batch, err);
}

bool prefetch_is_ahead(struct prefetch *prefetch)
{
    pthread_mutex_lock(&prefetch->lock);
    bool ahead = prefetch->first != NULL && !prefetch->first->batch.unfinished;
    pthread_mutex_unlock(&prefetch->lock);
    return ahead;
}

/* The reader is not woken, since it checks for acknowledgements often enough. */
void prefetch_acknowledge(struct prefetch *prefetch, const struct position *position)
{
    pthread_mutex_lock(&prefetch->lock);
    prefetch->acknowledged = *position;
    prefetch->acknowledgement_is_new = true;
    pthread_mutex_unlock(&prefetch->lock);
}

static bool await_reader(struct prefetch *prefetch, struct error *err)
{
    pthread_mutex_lock(&prefetch->lock);
    prefetch->finishing = true;
    wakeup_signal(prefetch->reader_wakeup);
    pthread_mutex_unlock(&prefetch->lock);
    while (!task_is_done(prefetch->task)) {
        if (!task_await_wakeup(prefetch->consumer_wakeup, FOREVER, err)) {
            return false;
        }
    }
    struct task *task = prefetch->task;
    prefetch->task = NULL;
    return task_join(task, err);
}

bool prefetch_finish(struct prefetch *prefetch, bool ok, struct error *err)
{
    ok = ok && await_reader(prefetch, err);
    task_abandon(prefetch->task);
    do {
        free_queued(prefetch->taken);
    } while ((prefetch->taken = dequeue(prefetch)) != NULL);
    spill_close(&prefetch->spill);
    wakeup_close(prefetch->reader_wakeup);
    wakeup_close(prefetch->consumer_wakeup);
    pthread_mutex_destroy(&prefetch->lock);
    free(prefetch);
    return ok;
}
