#include "apply/report/reporter.h"

#include "apply/core/lock_waits.h"
#include "apply/poll/ccd_source.h"
#include "apply/report/user_exit.h"
#include "base/fail_point.h"
#include "base/log.h"

/* One transaction at the control server. */
struct update {
    struct sql sql;
    struct arena arena;
    const char *which_set;
};

static struct update update_start(const struct context *context)
{
    struct update update = {.sql.db = context->db.control};
    update.which_set = set_condition(context->db.control, context->set, &update.arena);
    return update;
}

static bool update_send(struct update *update, struct db *control, struct error *err)
{
    bool ok = update->sql.text.length == 0 ||
              (db_begin(control, DB_WRITE, err) && control->driver->sql->commit(control, sql_text(&update->sql), err));
    control->driver->sql->rollback(control);
    sql_free(&update->sql);
    arena_free(&update->arena);
    return ok;
}

void reporter_init(struct reporter *reporter, struct context *context, struct report_history *history)
{
    *reporter = (struct reporter){context, history, .heartbeat = {context, .published = &history->published},
                                  .ccd_register.context = context};
    history->trail.synchtime = clock_utc();
}

void reporter_close(struct reporter *reporter, bool is_idle)
{
    if (!is_idle && reporter->has_started) {
        reporter->history->trail.tally = (struct tally){0};
        reporter->history->trail.since = 0;
    }
    ccd_register_close(&reporter->ccd_register);
}

static void add_member_states(struct context *context, struct update *update)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    const struct set_positions positions = checkpoint_positions(checkpoint);
    for (size_t i = 0; i < checkpoint->count; i++) {
        struct member *member = &context->members[i];
        enum member_state state = member_is_logged(member)
                                      ? table_shown_state(checkpoint_table(checkpoint, i), member->state, &positions)
                                  : checkpoint->tables[i].poll_token != NULL ? MEMBER_ACTIVE
                                                                             : MEMBER_LOADING;
        if (member->state != state) {
            /* An equality on the direction lets the server use the whole key; the set's condition has an inequality. */
            sql_add(&update->sql,
                    "UPDATE %C SET member_state = %S, load_point = NULL WHERE %R AND whos_on_first = %S AND %R"
                    " AND generation = %l;",
                    "ibmsnap_subs_membr", (const char[]){(char)state, '\0'}, update->which_set,
                    set_direction(context->set), member_condition(context->db.control, member, &update->arena),
                    member->generation);
            member->state = state;
        }
    }
}

bool report_start(struct reporter *reporter, struct error *err)
{
    struct context *context = reporter->context;
    struct trail *trail = &reporter->history->trail;
    struct update update = update_start(context);
    /* A pooled set that is continuous counts as running while it is idle. */
    bool is_running = context_is_background(context) ||
                      (trail->since != 0 && !context->is_bounded && context->set->status == STATUS_RUNNING);
    trail->since = trail->since != 0 && !context->is_bounded ? trail->since : clock_utc();
    reporter->has_started = true;
    if (!is_running) {
        sql_add(&update.sql, "UPDATE %C SET status = %d, lastrun = %W, error = NULL, hint = NULL WHERE %R;",
                "ibmsnap_subs_set", STATUS_RUNNING, trail->since, update.which_set);
        trail_add_pruning(trail, update.which_set, &update.sql);
        context->set->error = NULL;
    }
    add_member_states(context, &update);
    return update_send(&update, context->db.control, err) && heartbeat_start(&reporter->heartbeat, err) &&
           report_ccd_tables(reporter, err);
}

void report_streaming(struct reporter *reporter)
{
    const struct context *context = reporter->context;
    if (!reporter->history->has_announced) {
        log_info("set %s: following the changes to %zu table%s%s", context->set->name, context->table_map.count,
                 text_plural((int64_t)context->table_map.count), context_is_two_way(context) ? ", both ways" : "");
        reporter->history->has_announced = true;
    }
}

void report_commit(struct reporter *reporter, const struct tally *tally, int64_t commit_time, bool was_cycle)
{
    struct report_history *history = reporter->history;
    int64_t end_of_period = reporter->context->cycle->end_of_period;
    int64_t time = commit_time != 0 ? commit_time : clock_utc();
    history->trail.synchtime = end_of_period != 0 && end_of_period < time ? end_of_period : time;
    history->trail.last_failure[0] = '\0';
    tally_add(&history->trail.tally, tally);
    history->applied += tally_changes(tally);
    history->watermark_is_current &= tally_changes(tally) == 0 && !tally->refreshed;
    reporter->unreported_changes += tally_changes(tally);
    reporter->context->catalog.has_had_changes |= tally_changes(tally) > 0;
    reporter->has_unreported_cycle |= was_cycle;
    heartbeat_note(&reporter->heartbeat, reporter->context->checkpoint.position.sequence, commit_time);
}

