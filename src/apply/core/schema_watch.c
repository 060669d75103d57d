#include "apply/core/schema_watch.h"

#include "apply/core/column_drain.h"
#include "apply/core/drain.h"
#include "apply/core/lock_waits.h"
#include "apply/core/object_watch.h"
#include "apply/core/reload.h"
#include "capture/follow_ddl.h"
#include "catalog/stored_schema.h"
#include "define/ddl/altered_member.h"
#include "define/ddl/propagate.h"
#include "define/definition_lock.h"
#include "define/new_tables.h"

static const char *stored_schema_in(const struct schema *tables, const struct member *member, struct arena *arena)
{
    const struct table *table = schema_find(tables, member->source_schema, member->source_name);
    return table != NULL && !table->is_dropped ? stored_schema_encode(table, arena) : "";
}

/* These decide whether a table can be replicated, though they are no part of its stored schema. */
static bool logging_or_expressions_differ(const struct schema *present, const struct schema *known,
                                          const struct member *member)
{
    const struct table *now = schema_find(present, member->source_schema, member->source_name);
    const struct table *then = schema_find(known, member->source_schema, member->source_name);
    if (now == NULL || then == NULL || now->column_count != table_present_count(then)) {
        return false;
    }
    bool differs = now->kind != then->kind;
    for (size_t i = 0; i < now->column_count; i++) {
        differs |= !text_equal(now->columns[i].expression, then->columns[i].expression) ||
                   !text_equal(now->columns[i].environment, then->columns[i].environment);
    }
    return differs;
}

static bool has_new_tables(const struct context *context, const struct schema *tables)
{
    return context->set->on_ddl == DDL_FOLLOW &&
           new_tables_any(context->options->new_tables, context->db.source, tables);
}

/* A table that only gains a column would pass the check of its signature. */
static bool require_unchanged(struct context *context, struct error *err)
{
    const struct schema *tables = &context->catalog.tables;
    for (struct member *member = context->members; member < context->members + context->table_map.count; member++) {
        const struct table *table = schema_find(tables, member->source_schema, member->source_name);
        const struct table *former =
            stored_schema_decode(member->stored_schema, member->source_schema, member->source_name, &context->arena);
        if (member->choice == CHOICE_DEFAULT && table != NULL && former != NULL &&
            table->column_count > former->column_count) {
            member->choice = CHOICE_ALL;
        }
        if (!table_map_find_source(context->db.source, tables, member, &context->arena, &table, err)) {
            return false;
        }
    }
    return true;
}

static bool has_stale_member(const struct context *context, const struct member *members, size_t count)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool is_stale = false;
    for (size_t i = 0; !is_stale && i < count; i++) {
        is_stale = !member_is_postponed(&context->lock_waits->tables, &members[i]) &&
                   member_needs_propagation(&context->catalog.tables, &members[i], &arena);
    }
    return is_stale;
}

static bool registrations_are_behind(struct context *context, const struct registrations *registrations)
{
    bool is_behind = false;
    for (size_t i = 0; set_is_captured(context->set) && i < context->table_map.count; i++) {
        const struct member *member = &context->members[i];
        const struct registration *registration =
            registrations_find(registrations, member->source_schema, member->source_name);
        const struct table *table = schema_find(&context->catalog.tables, member->source_schema, member->source_name);
        /* A registration is missing if it has followed a rename that was then taken back. */
        is_behind |= table != NULL && !table->is_dropped &&
                     (registration == NULL ? member_is_logged(member)
                                           : set_is_staged(context->set) &&
                                                 !registration_is_current(registration, table, &context->arena));
    }
    return is_behind;
}

/*
 * A set that propagates DDL has brought its registrations up to date with its members. Capture may not be running, or
 * may have followed the change since this attempt read them.
 */
static enum outcome follow_registrations(struct context *context, struct error *err)
{
    struct registrations present;
    if (!registrations_are_behind(context, &context->catalog.registrations)) {
        return OUTCOME_CONTINUE;
    }
    if (!follow_ddl(context->db.source, context->db.capture, &context->catalog.tables, err) ||
        !registrations_read(context->db.capture, &context->arena, &present, err)) {
        return OUTCOME_FAILED;
    }
    return registrations_are_behind(context, &present) ? OUTCOME_CONTINUE : OUTCOME_REBIND;
}

