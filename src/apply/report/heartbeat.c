#include "apply/report/heartbeat.h"

#include "apply/sink/sink.h"
#include "catalog/tables.h"

#define PUBLISHING_INTERVAL (3 * SECOND)
#define PUBLISHING_TIMEOUT (2 * SECOND)
#define CLOCK_INTERVAL MINUTE

static int64_t earlier(int64_t time, int64_t bound)
{
    return bound != 0 && bound < time ? bound : time;
}

/* While a member is loaded apart from the others, the set's heartbeat does not advance. */
static int64_t held_back_at(const struct context *context)
{
    const struct set *set = context->set;
    return !context_lacks_tables(context) ? 0 : set->heartbeat != 0 ? set->heartbeat : set->lastrun;
}

static void beat(struct heartbeat *heartbeat, int64_t time)
{
    int64_t now = clock_utc();
    time = earlier(time, now);
    if (time > heartbeat->reached && !heartbeat->awaits_load && heartbeat->context->lock_waits->tables.count == 0) {
        heartbeat->reached = time;
        heartbeat->time = earlier(earlier(time, heartbeat->polled_at), heartbeat->upstream_time);
        heartbeat->time = earlier(heartbeat->time, held_back_at(heartbeat->context));
        heartbeat->delay = now - heartbeat->time;
        heartbeat->is_unreported = heartbeat->is_unpublished = true;
    }
}

/* A commit time that lies in the future says nothing of how old the change is, so only marks count then. */
void heartbeat_note(struct heartbeat *heartbeat, struct sequence reached, int64_t commit_time)
{
    heartbeat->next_progress_note = 0;
    if (commit_time != 0 && commit_time - heartbeat->source_clock.offset < clock_utc() + HEARTBEAT_SLACK) {
        beat(heartbeat, commit_time - heartbeat->source_clock.offset);
    }
    if (heartbeat->marked_at != 0 && !sequence_before(reached, heartbeat->mark)) {
        beat(heartbeat, heartbeat->marked_at);
        heartbeat->marked_at = 0;
    }
}

/* The note goes to the source, since the control server may be a file that the transaction has locked. */
void heartbeat_note_batch(struct heartbeat *heartbeat)
{
    const struct context *context = heartbeat->context;
    if (clock_steady() < heartbeat->next_progress_note) {
        return;
    }
    if (heartbeat->next_progress_note != 0 && !context_is_background(context)) {
        SCOPED(arena_free) struct arena arena = {0};
        struct error ignored;
        (void)!db_run(context->db.capture, &ignored, "UPDATE %C SET progress_time = %W WHERE set_id = %S AND %R",
                      "ibmsnap_pruncntl", clock_utc(), context->set->id,
                      member_condition(context->db.capture, context->members, &arena));
    }
    heartbeat->next_progress_note = clock_steady() + SET_HEARTBEAT_INTERVAL;
}

void heartbeat_expect(struct heartbeat *heartbeat, const struct read_goal *goal)
{
    struct db *db = heartbeat->context->db.source;
    const struct source_driver *source = db->driver->source;
    if (goal->has_mark) {
        heartbeat->mark = goal->mark;
        heartbeat->marked_at = source->holds_back != NULL && source->holds_back(db) ? 0 : goal->marked_at;
        heartbeat_note(heartbeat, heartbeat->context->checkpoint.position.sequence, 0);
    }
}

/* Some engines give whole seconds, so the offset is a lower bound. */
static bool read_clock(struct source_clock *clock, struct db *source, struct arena *arena, struct error *err)
{
    struct result row;
    int64_t asked_at = clock_utc();
    if (!db_query(source, arena, &row, err, "SELECT CURRENT_TIMESTAMP")) {
        return false;
    }
    int64_t time = value_time(result_value(&row, 0, 0));
    int64_t ahead = time - clock_utc();
    int64_t behind = asked_at - time - SECOND;
    clock->offset = ahead > 0 ? ahead : behind > 0 && time != 0 ? -behind : 0;
    clock->next_reading = clock_steady() + CLOCK_INTERVAL;
    return true;
}

static bool read_upstream(struct heartbeat *heartbeat, struct arena *arena, struct error *err)
{
    const struct context *context = heartbeat->context;
    struct upstream_sets upstream_sets;
    int64_t start = clock_steady();
    if (!freshness_read_upstream(context->db.source, arena, &upstream_sets, err)) {
        return false;
    }
    heartbeat->upstream =
        freshness_upstream_of_set(&upstream_sets, context->set->id, !context->options->once, context->members,
                                  context->table_map.count, &context->catalog.registrations);
    heartbeat->upstream_time = heartbeat->upstream.lag > 0 ? clock_utc() - heartbeat->upstream.lag : 0;
    const struct throttle_policy policy = {50, heartbeat->upstream.exists ? 0 : SET_HEARTBEAT_INTERVAL,
                                           .longest = SET_HEARTBEAT_INTERVAL};
    throttle_record(&heartbeat->upstream_readings, &policy, start, clock_steady() - start);
    return true;
}

