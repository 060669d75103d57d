#include "base/retry.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define FIRST_PAUSE (100 * MILLISECOND)
#define LONGEST_PAUSE (5 * SECOND)
#define STEADY_RUN (15 * SECOND) /* an attempt that lasted this long wipes the slate */

enum {
    FREE_RESTARTS = 8,
    MOST_FAILURES = 14
};

bool retry_run(task_function *attempt, void *argument, const char *name, bool patient, struct error *err)
{
    int restarts = 0;
    int failures = 0;
    int64_t pause = FIRST_PAUSE;
    for (;;) {
        int64_t start = clock_steady();
        if (attempt(argument, err)) {
            return true;
        }
        if (err->kind != ERROR_RETRY && err->kind != ERROR_RESTART) {
            return false;
        }
        if (patient && clock_steady() - start > STEADY_RUN) {
            restarts = 0;
            pause = FIRST_PAUSE;
        }
        if (err->kind == ERROR_RESTART && restarts++ < FREE_RESTARTS) {
            continue;
        }
        if (!patient && ++failures > MOST_FAILURES) {
            err->kind = ERROR_STOP;
            return error_wrap(err, "gave up after %d tries", failures);
        }
        if (err->kind == ERROR_RETRY) {
            log_warning("%s: %s; trying again in %s", name, err->message, text_of_duration(pause).text);
        }
        if (!task_sleep(pause, err)) {
            return false;
        }
        pause = 2 * pause < LONGEST_PAUSE ? 2 * pause : LONGEST_PAUSE;
    }
}