static bool has_tables_to_add(const struct context *context, const struct schema *tables)
{
    return has_new_tables(context, tables) || new_tables_retry_is_due(context->options->new_tables, context->set);
}

/* DDL is propagated first, so that a table that was renamed while the locks were awaited is not taken for a new one. */
static bool add_new_tables(struct session *session, const void *argument, struct error *err)
{
    const struct context *context = argument;
    const struct apply_options *options = context->options;
    struct set_site site;
    return set_site_open(session, &(struct set_name){options->url, options->qualifier, context->set->name}, &site,
                         err) &&
           set_propagate_ddl(session, &site, &context->lock_waits->tables, err) &&
           new_tables_add(options->new_tables, session, &site, err);
}

static bool propagate(const struct context *context, struct error *err)
{
    struct session session;
    struct set_site site;
    bool ok = context_open_session(context, &session, &site, err) &&
              set_propagate_ddl(&session, &site, &context->lock_waits->tables, err);
    if (ok) {
        new_tables_forget_dropped(context->options->new_tables, &site.source.tables);
        ok = !has_tables_to_add(context, &site.source.tables) ||
             definition_lock_rerun(&session, add_new_tables, context, err);
    }
    return session_finish(&session, ok, err);
}

static bool propagate_or_leave_out(struct context *context, struct error *err)
{
    const struct definition *definition = &context->definition;
    struct postponed_members *postponed = &context->lock_waits->tables;
    postponed->failed = 0;
    if (propagate(context, err)) {
        return true;
    }
    for (size_t i = 0; postponed->failed != 0 && i < definition->member_count; i++) {
        if (definition->members[i].generation == postponed->failed) {
            return lock_waits_leave_out(context, &definition->members[i], err);
        }
    }
    return false;
}

enum outcome schema_watch_start(struct context *context, struct error *err)
{
    const struct definition *definition = &context->definition;
    const struct watermark_scope scope = context_watermark_scope(context);
    struct schema *tables = &context->catalog.tables;
    if (!db_describe_source(context->db.source, true, &context->arena, tables, err) ||
        !watermark_check_tables(&scope, tables, definition->members, definition->member_count, err) ||
        !object_watch_start(context, err)) {
        return OUTCOME_FAILED;
    }
    if (context_is_background(context)) {
        return has_stale_member(context, context->members, context->table_map.count)
                   ? OUTCOME_DONE
                   : outcome_of(require_unchanged(context, err));
    }
    if (context->set->on_ddl == DDL_STOP) {
        return require_unchanged(context, err) ? follow_registrations(context, err) : OUTCOME_FAILED;
    }
    new_tables_review(context->options->new_tables, context->db.control, definition->members, definition->member_count);
    enum outcome drain = drain_start(context, err);
    if (drain != OUTCOME_CONTINUE) {
        context->made_progress = drain == OUTCOME_REBIND;
        return drain;
    }
    if (!has_tables_to_add(context, tables) &&
        !has_stale_member(context, definition->members, definition->member_count)) {
        return follow_registrations(context, err);
    }
    context->made_progress = propagate_or_leave_out(context, err);
    return outcome_if(context->made_progress, OUTCOME_REBIND);
}

/* A member identifies columns by name, and the reader by number. */
static bool review_member(struct context *context, size_t number, const char *present, struct error *err)
{
    struct arena *arena = &context->arena;
    struct db *control = context->db.control;
    const struct member *member = &context->members[number];
    const struct table table = table_as_present(context->table_map.projections[number].source);
    const struct column_diff diff = member_diff(member, &table, false, arena);
    const struct altered_member altered = altered_member_make(context->db.source, member, &diff, false, arena);
    bool has_gap = altered.is_changed || altered.member.column_count != member->column_count;
    for (size_t i = 0; !has_gap && i < member->column_count; i++) {
        has_gap = !text_equal(altered.member.columns[i].expression, member->columns[i].expression);
    }
    has_gap = (has_gap && altered.is_in_place) || diff.is_replaced;
    const char *cause =
        diff.is_replaced ? "the table was replaced by another" : column_diff_describe(&diff, true, arena);
    return (!has_gap || !checkpoint_is_loaded(&context->checkpoint, number) ||
            reload_after_gap(context, number, cause != NULL ? cause : "the table was altered", err)) &&
           db_run(control, err, "UPDATE %C SET source_shape = %S WHERE %R AND %R", "ibmsnap_subs_membr", present,
                  set_condition(control, context->set, arena), member_condition(control, member, arena));
}

