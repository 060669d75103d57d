#include "capture/embedded_capture.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/task.h"

struct embedded_capture {
    struct capture_options options;
    struct task *task;
    int wakeup;
    atomic_bool is_requested;
    atomic_bool is_stopping;
};

static bool run_embedded(void *argument, struct error *err)
{
    struct embedded_capture *embedded_capture = argument;
    struct capture_options *options = &embedded_capture->options;
    for (int lock_failures = 0; !embedded_capture->is_stopping;) {
        bool wanted =
            atomic_exchange(&embedded_capture->is_requested, false) || !options->once || options->found_another;
        options->found_another = false;
        if (wanted && !capture_run(options, err) && !options->found_another) {
            return false;
        }
        /* At first the lock may still be held by a process that was just killed. */
        if (options->found_another && ++lock_failures == 4) {
            log_notice("using the Capture that is already running");
        }
        if (!task_await_wakeup(embedded_capture->wakeup, options->found_another ? 250 * MILLISECOND : FOREVER, err)) {
            return false;
        }
    }
    return true;
}

struct embedded_capture *embedded_capture_start(const struct capture_options *options, int done_wakeup)
{
    struct embedded_capture *embedded_capture = memory_zeroed(sizeof *embedded_capture);
    embedded_capture->options = *options;
    embedded_capture->options.quiet = true;
    embedded_capture->options.leave_unpruned = true;
    embedded_capture->wakeup = wakeup_open();
    embedded_capture->is_requested = !sequence_is_zero(options->present);
    embedded_capture->task = task_start(run_embedded, embedded_capture, done_wakeup);
    return embedded_capture;
}

struct sequence embedded_capture_initial_sequence(const struct embedded_capture *embedded_capture)
{
    return embedded_capture->options.present;
}

void embedded_capture_request(struct embedded_capture *embedded_capture)
{
    embedded_capture->is_requested = true;
    wakeup_signal(embedded_capture->wakeup);
}

bool embedded_capture_has_failed(const struct embedded_capture *embedded_capture)
{
    return task_is_done(embedded_capture->task);
}

bool embedded_capture_finish(struct embedded_capture *embedded_capture, bool ok, struct error *err)
{
    if ((ok && embedded_capture->options.once) || embedded_capture_has_failed(embedded_capture)) {
        embedded_capture->is_stopping = true;
        wakeup_signal(embedded_capture->wakeup);
        ok = (task_join(embedded_capture->task, err) || error_wrap(err, "Capture")) && ok;
    } else {
        task_abandon(embedded_capture->task);
    }
    wakeup_close(embedded_capture->wakeup);
    free(embedded_capture);
    return ok;
}
