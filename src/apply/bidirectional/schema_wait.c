#include "apply/bidirectional/schema_wait.h"

#include "base/log.h"
#include "define/ddl/two_way_propagate.h"

enum {
    PAUSE_FACTOR = 20 /* each check describes both databases */
};

static bool propagate(const struct context *context, struct two_way_progress *progress, struct error *err)
{
    struct session session;
    struct set_site site;
    bool ok =
        context_open_session(context, &session, &site, err) && two_way_propagate_ddl(&session, &site, progress, err);
    return session_finish(&session, ok, err);
}

/* The whole set waits, since its other tables may share transactions with this one. */
enum outcome schema_wait_start(struct context *context, struct reporter *reporter, struct error *err)
{
    struct two_way_progress progress = {0};
    const char *reported = NULL;
    for (int64_t started = clock_steady(); propagate(context, &progress, err); started = clock_steady()) {
        if (progress.has_redefined || !progress.waits) {
            context->made_progress = progress.has_redefined || reported != NULL;
            return context->made_progress ? OUTCOME_REBIND : OUTCOME_CONTINUE;
        }
        if (context->options->once) {
            *err = progress.wait;
            err->kind = ERROR_STOP;
            break;
        }
        int64_t pause = SECOND + PAUSE_FACTOR * (clock_steady() - started);
        if (!text_equal(reported, progress.wait.message)) {
            reported = arena_text(&context->arena, progress.wait.message);
            log_warning("set %s: %s", context->set->name, reported);
            report_failure(reporter, &progress.wait);
        }
        if (!task_sleep(pause < 10 * SECOND ? pause : 10 * SECOND, err) || !context_check_definition(context, err)) {
            break;
        }
    }
    return OUTCOME_FAILED;
}

bool schema_wait_finds_change(const struct context *context)
{
    struct two_way_progress progress = {0};
    struct error ignored;
    context->db.target->driver->sql->rollback(context->db.target);
    return propagate(context, &progress, &ignored) && (progress.has_redefined || progress.waits);
}
