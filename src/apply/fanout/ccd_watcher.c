#include "apply/fanout/ccd_watcher.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/task.h"
#include "base/text.h"
#include "checkpoint/freshness.h"

#define MIN_PAUSE (200 * MILLISECOND)
#define WATCH_TIMEOUT (5 * SECOND)
#define UPSTREAM_INTERVAL SECOND

enum {
    PAUSE_PER_CHECK = 20, /* times the duration of the checks */
    UNREADABLE = 0        /* as a digest */
};

struct ccd_watch {
    struct ccd_address address;
    _Atomic uint64_t digest;
    _Atomic int64_t checked_at; /* when the last check began; stored after the digest */
    _Atomic int64_t asked_at;
    _Atomic int64_t heartbeat; /* by the last check of the upstream lag; or 0 */
    _Atomic int64_t upstream_lag;
    int64_t next_upstream_check;
    struct ccd_watch *next;
};

struct ccd_watcher {
    const char *url;
    const char *schema;
    int wakeup;
    struct ccd_watch *_Atomic watches;
    struct db *data;
    struct db *capture;
    struct task *task;
    struct ccd_watcher *next;
};

struct ccd_watchers {
    pthread_mutex_t lock;
    struct arena arena;
    int wakeup;
    struct ccd_watcher *first;
};

static void disconnect(struct ccd_watcher *watcher)
{
    db_close(watcher->data);
    db_close(watcher->capture);
    watcher->data = watcher->capture = NULL;
}

/* Errors are not logged, since the sets meet the same errors and report them. */
static void check_table(struct ccd_watcher *watcher, struct ccd_watch *watch)
{
    const struct ccd_address *address = &watch->address;
    int64_t start = clock_steady();
    int64_t time = clock_utc();
    bool reads_upstream = start >= watch->next_upstream_check;
    struct upstream_sets upstream_sets;
    SCOPED(arena_free) struct arena arena = {0};
    struct result registered;
    struct ccd_bounds bounds = {0};
    struct error err = {0};
    bool ok = (watcher->capture != NULL ||
               (db_open(watcher->url, watcher->schema, DB_DATA, DB_EXISTING, &watcher->data, &err) &&
                db_open_again(watcher->data, DB_CAPTURE, &watcher->capture, &err))) &&
              (!reads_upstream || freshness_read_upstream(watcher->data, &arena, &upstream_sets, &err)) &&
              ccd_bounds_read_registration(watcher->capture, address->source_schema, address->source_name, &arena,
                                           &registered, &err) &&
              registered.row_count > 0 &&
              db_end(watcher->data,
                     db_begin(watcher->data, DB_READ, &err) &&
                         ccd_bounds_read(watcher->data, address, &registered, &arena, &bounds, &err),
                     &err);
    uint64_t digest = ok ? ccd_bounds_digest(&bounds) : UNREADABLE;
    bool has_changed = atomic_exchange(&watch->digest, digest) != digest;
    watch->checked_at = start;
    if (!ok || !bounds.is_ready) {
        watch->heartbeat = 0;
    } else if (reads_upstream) {
        watch->upstream_lag = freshness_lag_of_table(&upstream_sets, address->schema, address->name);
        watch->heartbeat = time - watch->upstream_lag;
        watch->next_upstream_check = start + UPSTREAM_INTERVAL;
    }
    if (!ok) {
        disconnect(watcher);
    }
    if (has_changed) {
        wakeup_signal(watcher->wakeup);
    }
}

static bool run_watcher(void *argument, struct error *err)
{
    struct ccd_watcher *watcher = argument;
    for (int64_t pause = MIN_PAUSE; task_sleep(pause < MIN_PAUSE ? MIN_PAUSE : pause, err);) {
        int64_t start = clock_steady();
        bool is_needed = false;
        for (struct ccd_watch *watch = watcher->watches; watch != NULL; watch = watch->next) {
            if (start < watch->asked_at + WATCH_TIMEOUT) {
                check_table(watcher, watch);
                is_needed = true;
            }
        }
        if (!is_needed) {
            disconnect(watcher);
        }
        pause = PAUSE_PER_CHECK * (clock_steady() - start);
        pause = pause < WATCH_TIMEOUT ? pause : WATCH_TIMEOUT;
    }
    disconnect(watcher);
    return false;
}

struct ccd_watchers *ccd_watchers_start(int wakeup)
{
    struct ccd_watchers *watchers = memory_zeroed(sizeof *watchers);
    pthread_mutex_init(&watchers->lock, NULL);
    watchers->wakeup = wakeup;
    return watchers;
}

static struct ccd_watcher *watcher_for(struct ccd_watchers *watchers, const struct db *source)
{
    struct ccd_watcher *watcher = watchers->first;
    while (watcher != NULL &&
           !(text_equal(watcher->url, source->url) && text_equal(watcher->schema, source->control_schema))) {
        watcher = watcher->next;
    }
    if (watcher == NULL) {
        watcher = ARENA_NEW(&watchers->arena, struct ccd_watcher, 1);
        watcher->url = arena_text(&watchers->arena, source->url);
        watcher->schema = arena_text(&watchers->arena, source->control_schema);
        watcher->wakeup = watchers->wakeup;
        watcher->next = watchers->first;
        watchers->first = watcher;
        watcher->task = task_start(run_watcher, watcher, -1);
    }
    return watcher;
}

static bool is_same_address(const struct ccd_address *a, const struct ccd_address *b)
{
    return text_equal(a->name, b->name) && text_equal(a->schema, b->schema) &&
           text_equal(a->source_name, b->source_name) && text_equal(a->source_schema, b->source_schema) &&
           a->is_condensed == b->is_condensed && a->has_checkpoint == b->has_checkpoint;
}

struct ccd_watch *ccd_watchers_watch(struct ccd_watchers *watchers, const struct db *source,
                                     const struct ccd_address *address)
{
    struct arena *arena = &watchers->arena;
    pthread_mutex_lock(&watchers->lock);
    struct ccd_watcher *watcher = watcher_for(watchers, source);
    struct ccd_watch *watch = watcher->watches;
    while (watch != NULL && !is_same_address(&watch->address, address)) {
        watch = watch->next;
    }
    if (watch == NULL) {
        watch = ARENA_NEW(arena, struct ccd_watch, 1);
        watch->address = *address;
        watch->address.source_schema = arena_text(arena, address->source_schema);
        watch->address.source_name = arena_text(arena, address->source_name);
        watch->address.schema = arena_text(arena, address->schema);
        watch->address.name = arena_text(arena, address->name);
        watch->next = watcher->watches;
        watcher->watches = watch;
    }
    pthread_mutex_unlock(&watchers->lock);
    return watch;
}

bool ccd_watcher_has_changed(const struct ccd_observation *seen)
{
    struct ccd_watch *watch = seen->watch;
    watch->asked_at = clock_steady();
    return watch->checked_at > seen->time && watch->digest != seen->digest;
}

bool ccd_watcher_find_heartbeat(const struct ccd_observation *seen, struct idle_heartbeat *heartbeat)
{
    const struct ccd_watch *watch = seen->watch;
    heartbeat->time = watch->heartbeat;
    heartbeat->delay = watch->upstream_lag;
    return heartbeat->time != 0 && watch->digest == seen->digest;
}

void ccd_watchers_end(struct ccd_watchers *watchers)
{
    for (struct ccd_watcher *watcher = watchers->first; watcher != NULL; watcher = watcher->next) {
        task_abandon(watcher->task);
    }
    pthread_mutex_destroy(&watchers->lock);
    arena_free(&watchers->arena);
    free(watchers);
}
