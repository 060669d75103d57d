#include "apply/attempt.h"

#include "apply/bidirectional/schema_wait.h"
#include "apply/core/column_drain.h"
#include "apply/core/drain.h"
#include "apply/core/loose_tables.h"
#include "apply/core/object_watch.h"
#include "apply/core/reload.h"
#include "apply/core/schema_watch.h"
#include "apply/report/user_exit.h"
#include "apply/route/old_rows.h"
#include "apply/schedule/suspension.h"
#include "apply/schedule/timing.h"
#include "apply/sync/recovery.h"
#include "apply/sync/table_sync.h"
#include "base/log.h"
#include "capture/source_log.h"

enum outcome attempt_open(struct attempt *attempt, const struct definition_key *key, struct error *err)
{
    struct context *context = &attempt->context;
    context->cycle = &attempt->carryover->cycle;
    context->lock_waits = &attempt->carryover->lock_waits;
    reporter_init(&attempt->reporter, context, &attempt->carryover->report);
    bool ok = context_open(context, key, err);
    context->route = route_of(context->set);
    return outcome_if(ok, context->definition.is_active ? OUTCOME_CONTINUE : OUTCOME_DONE);
}

bool attempt_connect(struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    return context_open_source(context, err) && context->options->sink_type->connect(context, err) &&
           context_take_set(context, err) && context->route->read_registrations(context, err) &&
           source_log_guard_writes(context->db.source, err);
}

static enum outcome await_resumption(struct attempt *attempt, struct error *err)
{
    enum outcome outcome = suspension_await_end(&attempt->context, &attempt->reporter.heartbeat, err);
    attempt->carryover->report.has_announced &= attempt->context.db.checkpoint != NULL;
    return outcome;
}

static enum outcome await_both_ends(struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    return context_is_two_way(context) && !context->set->is_to_master
               ? schema_wait_start(context, &attempt->reporter, err)
               : OUTCOME_CONTINUE;
}

static enum outcome describe_source(struct attempt *attempt, struct error *err)
{
    enum outcome outcome = schema_watch_start(&attempt->context, err);
    return outcome == OUTCOME_CONTINUE ? outcome_of(column_drain_start(&attempt->context, err)) : outcome;
}

static bool make_projection(struct context *context, size_t number, struct error *err)
{
    const struct member *member = &context->members[number];
    const struct registration *registration = context_registration(context, number);
    struct projection *projection = &context->table_map.projections[number];
    const struct table *source = NULL;
    if (!table_map_find_source(context->db.source, &context->catalog.tables, member, &context->arena, &source, err) ||
        !projection_make(context->db.source, context->db.checkpoint, source, member, &context->arena, projection,
                         err)) {
        return false;
    }
    if (!context->route->has_change_tables && member_is_logged(member) && projection_has_sql(projection)) {
        error_set(err, ERROR_STOP,
                  "the row of ibmsnap_subs_membr for target table %s has predicates or computed columns, which the %s "
                  "route cannot serve",
                  member->target_name, route_kind(context->set->route));
        return error_hint(err, "take that back, or run `spillway set alter %s --via staged`",
                          context_set_arguments(context).text);
    }
    return registration == NULL || fault_require_none(&registration->fault, err);
}

static size_t count_uncopied_columns(const struct context *context, bool warns)
{
    size_t count = 0;
    for (size_t member = 0; member < context->table_map.count; member++) {
        const struct projection *projection = &context->table_map.projections[member];
        for (size_t i = 0; projection->member->choice == CHOICE_DEFAULT && i < table_present_count(projection->source);
             i++) {
            const char *name = projection->source->columns[i].name;
            if (!projection->used[i] && warns) {
                log_warning(
                    "set %s: column %s of table %s is not copied to %s; `spillway member alter %s --add-columns "
                    "%s` maps it",
                    context->set->name, name, projection->source->label, projection->member->target_name,
                    context_member_arguments(context, member).text, shell_word(name).text);
            }
            count += !projection->used[i];
        }
    }
    return count;
}

