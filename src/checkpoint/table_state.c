#include "checkpoint/table_state.h"

enum table_state table_state(const struct table_status *status)
{
    if (!status->is_logged) {
        return TABLE_POLLED;
    }
    if (!sequence_is_zero(status->sync_position)) {
        return status->is_behind ? TABLE_CATCHING_UP : TABLE_STREAMING;
    }
    switch (status->declared) {
    case MEMBER_DROPPED:
        return TABLE_DROPPED;
    case MEMBER_WAITING:
        return TABLE_AWAITS_MANUAL_LOAD;
    case MEMBER_MANUALLY_LOADED:
        return TABLE_LOADED_MANUALLY;
    default:
        return status->is_behind ? TABLE_LOADING_IN_BACKGROUND : TABLE_NEEDS_LOAD;
    }
}

static struct table_status synced(struct table_status status, const struct table_event *event)
{
    status.sync_position = event->position;
    status.defined_at = sequence_is_zero(status.defined_at) ? event->position : status.defined_at;
    status.may_overlap = event->kind != EVENT_LOADED;
    status.load_start = event->kind == EVENT_LOADED_IN_RANGES ? event->position : (struct sequence){0};
    status.has_rows = event->has_rows;
    status.has_gap = false;
    status.load_cause = status.stale_ranges = status.load_progress = NULL;
    status.declared = MEMBER_ACTIVE;
    return status;
}

struct table_status table_transition(struct table_status status, const struct table_event *event)
{
    switch (event->kind) {
    case EVENT_RELOAD:
    case EVENT_GAP:
        status.sync_position = status.load_start = (struct sequence){0};
        status.stale_ranges = status.load_progress = NULL;
        status.has_gap = event->kind == EVENT_GAP;
        /* The first cause stays, since later ones are usually its effects. */
        status.load_cause = event->cause != NULL && status.load_cause != NULL ? status.load_cause : event->cause;
        status.declared = status.declared == MEMBER_MANUALLY_LOADED && !status.has_gap ? status.declared : MEMBER_NEW;
        break;
    case EVENT_RANGE_GAP:
        status.stale_ranges = event->stale_ranges;
        status.load_start = event->position;
        status.overlap_until = event->overlap_until;
        status.may_overlap = true;
        break;
    case EVENT_RANGE_RELOAD:
        status.sync_position = (struct sequence){0};
        status.load_start = event->position;
        status.load_progress = event->progress;
        status.declared = MEMBER_NEW;
        break;
    case EVENT_REDEFINED:
        status.defined_at = (struct sequence){0};
        status.is_redefined = true;
        status.load_progress = NULL;
        break;
    case EVENT_DEFERRED:
        status.is_behind = true;
        break;
    case EVENT_LOAD_BEGUN:
    case EVENT_LOAD_ABANDONED:
        status.load_start = event->kind == EVENT_LOAD_BEGUN ? event->position : (struct sequence){0};
        status.overlap_until = (struct sequence){0};
        status.stale_ranges = status.load_progress = NULL;
        break;
    case EVENT_RANGE_LOADED:
        status.load_progress = event->progress;
        break;
    case EVENT_LOAD_PAUSED:
        status.load_progress = event->progress;
        status.overlap_until = event->overlap_until;
        break;
    case EVENT_LOADED:
        return synced(status, event);
    case EVENT_ADOPTED:
        status.overlap_until = event->overlap_until;
        status.is_behind = event->in_background;
        return synced(status, event);
    case EVENT_LOADED_IN_RANGES:
        status.overlap_until = event->overlap_until;
        status.is_behind |= event->in_background;
        return synced(status, event);
    case EVENT_REPAIRED:
        status.sync_position = event->position;
        status.has_rows = event->has_rows;
        break;
    case EVENT_ADVANCED:
        if (!sequence_is_zero(status.sync_position)) {
            status.sync_position = sequence_later(status.sync_position, event->position);
        }
        break;
    case EVENT_JOINED:
        status.is_behind = false;
        break;
    }
    return status;
}

bool table_load_has_begun(const struct table_status *status)
{
    return table_needs_rows(status) && status->load_progress != NULL;
}

bool table_load_is_paused(const struct table_status *status)
{
    return table_load_has_begun(status) && sequence_before(status->load_start, status->overlap_until);
}

struct sequence table_stream_start(const struct table_status *status)
{
    if (!table_needs_rows(status)) {
        return status->sync_position;
    }
    return table_load_is_paused(status) ? status->load_start : LAST_SEQUENCE;
}

bool table_overlaps(const struct table_status *status, struct sequence set_position)
{
    bool is_past = !sequence_is_zero(status->overlap_until) && sequence_before(status->overlap_until, set_position);
    return table_load_is_paused(status) || status->stale_ranges != NULL ||
           (status->may_overlap && (status->is_behind || !is_past));
}

bool table_ranges_overlap(const struct table_status *status, struct sequence set_position)
{
    if (table_needs_rows(status)) {
        return table_load_is_paused(status);
    }
    struct sequence reached =
        status->is_behind ? status->sync_position : sequence_later(status->sync_position, set_position);
    return !sequence_is_zero(status->load_start) && sequence_before(reached, status->overlap_until);
}

/* A table shows as loading until the set has reached its sync position, unless no other table is further back. */
enum member_state table_shown_state(const struct table_status *status, enum member_state shown,
                                    const struct set_positions *set)
{
    if (table_needs_rows(status) || status->stale_ranges != NULL) {
        return MEMBER_LOADING;
    }
    if (table_state(status) == TABLE_CATCHING_UP ||
        (shown == MEMBER_CATCHING_UP && sequence_before(set->position, set->latest))) {
        return MEMBER_CATCHING_UP;
    }
    bool is_ahead = sequence_before(sequence_later(set->position, set->earliest), status->sync_position) ||
                    table_ranges_overlap(status, set->position);
    return is_ahead && shown != MEMBER_ACTIVE ? MEMBER_LOADING : MEMBER_ACTIVE;
}
