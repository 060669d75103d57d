#include "apply/core/drain.h"

#include "base/log.h"
#include "catalog/routes.h"
#include "catalog/stored_schema.h"

static bool is_draining(const struct context *context, size_t number)
{
    const struct member *member = &context->members[number];
    const struct table *table = schema_find(&context->catalog.tables, member->source_schema, member->source_name);
    return table != NULL && table->is_dropped;
}

static bool has_passed_drop(const struct context *context, size_t number)
{
    struct sequence until = context->members[number].drain_until;
    return !sequence_is_zero(until) && !sequence_before(context->checkpoint.position.sequence, until);
}

static bool store(struct context *context, const struct member *member, const char *assignment, struct error *err)
{
    struct db *control = context->db.control;
    return db_run(control, err, "UPDATE %C SET %R WHERE %R AND %R", "ibmsnap_subs_membr", assignment,
                  set_condition(control, context->set, &context->arena),
                  member_condition(control, member, &context->arena));
}

static enum outcome end_drain(struct context *context, const struct member *member, bool is_complete, struct error *err)
{
    return outcome_if(store(context, member, is_complete ? "drained = 1" : "drained = 0", err), OUTCOME_REBIND);
}

/* The source's engine would have to evaluate a member's SQL, and captured changes have the registration's columns. */
static bool can_read(const struct context *context, const struct member *member)
{
    const struct registration *registration =
        registrations_find(&context->catalog.registrations, member->source_schema, member->source_name);
    return !member_has_sql(member) &&
           (!set_is_captured(context->set) ||
            (registration != NULL && text_equal(registration->stored_schema, member->stored_schema)));
}

/* The members of one table drain together, since they share its description. */
static bool all_can_drain(const struct context *context, const struct member *member)
{
    const struct definition *definition = &context->definition;
    bool can = true;
    for (const struct member *other = definition->members; other < definition->members + definition->member_count;
         other++) {
        can &= !member_has_source(other, member->source_schema, member->source_name) ||
               (member_awaits_drain(other) && can_read(context, other) &&
                text_equal(other->stored_schema, member->stored_schema));
    }
    return can;
}

enum outcome drain_start(struct context *context, struct error *err)
{
    struct schema *tables = &context->catalog.tables;
    enum outcome outcome = OUTCOME_CONTINUE;
    for (size_t i = 0; outcome != OUTCOME_FAILED && i < context->definition.member_count; i++) {
        const struct member *member = &context->definition.members[i];
        if (!member_awaits_drain(member) ||
            !stored_schema_is_dropped(tables, member->stored_schema, member->source_schema, member->source_name)) {
            continue;
        }
        if (!all_can_drain(context, member) ||
            !stored_schema_add_dropped(context->db.source, tables, member->stored_schema, member->source_schema,
                                       member->source_name, &context->arena)) {
            outcome = end_drain(context, member, false, err);
        }
    }
    return outcome;
}

static bool note_drop(struct context *context, struct member *member, struct error *err)
{
    return context_mark_present(context, context->checkpoint.position.sequence, &member->drain_until, err) &&
           store(context, member,
                 sql_format(context->db.control, &context->arena, "drain_until = %P", &member->drain_until), err);
}

enum outcome drain_review(struct context *context, struct error *err)
{
    enum outcome outcome = OUTCOME_CONTINUE;
    for (size_t i = 0; outcome != OUTCOME_FAILED && i < context->table_map.count; i++) {
        struct member *member = &context->members[i];
        bool is_loaded = checkpoint_is_loaded(&context->checkpoint, i);
        if (!is_draining(context, i)) {
            continue;
        }
        if (!is_loaded || has_passed_drop(context, i)) {
            outcome = end_drain(context, member, is_loaded, err);
        } else if (sequence_is_zero(member->drain_until) && !note_drop(context, member, err)) {
            outcome = OUTCOME_FAILED;
        }
    }
    context->made_progress |= outcome == OUTCOME_REBIND;
    return outcome;
}

bool drain_is_under_way(const struct context *context)
{
    const struct schema *tables = &context->catalog.tables;
    return tables->count > 0 && tables->tables[tables->count - 1].is_dropped;
}

bool drain_is_complete(const struct context *context)
{
    bool is_complete = false;
    for (size_t i = 0; drain_is_under_way(context) && i < context->table_map.count; i++) {
        is_complete |= is_draining(context, i) && has_passed_drop(context, i);
    }
    return is_complete;
}

void drain_abandon(struct context *context, struct error *err)
{
    struct error ignored;
    bool has_ended = false;
    if (err->kind != ERROR_STOP || !drain_is_under_way(context)) {
        return;
    }
    context->db.checkpoint->driver->sql->rollback(context->db.checkpoint);
    for (size_t i = 0; i < context->table_map.count; i++) {
        has_ended |=
            is_draining(context, i) && end_drain(context, &context->members[i], false, &ignored) == OUTCOME_REBIND;
    }
    if (has_ended) {
        log_warning("set %s: the last changes of a dropped table cannot be applied: %s", context->set->name,
                    err->message);
        error_record(err, ERROR_RESTART, "a source table was dropped");
    }
}