bool report_watermark(struct reporter *reporter, bool at_once, struct error *err)
{
    struct context *context = reporter->context;
    struct report_history *history = reporter->history;
    if (history->watermark_is_current || context->table_map.count == 0 ||
        (!at_once && clock_steady() < history->next_watermark_at)) {
        return true;
    }
    fail_point("watermark.before_raise");
    const struct watermark_scope scope = context_watermark_scope(context);
    history->next_watermark_at = clock_steady() + SECOND;
    history->watermark_is_current = watermark_raise(&scope, err);
    return history->watermark_is_current && (!context->set->source_is_rewound || context_accept_source(context, err));
}

bool report_continuous_cycle(struct reporter *reporter, struct error *err)
{
    const struct apply_options *options = reporter->context->options;
    if (options->on_done == NULL && !options->trace) {
        return true;
    }
    bool ok = report_progress(reporter, STATUS_RUNNING, err);
    user_exit_notify(reporter->context, STATUS_DONE);
    return ok;
}

bool report_ccd_tables(struct reporter *reporter, struct error *err)
{
    return ccd_register_update(&reporter->ccd_register, reporter->history->trail.synchtime, err);
}

bool report_load(struct reporter *reporter, const struct tally *tally, int64_t started, struct error *err)
{
    struct update update = update_start(reporter->context);
    trail_add_load(&reporter->history->trail, reporter->context, tally, started, &update.sql);
    add_member_states(reporter->context, &update);
    return update_send(&update, reporter->context->db.control, err);
}

/* The note goes to the source, since the control server may be a file that the load has locked. */
static void note_at_source(const struct context *context, size_t member, const char *assignments, struct arena *arena)
{
    struct error ignored;
    (void)!db_run(context->db.capture, &ignored, "UPDATE %C SET %R WHERE set_id = %S AND %R", "ibmsnap_pruncntl",
                  assignments, context->set->id,
                  member_condition(context->db.capture, &context->members[member], arena));
    arena_free(arena);
}

void report_load_progress(struct reporter *reporter, int64_t rows, int percent)
{
    const struct context *context = reporter->context;
    struct arena arena = {0};
    note_at_source(context, 0,
                   sql_format(context->db.capture, &arena, "load_rows = %l, load_percent = %d", rows, percent), &arena);
}

void report_member_progress(struct reporter *reporter, size_t member, int64_t rows, int percent, bool is_refresh)
{
    const struct context *context = reporter->context;
    struct arena arena = {0};
    note_at_source(context, member,
                   sql_format(context->db.capture, &arena,
                              "member_rows = %l, member_percent = %R, member_is_refreshed = %d", rows,
                              percent >= 0 ? text_of_integer(percent).text : "NULL", is_refresh),
                   &arena);
}

void report_end_of_progress(struct reporter *reporter)
{
    const struct context *context = reporter->context;
    struct error ignored;
    (void)!db_run(context->db.capture, &ignored,
                  "UPDATE %C SET load_rows = NULL, member_rows = NULL WHERE set_id = %S"
                  " AND (load_rows IS NOT NULL OR member_rows IS NOT NULL)",
                  "ibmsnap_pruncntl", context->set->id);
}

/* Leaves out the tables that have yet to take the changes since their load in ranges began. */
static const char *generations_at_position(const struct context *context, struct arena *arena)
{
    const struct checkpoint *checkpoint = &context->checkpoint;
    struct sql list = {.db = context->db.capture};
    sql_add(&list, "-1");
    for (size_t i = 0; i < checkpoint->count; i++) {
        const struct table_status *status = checkpoint_table(checkpoint, i);
        if (context_is_background(context) || sequence_is_zero(status->load_start) ||
            table_state(status) == TABLE_STREAMING) {
            sql_add(&list, ", %l", context->members[i].generation);
        }
    }
    return sql_finish(&list, arena);
}

/*
 * The source has a row for each member, so a large set writes there less often. A synchpoint of zeros or NULL belongs
 * to the hand-shake, and stays; so does that of a member which was redefined since the attempt began.
 */
static bool report_to_source(struct reporter *reporter, bool at_once, struct error *err)
{
    const struct context *context = reporter->context;
    const struct sequence *position = &context->checkpoint.position.sequence;
    int64_t interval = at_once ? 0 : 10 * MILLISECOND * (int64_t)context->table_map.count;
    if (clock_steady() < reporter->reported_to_source_at + interval ||
        !sequence_before(reporter->reported_to_source, *position)) {
        return true;
    }
    SCOPED(arena_free) struct arena arena = {0};
    reporter->reported_to_source = *position;
    reporter->reported_to_source_at = clock_steady();
    return db_run(context->db.capture, err,
                  "UPDATE %C SET synchpoint = %P, synchtime = %W WHERE set_id = %S AND route <> 'polled' AND "
                  "(synchpoint >= %P OR route = 'direct') AND generation IN (%R)",
                  "ibmsnap_pruncntl", position, reporter->history->trail.synchtime, context->set->id,
                  &first_real_sequence, generations_at_position(context, &arena));
}

