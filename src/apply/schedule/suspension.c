#include "apply/schedule/suspension.h"

#include "base/log.h"
#include "capture/source_log.h"

#define RESUMPTION_POLL (SECOND / 2)

/* A suspension pauses only the reading of a log, so polled members are not affected. */
static bool read_suspension(const struct context *context, bool *is_suspended, struct error *err)
{
    struct capture_settings settings = {0};
    bool ok = !context_reads_log(context) || context_is_background(context) ||
              capture_settings_read(context->db.capture, &settings, err);
    *is_suspended = settings.suspended != 0;
    return ok;
}

bool suspension_require_none(struct context *context, struct error *err)
{
    bool is_suspended = false;
    return read_suspension(context, &is_suspended, err) &&
           (!is_suspended || capture_fail_suspended(context->db.capture, err));
}

enum outcome suspension_watch(struct context *context, struct error *err)
{
    bool is_suspended = false;
    bool ok = !context->route->has_own_log || read_suspension(context, &is_suspended, err);
    return outcome_if(ok, is_suspended ? OUTCOME_REBIND : OUTCOME_CONTINUE);
}

/* The set releases its lock while it waits, since commands expect an answer from the lock's holder. */
enum outcome suspension_await_end(struct context *context, struct heartbeat *heartbeat, struct error *err)
{
    bool is_suspended = false;
    if (!context->route->has_own_log || context->options->once) {
        return outcome_of(!context->route->has_own_log || suspension_require_none(context, err));
    }
    bool ok = read_suspension(context, &is_suspended, err);
    if (!ok || !is_suspended) {
        return outcome_of(ok);
    }
    log_notice("set %s is suspended; the source keeps its log until `spillway resume %s`", context->set->name,
               source_arguments(context->db.source).text);
    heartbeat_end(heartbeat, APPLY_SUSPENDED);
    context_close_checkpoint(context);
    while (ok && is_suspended) {
        ok = task_sleep(RESUMPTION_POLL, err) && context_check_definition(context, err) &&
             read_suspension(context, &is_suspended, err);
    }
    context->made_progress = ok;
    return outcome_if(ok, OUTCOME_REBIND);
}
