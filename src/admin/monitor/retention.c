#include "admin/monitor/retention.h"

#include "base/task.h"
#include "capture/queue/queue_cursor.h"
#include "capture/source_log.h"

#define BROKER_TIMEOUT (2 * SECOND)

enum {
    READER_SET_ID,
    READER_SCHEMA,
    READER_TABLE,
    READER_SYNCHPOINT,
    READER_OLDEST,
    READER_IS_POLLED
};

bool retention_read(struct retention *retention, struct arena *arena, struct error *err)
{
    struct db *data = retention->data;
    return registrations_read(retention->capture, arena, &retention->registrations, err) &&
           db_query(retention->capture, arena, &retention->readers, err,
                    "SELECT set_id, target_owner, target_table, p.synchpoint, CASE WHEN p.route = 'staged'"
                    " THEN r.cd_old_synchpoint WHEN r.source_structure = %d THEN r.ccd_old_synchpoint"
                    " ELSE t.old_synchpoint END, CASE WHEN p.route = 'polled' THEN 1 ELSE 0 END FROM %C p"
                    " LEFT JOIN %C r ON r.source_owner = p.source_owner AND r.source_table = p.source_table"
                    " LEFT JOIN %C q ON q.route = p.route LEFT JOIN %C t ON t.log_name = q.log_name"
                    " AND t.source_owner = p.source_owner AND t.source_table = p.source_table",
                    SOURCE_CCD, "ibmsnap_pruncntl", "ibmsnap_register", "spillway_queue", "spillway_queue_table") &&
           data->driver->source->list_logs(data, arena, &retention->logs, &retention->log_count, err);
}

const struct log_state *retention_find_log(const struct retention *retention, const char *name)
{
    for (size_t i = 0; i < retention->log_count; i++) {
        if (text_equal(retention->logs[i].name, name)) {
            return &retention->logs[i];
        }
    }
    return NULL;
}

/* NULL unless the row's member is active. */
static const struct member *member_of_row(const struct result *readers, size_t row, const struct direction *direction)
{
    for (size_t i = 0; i < direction->member_count; i++) {
        const struct member *member = &direction->members[i];
        if (member_has_target(member, result_text(readers, row, READER_SCHEMA),
                              result_text(readers, row, READER_TABLE))) {
            return member->state == MEMBER_ACTIVE ? member : NULL;
        }
    }
    return NULL;
}

/* Capture clears a member's synchpoint when it stops capturing the table. Zeros mean a pending start request. */
static bool has_missed_changes(const struct result *readers, size_t row, const struct direction *direction)
{
    struct sequence synchpoint = result_sequence(readers, row, READER_SYNCHPOINT);
    struct sequence oldest = result_sequence(readers, row, READER_OLDEST);
    bool is_cleared = !value_has_data(result_value(readers, row, READER_SYNCHPOINT));
    bool is_pruned = !sequence_before(synchpoint, first_real_sequence) && sequence_before(synchpoint, oldest);
    const struct member *member = is_cleared || is_pruned ? member_of_row(readers, row, direction) : NULL;
    if (member == NULL || !member_is_logged(member)) {
        return member != NULL && member->feed == FEED_CCD && !member->type->aggregates && is_pruned;
    }
    return set_is_captured(direction->set) && (is_cleared || sequence_before(direction->set->synchpoint, oldest));
}

/* Fetches every message only if the stream's count shows that some between its first and last are missing. */
static bool check_stream(struct queue_cursor *cursor, struct sequence position, struct sequence published,
                         bool *is_lost, struct error *err)
{
    const struct queue_state *state = &cursor->state;
    struct queue_slot next;
    struct queue_slot last;
    if (!queue_cursor_describe(cursor, err) || !queue_cursor_search(cursor, state->first, position, &next, err) ||
        !queue_cursor_fetch_last(cursor, &last, err)) {
        return false;
    }
    *is_lost = next.is_missing || sequence_before(position, next.message.from) || next.message.first < state->first ||
               (queue_cursor_owns(cursor, &last) && sequence_before(last.message.to, published));
    for (uint64_t number = next.message.first;
         !*is_lost && state->count < state->last + 1 - state->first && number <= state->last; number++) {
        struct queue_slot content;
        if (!queue_cursor_fetch(cursor, number, state->last, &content, err)) {
            return false;
        }
        *is_lost = content.is_missing;
    }
    return true;
}

static bool check_queue(const struct retention *retention, const struct servers *servers, const struct set *set,
                        struct sequence position, bool *is_lost, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct queue_row row;
    bool ok = queue_row_read(retention->capture, set->route, &arena, &row, err);
    if (ok && row.history != NULL && sequence_before(position, row.published)) {
        struct queue_cursor cursor;
        struct error ignored;
        int64_t start = clock_steady();
        int64_t limit = task_limit_waits(BROKER_TIMEOUT);
        (void)(queue_cursor_open(&cursor, servers, &row, &ignored) &&
               check_stream(&cursor, position, row.published, is_lost, &ignored));
        queue_close(cursor.queue);
        task_end_limit(limit);
        task_extend_limit(clock_steady() - start);
    }
    return ok;
}

/*
 * Detects a log that starts after its reader's position, as when a slot was advanced to free disk space. The log's
 * start trails Capture's position, so the position is read second.
 */
static bool check_log_start(const struct retention *retention, const struct set *set, const struct log_state *log,
                            struct sequence position, bool *is_lost, struct error *err)
{
    struct restart_point restart = {.position.sequence = position};
    if (set_is_captured(set) && !restart_point_read(retention->capture, set->route, &restart, err)) {
        return false;
    }
    *is_lost = !log->active && restart.position.sequence.low < log->first_place;
    return true;
}

/* A set in the middle of a cycle detects a gap itself, and its stored position is out of date. */
bool retention_check(const struct retention *retention, const struct servers *servers,
                     const struct direction *direction, bool *is_lost, struct error *err)
{
    const struct set *set = direction->set;
    const struct result *readers = &retention->readers;
    struct arena arena = {0};
    const struct log_state *log = retention_find_log(retention, set_log_name(set, &arena));
    arena_free(&arena);
    bool needs_log = false;
    for (size_t i = 0; i < direction->member_count; i++) {
        needs_log |= direction->members[i].state == MEMBER_ACTIVE && member_is_logged(&direction->members[i]);
    }
    *is_lost = needs_log && (log == NULL || log->is_lost);
    if (set->status == STATUS_RUNNING) {
        return true;
    }
    struct sequence position = set->synchpoint;
    for (size_t row = 0; row < readers->row_count; row++) {
        if (text_equal(result_text(readers, row, READER_SET_ID), set->id)) {
            bool is_in_log = result_integer(readers, row, READER_IS_POLLED) == 0;
            position =
                is_in_log ? sequence_later(position, result_sequence(readers, row, READER_SYNCHPOINT)) : position;
            *is_lost |= has_missed_changes(readers, row, direction);
        }
    }
    if (*is_lost || !needs_log) {
        return true;
    }
    /* A direct set that failed may not have stored its last position. */
    return ((set->status == STATUS_FAILED && !set_is_captured(set)) ||
            check_log_start(retention, set, log, position, is_lost, err)) &&
           (*is_lost || !route_is_queue(set->route) || check_queue(retention, servers, set, position, is_lost, err));
}