/* Call before making a mark, so that no heartbeat claims more than the source had at the mark. */
static bool read_source(struct heartbeat *heartbeat, struct error *err)
{
    const struct context *context = heartbeat->context;
    SCOPED(arena_free) struct arena arena = {0};
    bool reads_clock =
        context->table_map.source_table_count > 0 && clock_steady() >= heartbeat->source_clock.next_reading;
    return context_is_background(context) ||
           ((!reads_clock || read_clock(&heartbeat->source_clock, context->db.source, &arena, err)) &&
            (!throttle_is_due(&heartbeat->upstream_readings) || read_upstream(heartbeat, &arena, err)));
}

/* A pooled set takes a turn only for its heartbeat if another set may be reading its target. */
static bool choose_interval(struct heartbeat *heartbeat, enum apply_state state, int64_t *interval, struct error *err)
{
    const struct context *context = heartbeat->context;
    struct publication *published = heartbeat->published;
    SCOPED(db_close_at) struct db *capture = NULL;
    bool ok = true;
    *interval = context->once || state > APPLY_SCHEDULED ? 0
                : context->is_bounded                    ? context->set->timing.interval
                                                         : SET_HEARTBEAT_INTERVAL;
    if (published->longest_idle != 0 && state == APPLY_RESTING) {
        ok = db_open(context->db.checkpoint->url, context->set->ccd_schema, DB_CAPTURE, DB_DEFERRED, &capture, err) &&
             catalog_has(capture, CONTROL_CAPTURE, &published->target_is_source, err);
        *interval = published->target_is_source ? SET_HEARTBEAT_INTERVAL : published->longest_idle;
    }
    return ok || err->kind == ERROR_STOP;
}

static bool publish(struct heartbeat *heartbeat, enum apply_state state, struct error *err)
{
    struct freshness freshness = {state, heartbeat->time, heartbeat->delay, .upstream = &heartbeat->upstream};
    heartbeat->published->state = state;
    heartbeat->published->time = clock_utc();
    heartbeat->is_unpublished = false;
    return choose_interval(heartbeat, state, &freshness.interval, err) &&
           freshness_write(heartbeat->context->db.checkpoint, heartbeat->context->set->id, &freshness, err);
}

static bool has_news(const struct heartbeat *heartbeat, enum apply_state state)
{
    return !context_is_background(heartbeat->context) && !heartbeat->context->set->is_to_master &&
           (state != heartbeat->published->state || heartbeat->is_unpublished);
}

bool heartbeat_publish(struct heartbeat *heartbeat, enum apply_state state, struct error *err)
{
    const struct publication *published = heartbeat->published;
    bool is_due = state != published->state || state == APPLY_SCHEDULED || state == APPLY_DONE ||
                  llabs(clock_utc() - published->time) >= PUBLISHING_INTERVAL;
    return !is_due || !has_news(heartbeat, state) || publish(heartbeat, state, err);
}

enum apply_state heartbeat_state(const struct heartbeat *heartbeat, bool holds_lock)
{
    holds_lock &= heartbeat->published->longest_idle == 0;
    return heartbeat->context->is_bounded ? (holds_lock ? APPLY_CYCLING : APPLY_SCHEDULED)
                                          : (holds_lock ? APPLY_FOLLOWING : APPLY_RESTING);
}

bool heartbeat_start(struct heartbeat *heartbeat, struct error *err)
{
    return read_source(heartbeat, err) && heartbeat_publish(heartbeat, heartbeat_state(heartbeat, true), err);
}

/* A set that fails at its source has not connected its sink yet. */
void heartbeat_end(struct heartbeat *heartbeat, enum apply_state state)
{
    struct context *context = heartbeat->context;
    struct error ignored;
    if (!has_news(heartbeat, state)) {
        return;
    }
    int64_t limit = task_limit_waits(PUBLISHING_TIMEOUT);
    if (context->db.checkpoint == NULL && state == APPLY_FAILED) {
        heartbeat->published->state = state;
        (void)!context->options->sink_type->connect(context, &ignored);
    }
    if (context->db.checkpoint != NULL) {
        context->db.checkpoint->driver->sql->rollback(context->db.checkpoint);
        (void)!publish(heartbeat, state, &ignored);
    }
    task_end_limit(limit);
}

/* A failure at the source is left for the reader to report, after it has delivered the earlier changes. */
bool heartbeat_poll(struct heartbeat *heartbeat, struct error *err)
{
    const struct context *context = heartbeat->context;
    if (context->is_bounded) {
        return true;
    }
    if (!read_source(heartbeat, err)) {
        return err->kind != ERROR_CANCELLED;
    }
    struct read_goal goal = {.has_mark = true, .marked_at = clock_utc()};
    if (heartbeat->marked_at != 0 || goal.marked_at < heartbeat->reached + SET_HEARTBEAT_INTERVAL) {
        return true;
    }
    if (context->table_map.source_table_count > 0 &&
        !(db_require_primary(context->db.source, false, err) &&
          context_mark_present(context, context->checkpoint.position.sequence, &goal.mark, err))) {
        return err->kind != ERROR_CANCELLED;
    }
    heartbeat_expect(heartbeat, &goal);
    return true;
}
