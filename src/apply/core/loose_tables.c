#include "apply/core/loose_tables.h"

#include "apply/core/lock_waits.h"
#include "define/ddl/alter_target.h"

static bool is_due(const struct context *context, size_t member)
{
    const struct table_checkpoint *table = &context->checkpoint.tables[member];
    return looseness_is_any(table->looseness) &&
           (member_is_logged(&context->members[member]) ? checkpoint_is_loaded(&context->checkpoint, member)
                                                        : table->poll_token != NULL);
}

static bool tighten(const struct context *context, size_t member, struct error *err)
{
    struct session session;
    struct set_site site;
    bool ok = context_open_session(context, &session, &site, err) &&
              alter_target_tighten(&session, &site, &context->table_map.projections[member], err);
    return session_finish(&session, ok, err);
}

/* If a lock stops the DDL halfway, the sink's own checks notice that the table was altered. */
enum outcome loose_tables_tighten(struct context *context, struct error *err)
{
    for (size_t i = 0; i < context->table_map.count; i++) {
        if (!is_due(context, i)) {
            continue;
        }
        if (tighten(context, i, err)) {
            context->made_progress = true;
            return OUTCOME_REBIND;
        }
        if (!lock_waits_postpone(context, err)) {
            return OUTCOME_FAILED;
        }
    }
    return OUTCOME_CONTINUE;
}

bool loose_tables_are_due(const struct context *context)
{
    bool any = false;
    for (size_t i = 0; i < context->table_map.count; i++) {
        any |= is_due(context, i);
    }
    return any && lock_waits_allow_retry(context);
}
