#include "capture/companion.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/task.h"

struct companion {
    struct capture_options options;
    struct task *task;
    int bell;
    atomic_bool summoned;
    atomic_bool dismissed;
};

static bool accompany(void *argument, struct error *err)
{
    struct companion *companion = argument;
    struct capture_options *options = &companion->options;
    for (int refusals = 0; !companion->dismissed;) {
        bool wanted = atomic_exchange(&companion->summoned, false) || !options->once || options->found_another;
        options->found_another = false;
        if (wanted && !capture_run(options, err) && !options->found_another) {
            return false;
        }
        /* The first refusals may be for a predecessor that was killed just now. */
        if (options->found_another && ++refusals == 4) {
            log_notice("using the Capture that is already running");
        }
        if (!task_await_bell(companion->bell, options->found_another ? 250 * MILLISECOND : FOREVER, err)) {
            return false;
        }
    }
    return true;
}

struct companion *companion_start(const struct capture_options *options, int done_bell)
{
    struct companion *companion = memory_zeroed(sizeof *companion);
    companion->options = *options;
    companion->options.quiet = true;
    companion->options.leave_unpruned = true;
    companion->bell = bell_open();
    companion->summoned = !sequence_is_zero(options->present);
    companion->task = task_start(accompany, companion, done_bell);
    return companion;
}

struct sequence companion_first_goal(const struct companion *companion)
{
    return companion->options.present;
}

void companion_summon(struct companion *companion)
{
    companion->summoned = true;
    bell_ring(companion->bell);
}

bool companion_has_failed(const struct companion *companion)
{
    return task_is_done(companion->task);
}

bool companion_finish(struct companion *companion, bool ok, struct error *err)
{
    if ((ok && companion->options.once) || companion_has_failed(companion)) {
        companion->dismissed = true;
        bell_ring(companion->bell);
        ok = (task_join(companion->task, err) || error_wrap(err, "Capture")) && ok;
    } else {
        task_abandon(companion->task);
    }
    bell_close(companion->bell);
    free(companion);
    return ok;
}
