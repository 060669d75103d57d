#include "apply/sink/sql/parallel/windows.h"

#include <stdatomic.h>

#include "apply/sink/sql/parallel/extra_applier.h"
#include "apply/sink/sql/parallel/window_plan.h"
#include "base/clock.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "checkpoint/fencing.h"

/* A window waits this long for its turn, and twice as long again as it took to write. */
#define MIN_TURN_WAIT (2 * SECOND)
#define PAUSE_AFTER_FAILURE MINUTE
#define MAX_IDLE_TIME (5 * SECOND)

struct window {
    const struct context *context;
    const struct window_changes *changes;
    struct batch_applier applier;
    struct task *task;
    struct window *next;
    int wakeup;           /* signalled when the window before it has ended */
    atomic_bool has_turn; /* that window has committed */
    bool is_in_doubt;     /* its commit has failed, but may have taken effect */
};

struct windows {
    struct context *context;
    struct window *items;
    struct window_changes *changes;
    size_t count;
    bool is_admitted;
    bool leader_has_written;
    int64_t used_at;
    int64_t paused_until;
};

struct windows *windows_open(struct context *context, struct batch_applier *leader)
{
    const struct apply_options *options = context->options;
    size_t count = options->windows > 0                             ? options->windows
                   : leader->db->driver->dialect.gains_from_windows ? options->usual_windows
                                                                    : 1;
    /* A key that may collide is checked only after its batch is written. */
    for (size_t i = 0; i < context->table_map.count; i++) {
        count = projection_key_may_collide(&context->table_map.projections[i]) ? 1 : count;
    }
    if (count < 2 || options->agents > 1 || context_is_background(context) ||
        extra_applier_find_obstacle(context, leader->target) != NULL) {
        return NULL;
    }
    struct windows *windows = ARENA_NEW(&context->arena, struct windows, 1);
    *windows = (struct windows){context, ARENA_NEW(&context->arena, struct window, count),
                                ARENA_NEW(&context->arena, struct window_changes, count), .count = count};
    for (size_t i = 0; i < count; i++) {
        windows->items[i] =
            (struct window){context, &windows->changes[i], .applier = extra_applier_make(context, leader)};
    }
    return windows;
}

void windows_begin(struct windows *windows)
{
    if (windows != NULL) {
        windows->leader_has_written = false;
    }
}

static bool await_turn(struct window *window, int64_t timeout, struct error *err)
{
    return (window->has_turn || task_await_wakeup(window->wakeup, timeout, err)) &&
           (window->has_turn || error_set(err, ERROR_RETRY, "a window waited too long for an earlier one"));
}

static bool commit_window(struct window *window, struct error *err)
{
    fail_point("windows.before_commit");
    bool ok = checkpoint_commit_ahead(&window->context->checkpoint, window->applier.db, window->changes->point,
                                      window->applier.has_rows, err);
    window->is_in_doubt = !ok && err->kind != ERROR_CONSTRAINT;
    return ok;
}

static bool write_window(void *argument, struct error *err)
{
    struct window *window = argument;
    struct batch_applier *applier = &window->applier;
    int64_t start = clock_steady();
    memset(applier->has_rows, true, applier->table_map->count);
    applier->tally = (struct tally){0};
    bool ok = extra_applier_begin(applier, window->context, err) &&
              batch_apply(applier, &window->changes->independent, err) &&
              await_turn(window, MIN_TURN_WAIT + 2 * (clock_steady() - start), err) &&
              batch_apply(applier, &window->changes->dependent, err) && commit_window(window, err);
    if (!ok) {
        extra_applier_disconnect(applier);
    }
    if (window->next != NULL) {
        window->next->has_turn = ok;
        wakeup_signal(window->next->wakeup);
    }
    return ok;
}

/* Windows must see the token, so it commits in the leader's transaction, which is still empty. */
static bool admit_windows(struct windows *windows, struct error *err)
{
    struct db *db = windows->context->db.target;
    windows->is_admitted =
        windows->is_admitted ||
        (db_end(db, fencing_admit_writers(&windows->context->checkpoint, err), err) && db_begin(db, DB_WRITE, err));
    return windows->is_admitted;
}