static void add_set_progress(struct reporter *reporter, enum set_status status, struct update *update)
{
    struct heartbeat *heartbeat = &reporter->heartbeat;
    struct trail *trail = &reporter->history->trail;
    const struct sequence *position = &reporter->context->checkpoint.position.sequence;
    struct sql *sql = &update->sql;
    if (status != STATUS_RUNNING || reporter->has_unreported_cycle || sequence_before(reporter->reported, *position)) {
        sql_add(sql,
                "UPDATE %C SET lastsuccess = %W, synchpoint = %P, synchtime = %W WHERE %R AND synchpoint IS NOT NULL;",
                "ibmsnap_subs_set", clock_utc(), position, trail->synchtime, update->which_set);
        add_member_states(reporter->context, update);
        reporter->reported = *position;
        heartbeat->is_unpublished = true;
    }
    if (heartbeat->is_unreported || reporter->unreported_changes > 0) {
        sql_add(sql, "UPDATE %C SET applied = applied + %l", "ibmsnap_subs_set", reporter->unreported_changes);
        if (heartbeat->is_unreported) {
            sql_add(sql, ", heartbeat = %W, heartbeat_delay = %l", heartbeat->time, heartbeat->delay);
        }
        sql_add(sql, " WHERE %R;", update->which_set);
    }
    heartbeat->is_unreported = reporter->has_unreported_cycle = false;
    reporter->unreported_changes = 0;
    if (clock_steady() > trail->pruned_at + HOUR) {
        trail_add_pruning(trail, update->which_set, sql);
    }
    if (status != STATUS_RUNNING) {
        sql_add(sql, "UPDATE %C SET status = %d WHERE %R;", "ibmsnap_subs_set", status, update->which_set);
    }
}

/* A running set's error says which lock it is waiting for. */
static void add_lock_wait(struct context *context, struct update *update)
{
    const char *message = lock_waits_describe(context);
    if (!text_equal(message, context->set->error)) {
        sql_add(&update->sql, "UPDATE %C SET error = %S, hint = %S WHERE %R;", "ibmsnap_subs_set", message,
                message != NULL ? "let that session finish, or end it; the change is then made by itself" : NULL,
                update->which_set);
        context->set->error = message != NULL ? arena_text(&context->arena, message) : NULL;
    }
}

bool report_progress(struct reporter *reporter, enum set_status status, struct error *err)
{
    struct context *context = reporter->context;
    struct heartbeat *heartbeat = &reporter->heartbeat;
    struct trail *trail = &reporter->history->trail;
    struct update update = update_start(context);
    bool is_last = status != STATUS_RUNNING;
    bool trail_is_due = is_last || clock_utc() >= trail->since + TRAIL_INTERVAL ||
                        (heartbeat->published->longest_idle != 0 && trail->tally.refreshed);
    if (!context_is_background(context)) {
        add_set_progress(reporter, status, &update);
        add_lock_wait(context, &update);
    }
    if (trail_is_due) {
        trail_add_pending(trail, context, status, &update.sql);
    }
    return update_send(&update, context->db.control, err) &&
           (is_last || heartbeat_publish(heartbeat, heartbeat_state(heartbeat, true), err)) &&
           report_watermark(reporter, is_last, err) &&
           (!trail_is_due || ccd_source_report(context, trail->synchtime, err)) &&
           report_to_source(reporter, is_last, err);
}

bool report_cycle(struct reporter *reporter, struct error *err)
{
    const struct context *context = reporter->context;
    struct update update = update_start(context);
    if (context->cycle->event_time != 0) {
        sql_add(&update.sql, "UPDATE %C SET last_event = %W WHERE %R;", "ibmsnap_subs_set", context->cycle->event_time,
                update.which_set);
    }
    if (context->set->activate == SET_ONCE) {
        sql_add(&update.sql, "UPDATE %C SET activate = %d WHERE %R AND activate = %d;", "ibmsnap_subs_set",
                SET_INACTIVE, update.which_set, SET_ONCE);
    }
    return update_send(&update, context->db.control, err);
}

void report_interruption(struct reporter *reporter, enum apply_state state)
{
    struct error ignored;
    if (reporter->has_started) {
        (void)!report_progress(reporter, set_is_continuous(reporter->context->set) ? STATUS_DONE : STATUS_MORE,
                               &ignored);
    }
    heartbeat_end(&reporter->heartbeat, state);
}

void report_failure(struct reporter *reporter, const struct error *failure)
{
    const struct context *context = reporter->context;
    struct db *control = context->db.control;
    struct update update = update_start(context);
    struct error ignored;
    sql_add(&update.sql, "%R;", set_failure_sql(control, context->set, failure, &update.arena));
    trail_add_failure(&reporter->history->trail, context, failure->message, &update.sql);
    reporter->history->trail.since = 0;
    control->driver->sql->rollback(control);
    (void)update_send(&update, control, &ignored);
    heartbeat_end(&reporter->heartbeat, APPLY_FAILED);
}
