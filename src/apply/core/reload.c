#include "apply/core/reload.h"

#include "base/log.h"

bool reload_is_possible(const struct context *context, size_t member)
{
    return member_can_reload(&context->members[member]) && context_source_has_rows(context);
}

bool reload_table(struct context *context, size_t member, struct error *err)
{
    return checkpoint_record(&context->checkpoint, member, &(struct table_event){.kind = EVENT_RELOAD}, err);
}

static const char *cause_of(const struct context *context, size_t member)
{
    const char *cause = checkpoint_table(&context->checkpoint, member)->load_cause;
    return cause != NULL ? cause : "the source's log does not have them all";
}

static bool record_cause(struct context *context, size_t member, enum table_event_kind kind, const char *cause,
                         struct error *err)
{
    const struct table_event event = {kind, .cause = arena_text(&context->arena, cause)};
    const char *label = context->table_map.projections[member].source->label;
    bool ok = checkpoint_record(&context->checkpoint, member, &event, err);
    if (kind == EVENT_RELOAD || (reload_is_possible(context, member) && !context->set->is_to_master &&
                                 !context->table_map.projections[member].source->is_dropped)) {
        log_warning("set %s: table %s needs a full refresh, because %s", context->set->name, label,
                    cause_of(context, member));
    } else {
        log_warning("set %s: changes to table %s cannot be applied, because %s", context->set->name, label,
                    cause_of(context, member));
    }
    return ok;
}

bool reload_because(struct context *context, size_t member, const char *cause, struct error *err)
{
    return record_cause(context, member, EVENT_RELOAD, cause, err);
}

bool reload_after_gap(struct context *context, size_t member, const char *cause, struct error *err)
{
    return record_cause(context, member, EVENT_GAP, cause, err);
}

bool reload_set_after_gap(struct context *context, const char *cause, struct error *err)
{
    if (checkpoint_has_synced_table(&context->checkpoint)) {
        log_warning("set %s: %s, so the set needs a full refresh", context->set->name, cause);
    }
    return checkpoint_reset(&context->checkpoint, arena_text(&context->arena, cause), err);
}

static bool require_fillable_gap(const struct context *context, size_t member, struct error *err)
{
    const struct member *defined = &context->members[member];
    const char *label = context->table_map.projections[member].source->label;
    const char *cause = cause_of(context, member);
    const struct hint_arguments words = context_member_arguments(context, member);
    if (context->set->is_to_master) {
        error_set(err, ERROR_STOP,
                  "changes to table %s at the replica cannot be applied, because %s; after such a gap the replica may "
                  "have rows that the master lacks",
                  label, cause);
        return error_hint(
            err,
            "`spillway verify SOURCE TARGET` lists the rows that differ: save those that you need. Then run `spillway "
            "member alter %s --refresh`, which gives the replica the master's rows",
            words.text);
    }
    if (!member_can_reload(defined)) {
        error_set(
            err, ERROR_STOP,
            "changes to table %s cannot be applied, because %s; no refresh of target table %s can make up for them",
            label, cause, defined->target_name);
        return error_hint(
            err, "to accept the gap and go on, run `spillway member alter %s --refresh`; the table keeps its rows",
            words.text);
    }
    if (!context_source_has_rows(context)) {
        error_set(
            err, ERROR_STOP,
            "target table %s may lack changes or rows, because %s; %s has no rows from which it could be refreshed",
            defined->target_name, cause, context->db.source->label);
        return error_hint(err,
                          "`spillway set alter %s --refresh` applies all the logs again, over the rows that are there; "
                          "or fill the table yourself, between `spillway load begin %s` and `spillway load done %s`",
                          context_set_arguments(context).text, words.text, words.text);
    }
    return true;
}

bool reload_require_allowed(struct context *context, size_t member, struct error *err)
{
    const struct member *defined = &context->members[member];
    const struct registration *registration = context_registration(context, member);
    const struct table *source = context->table_map.projections[member].source;
    if (checkpoint_table(&context->checkpoint, member)->has_gap && !require_fillable_gap(context, member, err)) {
        return false;
    }
    if (defined->complete && registration != NULL && registration->disable_refresh) {
        const char *cause = checkpoint_table(&context->checkpoint, member)->load_cause;
        error_set(err, ERROR_STOP, "table %s needs a full refresh%s%s, but disable_refresh is set for it",
                  source->label, cause != NULL ? ", because " : "", cause != NULL ? cause : "");
        return error_hint(err, "allow it with `spillway source alter %s --disable-refresh no`%s",
                          context_source_arguments(context, source).text,
                          member_is_two_way(defined)
                              ? ""
                              : arena_format(&context->arena, ", or load it by hand after `spillway load begin %s`",
                                             context_member_arguments(context, member).text));
    }
    return true;
}

/* The log that showed the restore may have been purged since. */
static bool require_no_earlier_restore(const struct context *context, struct error *err)
{
    return !context->set->source_is_rewound ||
           error_set(err, ERROR_REWOUND, "%s had gone back in time, and its log cannot show that this was undone",
                     context->db.source->label);
}

/* A dump replaces one table after another, so the watermark may be the last to go back, or be left out of it. */
bool reload_require_unrestored(struct context *context, struct error *err)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    const struct source_driver *source = context->db.source->driver->source;
    const struct table **tables = NULL;
    size_t count = 0;
    for (size_t i = 0; i < checkpoint->count; i++) {
        const struct table_status *status = checkpoint_table(checkpoint, i);
        if (table_needs_rows(status) && (status->has_gap || status->is_redefined)) {
            *ARENA_PUSH(&context->arena, tables, count) = context->table_map.projections[i].source;
        }
    }
    return count == 0 || source->check_log_for_restore == NULL || !checkpoint_has_position(checkpoint) ||
           (source->check_log_for_restore(context->db.source, tables, count, checkpoint->position.sequence, err) &&
            require_no_earlier_restore(context, err));
}

/* A copy of a database has its identity and its watermark, but not its log. */
bool reload_after_lost_log(struct context *context, struct error *err)
{
    const struct watermark_scope scope = context_watermark_scope(context);
    const char *former = context->checkpoint.stored_source_url;
    const struct error gap = *err;
    if (former != NULL && !text_equal(former, scope.source->label)) {
        return error_set(err, ERROR_REWOUND, "%s does not continue the changes of %s, and may be a copy of it",
                         scope.source->label, former);
    }
    scope.checkpoint->driver->sql->rollback(scope.checkpoint);
    if (!watermark_check(&scope, err) || !require_no_earlier_restore(context, err)) {
        return false;
    }
    return reload_set_after_gap(context, gap.message, err);
}

static bool is_beyond(struct sequence sequence, struct sequence end)
{
    return sequence_epoch(sequence) == sequence_epoch(end) && sequence_before(end, sequence);
}

bool reload_check_log_switch(const struct context *context, struct sequence end, struct error *err)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    bool has_more = is_beyond(checkpoint->position.sequence, end) || is_beyond(checkpoint->ahead, end);
    for (size_t i = 0; i < checkpoint->count; i++) {
        has_more |= is_beyond(checkpoint->sync_positions[i], end);
    }
    if (has_more) {
        return error_set(err, ERROR_REWOUND, "%s has moved to a log that may lack changes which were applied",
                         context->db.source->label);
    }
    return sequence_epoch(checkpoint->position.sequence) >= sequence_epoch(end) ||
           error_set(err, ERROR_GAP, "the source has moved to another log twice since the set last ran");
}
