#include "checkpoint/fencing.h"

#include "checkpoint/row_updates.h"

bool fencing_admit_writers(struct checkpoint *checkpoint, struct error *err)
{
    return UPDATE_SET(checkpoint->db, checkpoint->set, err, "writer = %l", checkpoint->fencing_token);
}

/* The update locks the set's row, so the token cannot change before the transaction ends. */
bool fencing_check_writer(const struct checkpoint *checkpoint, struct db *db, const struct sequence *ahead,
                          struct error *err)
{
    const char *id = checkpoint->set->id;
    int64_t writer = 0;
    return db_number(db, &writer, err,
                     "UPDATE %C SET ahead = coalesce(%P, ahead) WHERE set_id = %S;"
                     "SELECT writer FROM %C WHERE set_id = %S",
                     "spillway_position", ahead, id, "spillway_position", id) &&
           (writer ==
                (checkpoint_is_background(checkpoint) ? checkpoint->background_token : checkpoint->fencing_token) ||
            error_set(err, ERROR_RETRY, "another process has taken over the set"));
}

/*
 * A successor changes the token before it empties the table. A command that asks for a new load clears load_start,
 * which a load in ranges then no longer finds.
 */
bool fencing_store_load(const struct checkpoint *checkpoint, struct db *db, const struct load_record *records,
                        size_t count, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct sql updates = {.db = db};
    struct sql any = {.db = db};
    const char *id = checkpoint->set->id;
    for (size_t i = 0; i < count; i++) {
        const struct table_event *event = records[i].is_incomplete ? NULL : &records[i].event;
        bool is_in_ranges = event != NULL && event->kind != EVENT_LOADED && event->kind != EVENT_ADOPTED;
        const char *which =
            arena_format(&arena, "%s%s", member_condition(db, &checkpoint->members[records[i].member], &arena),
                         is_in_ranges ? " AND load_start IS NOT NULL" : "");
        sql_add(&updates, "UPDATE %C SET %R WHERE set_id = %S AND %R;", "spillway_member",
                event != NULL ? row_updates_of_event(db, event, &arena) : "cut = NULL", id, which);
        sql_add(&any, "%R(%R)", i > 0 ? " OR " : "", which);
    }
    int64_t ours = 0;
    return db_number(db, &ours, err, "%R SELECT count(*) FROM %C WHERE set_id = %S AND loader = %l AND (%R)",
                     sql_finish(&updates, &arena), "spillway_member", id, checkpoint->fencing_token,
                     sql_finish(&any, &arena)) &&
           (ours == (int64_t)count || error_set(err, ERROR_RESTART, "another process has taken over the load"));
}

bool fencing_pause_load(const struct checkpoint *checkpoint, size_t member, const char *progress, struct sequence until,
                        struct error *err)
{
    struct db *db = checkpoint->db;
    const struct table_event paused = {EVENT_LOAD_PAUSED, .overlap_until = until, .progress = progress};
    return db_end(db,
                  db_begin(db, DB_WRITE, err) &&
                      fencing_store_load(checkpoint, db, &(struct load_record){member, .event = paused}, 1, err),
                  err);
}
