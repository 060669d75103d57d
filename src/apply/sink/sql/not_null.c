#include "apply/sink/sql/not_null.h"

#include "apply/core/lock_waits.h"
#include "apply/sink/sql/target_tables.h"
#include "base/log.h"
#include "checkpoint/commands.h"

static struct member_row row_of(const struct context *context, size_t member)
{
    return (struct member_row){context->db.target, context->set, &context->members[member], NULL};
}

static bool warn(const struct context *context, const struct schema_diff *diff, struct error *err)
{
    SCOPED(buffer_free) struct buffer text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < diff->count; i++) {
        buffer_clear(&text);
        if ((ok = schema_diff_describe(diff, &diff->differences[i], &text, err))) {
            log_warning("set %s: in target table %s, %s", context->set->name, diff->table->label, buffer_text(&text));
        }
    }
    return ok;
}

/* SQLite could add the constraint only by rebuilding the table. */
bool not_null_find(struct not_null *awaited, struct context *context, bool warns, struct error *err)
{
    bool can_add = context->db.target->driver->target->plan_drop_key != NULL && !context_is_background(context);
    bool ok = true;
    for (size_t i = 0; ok && can_add && i < context->table_map.count; i++) {
        struct schema_diff diff = target_tables_diff(context, i);
        bool awaits = false;
        schema_diff_compare(&diff, context->set, DIFF_NULLABLE, &context->arena);
        ok = diff.count == 0 || !checkpoint_is_loaded(&context->checkpoint, i) ||
             (checkpoint_awaits_not_null(row_of(context, i), &context->arena, &awaits, err) &&
              (awaits || !warns || warn(context, &diff, err)));
        if (awaits) {
            *ARENA_PUSH(&context->arena, awaited->members, awaited->count) = i;
        }
    }
    return ok;
}

static bool add_within(struct context *context, size_t member, int64_t lock_timeout, struct error *err)
{
    struct schema_diff diff = target_tables_diff(context, member);
    SCOPED(plan_free) struct plan plan = {.lock_timeout = lock_timeout};
    bool ok = true;
    schema_diff_compare(&diff, context->set, DIFF_NULLABLE, &context->arena);
    for (size_t i = 0; ok && context->set->on_ddl == DDL_FOLLOW && i < diff.count; i++) {
        ok = schema_diff_plan(&diff, &diff.differences[i], NULL, CONVERT_EXACTLY, &plan, err);
    }
    return ok && plan_run(&plan, err);
}

bool not_null_add(struct context *context, size_t member, struct error *err)
{
    return add_within(context, member, 0, err);
}

/* A cycle may end before the column is filled. Past the mark, a NULL is the target's own, and gets a warning. */
static bool try_adding(struct context *context, size_t member, bool is_past_mark, struct error *err)
{
    bool is_added = add_within(context, member, lock_waits_timeout(context), err);
    if (!is_added && err->kind != ERROR_STOP && err->kind != ERROR_CONSTRAINT) {
        return false;
    }
    SCOPED(plan_free) struct plan plan = {0};
    checkpoint_plan_not_null(&plan, row_of(context, member), !is_added && !is_past_mark);
    return plan_run(&plan, err);
}

enum outcome not_null_watch(struct not_null *awaited, struct context *context, bool is_over, struct error *err)
{
    struct sequence position = context->checkpoint.position.sequence;
    if (awaited->count == 0 || (context->is_bounded && !is_over) || !lock_waits_allow_retry(context)) {
        return OUTCOME_CONTINUE;
    }
    if (!is_over && sequence_is_zero(awaited->mark) && !context_mark_present(context, position, &awaited->mark, err)) {
        return OUTCOME_FAILED;
    }
    if (!is_over && sequence_before(position, awaited->mark)) {
        return OUTCOME_CONTINUE;
    }
    bool ok = true;
    size_t tried = 0;
    for (; ok && tried < awaited->count; tried++) {
        ok = try_adding(context, awaited->members[tried], !is_over, err);
    }
    return outcome_if(ok || lock_waits_postpone(context, err), ok || tried > 1 ? OUTCOME_REBIND : OUTCOME_CONTINUE);
}
