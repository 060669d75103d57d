#include "checkpoint/pause_point.h"

const char *pause_point_lock_name(const char *set_id, struct arena *arena)
{
    return arena_format(arena, "hold_%s", set_id);
}

bool pause_point_read(struct db *target, const char *set_id, struct pause_point *pause, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    bool ok = db_query(target, &arena, &row, err, "SELECT hold, hold_point, commitseq FROM %C WHERE set_id = %S",
                       "spillway_position", set_id);
    *pause = ok && row.row_count > 0 ? (struct pause_point){(enum pause_state)result_integer(&row, 0, 0),
                                                            result_sequence(&row, 0, 1), result_sequence(&row, 0, 2)}
                                     : (struct pause_point){PAUSE_NONE};
    return ok;
}

bool pause_point_request(struct db *target, const char *set_id, enum pause_state unless, struct error *err)
{
    return db_run(target, err, "UPDATE %C SET hold = %d WHERE set_id = %S AND hold <> %d AND hold <> %d",
                  "spillway_position", PAUSE_REQUESTED, set_id, PAUSE_REPAIRED, (int)unless);
}

bool pause_point_move(struct db *target, const char *set_id, enum pause_state from, enum pause_state to,
                      struct error *err)
{
    return db_run(target, err, "UPDATE %C SET hold = %d WHERE set_id = %S AND hold = %d", "spillway_position", (int)to,
                  set_id, (int)from);
}

bool pause_point_set(struct db *target, const char *set_id, enum pause_state to, struct sequence point,
                     struct error *err)
{
    return db_run(target, err, "UPDATE %C SET hold = %d, hold_point = %P WHERE set_id = %S AND hold = %d",
                  "spillway_position", (int)to, &point, set_id, PAUSE_STOPPED);
}

bool pause_point_arrive(struct db *target, const char *set_id, struct sequence point, struct error *err)
{
    return db_run(target, err, "UPDATE %C SET hold = %d WHERE set_id = %S AND hold = %d AND hold_point = %P",
                  "spillway_position", PAUSE_ARRIVED, set_id, PAUSE_ADVANCING, &point);
}