/* Waits for all the windows. Sets *committed to how many did, and *failure to the error of the next one. */
static bool run_windows(struct windows *windows, size_t count, size_t *committed, struct error *failure,
                        struct error *err)
{
    struct window *items = windows->items;
    int wakeup = wakeup_open();
    for (size_t i = count; i-- > 0;) {
        items[i].next = i + 1 < count ? &items[i + 1] : NULL;
        items[i].wakeup = wakeup_open();
        items[i].has_turn = i == 0;
        items[i].task = task_start(write_window, &items[i], wakeup);
    }
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        while (ok && !task_is_done(items[i].task)) {
            ok = task_await_wakeup(wakeup, FOREVER, err);
        }
        if (ok && *committed == i) {
            *committed += task_join(items[i].task, failure);
        } else {
            task_abandon(items[i].task);
        }
        wakeup_close(items[i].wakeup);
    }
    wakeup_close(wakeup);
    return ok;
}

/* Brings the leader and the checkpoint up to date with a window that has committed. */
static void note_window(const struct window *window, struct batch_applier *leader, struct checkpoint *checkpoint,
                        struct batch *rest)
{
    size_t count = window->changes->independent.count + window->changes->dependent.count;
    for (size_t i = 0; i < count; i++) {
        batch_apply_count(leader, &rest->changes[i]);
    }
    rest->changes += count;
    rest->count -= count;
    leader->tally.reworked += window->applier.tally.reworked;
    leader->tally.replaced += window->applier.tally.replaced;
    for (size_t i = 0; i < checkpoint->count; i++) {
        checkpoint_note(checkpoint, i, &(struct table_event){EVENT_ADVANCED, .position = window->changes->point});
        if (!window->applier.has_rows[i]) {
            checkpoint_forget_rows(checkpoint, i);
        }
    }
}

/* Leaves in *rest the changes that no window has committed. */
static bool try_windows(struct windows *windows, struct batch_applier *leader, struct batch *rest, struct error *err)
{
    struct context *context = windows->context;
    SCOPED(arena_free) struct arena arena = {0};
    struct error failure;
    size_t committed = 0;
    size_t count = window_plan(leader, rest, windows->changes, windows->count, &arena);
    if (count == 0 || sequence_before(windows->changes[0].point, checkpoint_latest_sync(&context->checkpoint))) {
        return true;
    }
    if (!admit_windows(windows, err) || !run_windows(windows, count, &committed, &failure, err)) {
        return false;
    }
    fail_point("windows.before_position");
    windows->used_at = clock_steady();
    for (size_t i = 0; i < committed; i++) {
        note_window(&windows->items[i], leader, &context->checkpoint, rest);
    }
    if (committed < count && windows->items[committed].is_in_doubt) {
        *err = failure;
        return false;
    }
    if (committed < count) {
        log_notice("set %s: writing on one connection for a while, since %s", context->set->name, failure.message);
        windows->paused_until = clock_steady() + PAUSE_AFTER_FAILURE;
        windows_close(windows);
    }
    return true;
}

bool windows_apply(struct windows *windows, struct batch_applier *leader, const struct batch *batch, struct error *err)
{
    struct batch rest = *batch;
    if (windows != NULL && !windows->leader_has_written) {
        if (clock_steady() >= windows->paused_until && !try_windows(windows, leader, &rest, err)) {
            return false;
        }
        windows->leader_has_written = rest.count > 0;
    }
    return batch_apply(leader, &rest, err);
}

void windows_release_idle(struct windows *windows)
{
    if (windows != NULL && clock_steady() > windows->used_at + MAX_IDLE_TIME) {
        windows_close(windows);
    }
}

void windows_close(struct windows *windows)
{
    for (size_t i = 0; windows != NULL && i < windows->count; i++) {
        extra_applier_disconnect(&windows->items[i].applier);
    }
}
