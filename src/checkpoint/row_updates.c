#include "checkpoint/row_updates.h"

bool row_updates_run(struct script *script, const struct checkpoint *checkpoint, size_t member, struct error *err,
                     const char *format, ...)
{
    SCOPED(sql_free) struct sql sql = {.db = checkpoint->db};
    va_list arguments;
    va_start(arguments, format);
    sql_add(&sql, "UPDATE %C SET ", "spillway_member");
    sql_add_arguments(&sql, format, arguments);
    sql_add(&sql, " WHERE set_id = %S AND target_owner = %S AND target_table = %S", checkpoint->set->id,
            checkpoint->members[member].target_schema, checkpoint->members[member].target_name);
    va_end(arguments);
    return script != NULL ? script_add(script, err, "%R", sql_text(&sql))
                          : db_run(checkpoint->db, err, "%R", sql_text(&sql));
}

const char *row_updates_load_cause(const struct db *db, const char *cause, struct arena *arena)
{
    return cause != NULL ? sql_format(db, arena, "coalesce(load_cause, %S)", cause) : "NULL";
}

const char *row_updates_of_event(const struct db *db, const struct table_event *event, struct arena *arena)
{
    const struct sequence *position = &event->position;
    switch (event->kind) {
    case EVENT_RELOAD:
    case EVENT_GAP:
        return sql_format(db, arena,
                          "cut = NULL, loaded_at = NULL, polled = NULL, gap = %d, load_cause = %R, " FORGET_RANGES,
                          event->kind == EVENT_GAP, row_updates_load_cause(db, event->cause, arena));
    case EVENT_RANGE_GAP:
        return sql_format(db, arena, "stale_ranges = %S, load_start = %P, overlap_until = %P, by_hand = 1",
                          event->stale_ranges, position, &event->overlap_until);
    case EVENT_RANGE_RELOAD:
        return sql_format(db, arena, "cut = NULL, loaded_at = NULL, load_start = %P, load_progress = %S", position,
                          event->progress);
    case EVENT_REDEFINED:
        return "defined_at = NULL, redefined = 1, load_progress = NULL";
    case EVENT_DEFERRED:
        return "behind = 1";
    case EVENT_LOAD_BEGUN:
    case EVENT_LOAD_ABANDONED:
        return sql_format(db, arena, "load_start = %P, load_progress = NULL, stale_ranges = NULL, overlap_until = NULL",
                          event->kind == EVENT_LOAD_BEGUN ? position : NULL);
    case EVENT_RANGE_LOADED:
        return sql_format(db, arena, "load_progress = %S", event->progress);
    case EVENT_LOAD_PAUSED:
        return sql_format(db, arena, "load_progress = %S, overlap_until = %P", event->progress, &event->overlap_until);
    case EVENT_LOADED:
        return sql_format(db, arena,
                          "cut = %P, loaded_at = %P, defined_at = coalesce(defined_at, %P), filled = %d, by_hand = 0,"
                          " gap = 0, load_cause = NULL, after_load = NULL, needs_snapshot = NULL, " FORGET_RANGES,
                          position, position, position, event->has_rows);
    case EVENT_ADOPTED:
        return sql_format(db, arena,
                          "cut = %P, defined_at = coalesce(defined_at, %P), filled = %d, by_hand = 1, gap = 0,"
                          " load_cause = NULL, behind = %d, overlap_until = %P, " FORGET_RANGES,
                          position, position, event->has_rows, event->in_background, &event->overlap_until);
    case EVENT_LOADED_IN_RANGES:
        return sql_format(
            db, arena,
            "cut = %P, loaded_at = %P, defined_at = coalesce(defined_at, %P), filled = %d, by_hand = 1,"
            " gap = 0, load_cause = NULL, after_load = NULL, behind = %R, overlap_until = %P, load_progress = NULL,"
            " stale_ranges = NULL",
            position, position, position, event->has_rows, event->in_background ? "1" : "behind",
            &event->overlap_until);
    case EVENT_REPAIRED:
        return sql_format(db, arena, "cut = %P, filled = %d", position, event->has_rows);
    case EVENT_ADVANCED:
        return sql_format(db, arena, "cut = CASE WHEN cut < %P THEN %P ELSE cut END", position, position);
    case EVENT_JOINED:
        break;
    }
    return "behind = 0";
}