static enum outcome bind_tables(struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    size_t *uncopied = &attempt->carryover->uncopied_columns;
    struct projection *projections = ARENA_NEW(&context->arena, struct projection, context->table_map.count);
    context->table_map.projections = projections;
    for (size_t i = 0; i < context->table_map.count; i++) {
        if (!make_projection(context, i, err)) {
            return OUTCOME_FAILED;
        }
    }
    if (!object_watch_bind(context, err)) {
        return OUTCOME_FAILED;
    }
    attempt->sink = context->options->sink_type->create(context, &attempt->carryover->sink);
    if (!attempt->sink->operations->bind(attempt->sink, err)) {
        return OUTCOME_FAILED;
    }
    *uncopied = count_uncopied_columns(context, count_uncopied_columns(context, false) != *uncopied);
    return OUTCOME_CONTINUE;
}

static enum outcome recover(struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    if (!recovery_run(context, attempt->sink, err) || !SINK_TABLES(attempt->sink, check, err)) {
        return OUTCOME_FAILED;
    }
    return context_reads_log(context) ? context->route->find_gaps(context, err) : OUTCOME_CONTINUE;
}

static enum outcome review_source(struct attempt *attempt, struct error *err)
{
    return schema_watch_review(&attempt->context, err);
}

static enum outcome adopt_tables(struct attempt *attempt, struct error *err)
{
    const struct fill fill = attempt_fill(attempt);
    return table_sync_adopt(&fill, err);
}

static enum outcome tighten_tables(struct attempt *attempt, struct error *err)
{
    return loose_tables_tighten(&attempt->context, err);
}

static enum outcome await_period(struct attempt *attempt, struct error *err)
{
    return timing_await_period(&attempt->context, err);
}

static enum outcome open_sink(struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    const struct fill fill = attempt_fill(attempt);
    if (!attempt->sink->operations->open(attempt->sink, err) || !table_sync_plan_loads(&fill, err)) {
        return OUTCOME_FAILED;
    }
    enum encodings encodings = attempt->sink->needs_portable_values             ? ENCODINGS_PORTABLE
                               : checkpoint_loads_are_due(&context->checkpoint) ? ENCODINGS_BY_TABLE
                                                                                : context->route->encodings;
    table_map_make_source_tables(&context->table_map, context->db.source, encodings, &context->arena);
    return outcome_of(report_start(&attempt->reporter, err));
}

enum outcome attempt_prepare(struct attempt *attempt, struct error *err)
{
    static enum outcome (*const phases[])(struct attempt *, struct error *) = {
        await_resumption, await_both_ends, describe_source, bind_tables,  recover,
        review_source,    adopt_tables,    tighten_tables,  await_period, open_sink};
    enum outcome outcome = outcome_of(attempt_connect(attempt, err));
    for (size_t i = 0; outcome == OUTCOME_CONTINUE && i < COUNT_OF(phases); i++) {
        outcome = phases[i](attempt, err);
    }
    return outcome;
}

bool attempt_subscribe(struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    old_rows_request(context);
    bool ok = context->table_map.source_table_count == 0 ||
              (context->route->join(context, err) && old_rows_review(context, err));
    db_remember(context->db.source, false);
    db_remember(context->db.capture, false);
    return ok;
}

enum outcome attempt_end_cycle(struct attempt *attempt, struct error *err)
{
    struct context *context = &attempt->context;
    struct reporter *reporter = &attempt->reporter;
    struct cycle *cycle = context->cycle;
    enum set_status status = cycle->is_sliced ? STATUS_MORE : STATUS_DONE;
    if (loose_tables_tighten(context, err) == OUTCOME_FAILED || !schema_watch_end_cycle(context, err) ||
        !report_ccd_tables(reporter, err) || !report_progress(reporter, status, err) ||
        (context->options->once && !cycle->is_sliced && !suspension_require_none(context, err)) ||
        !heartbeat_publish(&reporter->heartbeat, context->once ? APPLY_DONE : APPLY_SCHEDULED, err) ||
        (!cycle->is_sliced && !report_cycle(reporter, err))) {
        return OUTCOME_FAILED;
    }
    user_exit_notify(context, status);
    reporter->history->has_announced |= context->is_bounded;
    context->made_progress =
        cycle->is_sliced || !context->once || (cycle->has_later_event && context->set->activate != SET_ONCE);
    if (cycle->is_sliced) {
        cycle->ran_at_source = false;
    } else {
        *cycle = (struct cycle){0};
    }
    return context->made_progress ? OUTCOME_REBIND : OUTCOME_DONE;
}

