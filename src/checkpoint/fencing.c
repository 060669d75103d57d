#include "checkpoint/fencing.h"

#include "checkpoint/row_updates.h"
#include "db/script.h"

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
bool fencing_store_load(const struct checkpoint *checkpoint, struct db *db, size_t member,
                        const struct table_event *event, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    bool is_in_ranges = event != NULL && event->kind != EVENT_LOADED && event->kind != EVENT_ADOPTED;
    const char *assignments = event != NULL ? row_updates_of_event(db, event, &arena) : "cut = NULL";
    const char *which = sql_format(db, &arena, "set_id = %S AND %R%R", checkpoint->set->id,
                                   member_condition(db, &checkpoint->members[member], &arena),
                                   is_in_ranges ? " AND load_start IS NOT NULL" : "");
    int64_t token = 0;
    return db_number(db, &token, err, "UPDATE %C SET %R WHERE %R; SELECT loader FROM %C WHERE %R", "spillway_member",
                     assignments, which, "spillway_member", which) &&
           (token == checkpoint->fencing_token ||
            error_set(err, ERROR_RESTART, "another process has taken over the load"));
}

bool fencing_store_loads(const struct checkpoint *checkpoint, struct db *db, const size_t *members,
                         const struct table_event *events, size_t count, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct script script = {.db = db};
    SCOPED(sql_free) struct sql any = {.db = db};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const char *which = member_condition(db, &checkpoint->members[members[i]], &arena);
        sql_add(&any, "%R(%R)", i > 0 ? " OR " : "", which);
        ok = script_add(&script, err, "UPDATE %C SET %R WHERE set_id = %S AND %R", "spillway_member",
                        events != NULL ? row_updates_of_event(db, &events[i], &arena) : "cut = NULL",
                        checkpoint->set->id, which);
    }
    int64_t ours = 0;
    return script_end(&script, ok, err) &&
           db_number(db, &ours, err, "SELECT count(*) FROM %C WHERE set_id = %S AND loader = %l AND (%R)",
                     "spillway_member", checkpoint->set->id, checkpoint->fencing_token, sql_text(&any)) &&
           (ours == (int64_t)count || error_set(err, ERROR_RESTART, "another process has taken over the load"));
}

bool fencing_pause_load(const struct checkpoint *checkpoint, size_t member, const char *progress, struct sequence until,
                        struct error *err)
{
    struct db *db = checkpoint->db;
    const struct table_event paused = {EVENT_LOAD_PAUSED, .overlap_until = until, .progress = progress};
    return db_end(db, db_begin(db, DB_WRITE, err) && fencing_store_load(checkpoint, db, member, &paused, err), err);
}