enum outcome schema_watch_review(struct context *context, struct error *err)
{
    bool has_ended = false;
    if (!column_drain_review(context, &has_ended, err) || has_ended) {
        context->made_progress |= has_ended;
        return outcome_if(has_ended, OUTCOME_REBIND);
    }
    enum outcome outcome = drain_review(context, err);
    for (size_t i = 0; outcome != OUTCOME_FAILED && context->set->on_ddl == DDL_STOP && i < context->table_map.count;
         i++) {
        const struct member *member = &context->members[i];
        const char *present = stored_schema_in(&context->catalog.tables, member, &context->arena);
        if (member->stored_schema != NULL && present != NULL && !text_equal(present, member->stored_schema)) {
            outcome = outcome_if(review_member(context, i, present, err), OUTCOME_REBIND);
        }
    }
    return outcome;
}

bool schema_watch_end_cycle(struct context *context, struct error *err)
{
    return !drain_is_complete(context) || (drain_review(context, err) != OUTCOME_FAILED && propagate(context, err));
}

static size_t count_unique_indexes(const struct table *table)
{
    size_t count = 0;
    for (size_t i = 0; table != NULL && i < table->index_count; i++) {
        count += table->indexes[i].unique;
    }
    return count;
}

/* A key of the user's choice must be checked for collisions once the source no longer enforces it. */
static bool may_have_lost_key_index(const struct table_map *table_map, const struct schema *tables)
{
    bool found = false;
    for (size_t i = 0; table_map->projections != NULL && i < table_map->count; i++) {
        const struct projection *projection = &table_map->projections[i];
        found |= projection->is_rekeyed && projection->key_is_enforced &&
                 count_unique_indexes(schema_find(tables, projection->source->schema, projection->source->name)) <
                     count_unique_indexes(projection->source);
    }
    return found;
}

bool schema_watch_check(struct context *context, struct error *err)
{
    const struct schema *known = &context->catalog.tables;
    SCOPED(arena_free) struct arena arena = {0};
    struct schema tables;
    bool ok = db_describe_source(context->db.source, true, &arena, &tables, err);
    bool has_changed = ok && ((has_new_tables(context, &tables) && !has_new_tables(context, known)) ||
                              may_have_lost_key_index(&context->table_map, &tables));
    for (size_t i = 0; ok && i < context->definition.member_count; i++) {
        const struct member *member = &context->definition.members[i];
        has_changed |=
            !text_equal(stored_schema_in(&tables, member, &arena), stored_schema_in(known, member, &arena)) ||
            logging_or_expressions_differ(&tables, known, member) ||
            object_watch_differs(context, schema_find(&tables, member->source_schema, member->source_name),
                                 schema_find(known, member->source_schema, member->source_name));
    }
    return ok && (!has_changed || error_set(err, ERROR_RESTART, "the source's tables have changed"));
}

/* The log shows most changes sooner, but not a new table or a dropped NOT NULL. */
enum outcome schema_watch_poll(struct context *context, struct error *err)
{
    static const struct throttle_policy idle = {.factor = 300, .shortest = 2 * SECOND, .ignores_spikes = true};
    static const struct throttle_policy busy = {.factor = 50, .ignores_spikes = true};
    struct throttle *throttle = &context->catalog.checks;
    int64_t start = clock_steady();
    throttle->due_at = throttle->due_at != 0 ? throttle->due_at : start + SECOND / 2;
    if (!throttle_is_due(throttle)) {
        return OUTCOME_CONTINUE;
    }
    bool has_drained = drain_is_complete(context);
    bool ok = has_drained || (schema_watch_check(context, err) && column_drain_review(context, &has_drained, err));
    throttle_record(throttle, context->catalog.has_had_changes ? &busy : &idle, start, clock_steady() - start);
    context->catalog.has_had_changes = false;
    return outcome_if(ok, has_drained ? OUTCOME_REBIND : OUTCOME_CONTINUE);
}