void attempt_close_sink(struct attempt *attempt, enum outcome outcome, struct error *err)
{
    if (attempt->sink != NULL) {
        attempt->sink->operations->close(attempt->sink, outcome == OUTCOME_FAILED ? err : NULL);
        attempt->sink = NULL;
    }
}

/* A failure may be due to a definition or a table that changed while being read. The attempt then restarts. */
static void blame_concurrent_change(struct context *context, struct error *err)
{
    struct error change;
    if (err->kind != ERROR_STOP && err->kind != ERROR_CONSTRAINT) {
        return;
    }
    bool knows_tables = context->catalog.tables.count > 0;
    if (context->definition.digest != 0 &&
        !(definition_check(&context->definition, context->db.control, true, &change) &&
          (!knows_tables || schema_watch_check(context, &change))) &&
        change.kind == ERROR_RESTART) {
        *err = change;
        return;
    }
    if (context_is_two_way(context) && knows_tables && schema_wait_finds_change(context)) {
        error_record(err, ERROR_RESTART, "the set's tables have changed");
    } else if (err->kind == ERROR_STOP && err->cause != CAUSE_NONE &&
               !object_watch_require_loosened(context, &change)) {
        *err = change;
    }
}

/* Commands name the master of a two-way set first. */
static void fill_in_hint(const struct context *context, struct error *err)
{
    const struct db *source = context->set->is_to_master ? context->db.target : context->db.source;
    const struct db *target = context->set->is_to_master ? context->db.source : context->db.target;
    hint_fill_in(err, &(struct hint_names){context_set_arguments(context).text,
                                           source != NULL ? source_arguments(source).text : NULL,
                                           target != NULL ? shell_word(target->label).text : NULL});
}

void attempt_report_end(struct attempt *attempt, enum outcome outcome, struct error *err)
{
    struct context *context = &attempt->context;
    struct heartbeat *heartbeat = &attempt->reporter.heartbeat;
    bool is_error = outcome == OUTCOME_FAILED;
    if (!context->definition.is_active || (!is_error && outcome != OUTCOME_REBIND)) {
        return;
    }
    if (is_error && err->kind == ERROR_GAP && reload_after_lost_log(context, err)) {
        error_record(err, ERROR_RESTART, "the log has a gap");
        heartbeat_end(heartbeat, heartbeat_state(heartbeat, false));
        return;
    }
    if (is_error && err->kind == ERROR_REWOUND) {
        watermark_explain(context->db.control, context->set, err);
    }
    task_begin_grace();
    if (is_error) {
        blame_concurrent_change(context, err);
        drain_abandon(context, err);
    }
    bool is_stopped = is_error && err->kind == ERROR_CANCELLED;
    bool has_failed = is_error && !is_stopped && err->kind != ERROR_RESTART;
    if (has_failed) {
        fill_in_hint(context, err);
        report_failure(&attempt->reporter, err);
    } else {
        report_interruption(&attempt->reporter, is_stopped ? APPLY_STOPPED : heartbeat_state(heartbeat, false));
    }
    task_end_grace();
    if (has_failed) {
        *context->cycle = (struct cycle){0};
        user_exit_notify(context, STATUS_FAILED);
    }
}

void attempt_close(struct attempt *attempt, enum outcome outcome)
{
    reporter_close(&attempt->reporter, outcome == OUTCOME_IDLE);
    context_close(&attempt->context);
}
