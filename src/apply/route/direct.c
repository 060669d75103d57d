/* The direct route: the set has a log of its own, and reads it itself. */
#include "apply/core/reload.h"
#include "apply/route/route.h"
#include "apply/route/subscription.h"
#include "base/fail_point.h"
#include "capture/source_log.h"

/* The reader finds all gaps but those caused by a switch to another log. */
static enum outcome find_gaps(struct context *context, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    struct position moved = checkpoint->position;
    if (!checkpoint_has_position(checkpoint) || context_is_background(context)) {
        return OUTCOME_CONTINUE;
    }
    if (!source_log_relocate(context->db.source, &moved, err)) {
        return OUTCOME_FAILED;
    }
    if (!sequence_before(checkpoint->position.sequence, moved.sequence)) {
        return OUTCOME_CONTINUE;
    }
    if (!reload_check_log_switch(context, checkpoint->position.sequence, err)) {
        return OUTCOME_FAILED;
    }
    source_log_report_move(context->db.source);
    return outcome_of(checkpoint_store_position(checkpoint, &moved, err));
}

static bool start_at(struct context *context, size_t member, struct sequence point, bool *is_kept, struct error *err)
{
    struct sequence position = context->checkpoint.position.sequence;
    (void)member;
    (void)err;
    *is_kept = checkpoint_has_position(&context->checkpoint) && sequence_epoch(point) == sequence_epoch(position) &&
               !sequence_before(point, position);
    return true;
}

/* The rows in ibmsnap_pruncntl come first, so that `remove` can find the log whenever Apply is killed. */
static bool join(struct context *context, struct error *err)
{
    struct db *source = context->db.source;
    const char *log = set_log_name(context->set, &context->arena);
    struct position start = context->checkpoint.position;
    if (!subscription_request_loads(context, NULL, err) ||
        !source_log_watch(source, log, context->table_map.source_tables, context->table_map.source_table_count, err)) {
        return false;
    }
    if (checkpoint_has_position(&context->checkpoint)) {
        return true;
    }
    if (!source->driver->source->start_log(source, log, sequence_epoch(start.sequence) + 1, &start, err)) {
        return false;
    }
    fail_point("direct.after_log_start");
    return checkpoint_store_position(&context->checkpoint, &start, err);
}

/*
 * The log has one reader, so a background load cannot catch up by itself. The set keeps its position, and with it the
 * log, until it can reread the log for the tables that were loaded meanwhile.
 */
static bool open_reader(struct context *context, struct read_goal *goal, struct reader **reader, struct error *err)
{
    struct checkpoint *checkpoint = &context->checkpoint;
    struct capture_settings settings;
    bool has_looked = false;
    if (context_is_background(context)) {
        return true;
    }
    /* The mark also carries a set that was just loaded past its sync positions, however quiet the source is. */
    *goal = (struct read_goal){.has_mark = true, .marked_at = clock_utc()};
    if (!capture_settings_read(context->db.capture, &settings, err) ||
        !context_log_pending_changes(context, &has_looked, err) ||
        !context_mark_present(context, checkpoint->position.sequence, &goal->mark, err)) {
        return false;
    }
    goal->until = context->is_bounded || checkpoint_loads_are_paused(checkpoint) ? goal->mark : (struct sequence){0};
    struct log_request request = {set_log_name(context->set, &context->arena),
                                  context->table_map.source_tables,
                                  context->table_map.source_table_count,
                                  checkpoint->position,
                                  goal->until,
                                  settings.compare_interval};
    if (!context->db.source->driver->source->open_log(context->db.source, &request, reader, err)) {
        return false;
    }
    checkpoint->keeps_position = context->has_deferred_tables;
    (*reader)->acknowledge = checkpoint->keeps_position ? NULL : (*reader)->acknowledge;
    return true;
}

const struct route direct_route = {.has_own_log = true,
                                   .encodings = ENCODINGS_ALIKE,
                                   .read_registrations = subscription_read_registrations,
                                   .find_gaps = find_gaps,
                                   .start_at = start_at,
                                   .join = join,
                                   .open_reader = open_reader};
