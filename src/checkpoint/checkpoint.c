#include "checkpoint/checkpoint.h"

#include "checkpoint/fencing.h"
#include "checkpoint/row_updates.h"

bool checkpoint_needs_loads(const struct checkpoint *checkpoint)
{
    bool any = false;
    for (size_t i = 0; i < checkpoint->count; i++) {
        any |= !checkpoint_is_loaded(checkpoint, i);
    }
    return any;
}

bool checkpoint_loads_are_paused(const struct checkpoint *checkpoint)
{
    size_t begun = 0;
    size_t paused = 0;
    for (size_t i = 0; i < checkpoint->count; i++) {
        begun += table_load_has_begun(checkpoint_table(checkpoint, i));
        paused += table_load_is_paused(checkpoint_table(checkpoint, i));
    }
    return paused > 0 && paused == begun;
}

bool checkpoint_has_synced_table(const struct checkpoint *checkpoint)
{
    bool any = false;
    for (size_t i = 0; i < checkpoint->count; i++) {
        any |= !sequence_is_zero(checkpoint->sync_positions[i]);
    }
    return any;
}

struct sequence checkpoint_latest_sync(const struct checkpoint *checkpoint)
{
    struct sequence latest = checkpoint->ahead;
    for (size_t i = 0; i < checkpoint->count; i++) {
        latest = sequence_later(latest, checkpoint->sync_positions[i]);
    }
    return latest;
}

struct set_positions checkpoint_positions(const struct checkpoint *checkpoint)
{
    struct sequence latest = checkpoint_latest_sync(checkpoint);
    struct sequence earliest = latest;
    for (size_t i = 0; i < checkpoint->count; i++) {
        struct sequence synced = checkpoint->sync_positions[i];
        earliest = !sequence_is_zero(synced) && sequence_before(synced, earliest) ? synced : earliest;
    }
    return (struct set_positions){checkpoint->position.sequence, earliest, latest};
}

static const char *generations_of(const struct checkpoint *checkpoint, struct arena *arena)
{
    struct sql list = {.db = checkpoint->db};
    sql_add(&list, "-1");
    for (size_t i = 0; i < checkpoint->count; i++) {
        sql_add(&list, ", %l", checkpoint->members[i].generation);
    }
    return sql_finish(&list, arena);
}

void checkpoint_add_event(struct sql *updates, const struct set *set, const struct member *member,
                          const struct table_event *event)
{
    SCOPED(arena_free) struct arena arena = {0};
    sql_add(updates, "UPDATE %C SET %R WHERE set_id = %S AND %R;", "spillway_member",
            row_updates_of_event(updates->db, event, &arena), set->id, member_condition(updates->db, member, &arena));
}

bool checkpoint_store_event(struct db *db, const struct set *set, const struct member *member,
                            const struct table_event *event, struct error *err)
{
    SCOPED(sql_free) struct sql update = {.db = db};
    checkpoint_add_event(&update, set, member, event);
    return db_run(db, err, "%R", sql_text(&update));
}

void checkpoint_note(struct checkpoint *checkpoint, size_t member, const struct table_event *event)
{
    struct table_status *status = &checkpoint->tables[member].status;
    *status = table_transition(*status, event);
    checkpoint->sync_positions[member] = status->sync_position;
}

/* The load that a table now needs belongs to its present definition, and to this holder of the lock. */
bool checkpoint_record_in(struct script *script, struct checkpoint *checkpoint, size_t member,
                          const struct table_event *event, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const char *assignments = row_updates_of_event(checkpoint->db, event, &arena);
    checkpoint_note(checkpoint, member, event);
    if (event->kind == EVENT_RELOAD || event->kind == EVENT_GAP || event->kind == EVENT_RANGE_GAP ||
        event->kind == EVENT_RANGE_RELOAD) {
        checkpoint->tables[member].poll_token = NULL;
        assignments = sql_format(checkpoint->db, &arena, "%R, generation = %l, loader = %l", assignments,
                                 checkpoint->members[member].generation, checkpoint->fencing_token);
    }
    return row_updates_run(script, checkpoint, member, err, "%R", assignments);
}

bool checkpoint_record(struct checkpoint *checkpoint, size_t member, const struct table_event *event, struct error *err)
{
    return checkpoint_record_in(NULL, checkpoint, member, event, err);
}

/* EVENT_ADVANCED for all the tables that meet a condition, in one statement. */
static const char *advance_sql(const struct checkpoint *checkpoint, struct sequence point, const char *condition,
                               struct arena *arena)
{
    const struct table_event event = {EVENT_ADVANCED, .position = point};
    return sql_format(checkpoint->db, arena, "UPDATE %C SET %R WHERE set_id = %S AND cut < %P AND %R",
                      "spillway_member", row_updates_of_event(checkpoint->db, &event, arena), checkpoint->set->id,
                      &point, condition);
}

/* An aggregate is left out, since it uses the set's position. */
bool checkpoint_advance_tables(struct checkpoint *checkpoint, struct sequence point, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct sql condition = {.db = checkpoint->db};
    sql_add(&condition, "generation IN (-1");
    for (size_t i = 0; i < checkpoint->count; i++) {
        if (!member_is_polled(&checkpoint->members[i])) {
            checkpoint_note(checkpoint, i, &(struct table_event){EVENT_ADVANCED, .position = point});
            sql_add(&condition, ", %l", checkpoint->members[i].generation);
        }
    }
    sql_add(&condition, ")");
    return db_run(checkpoint->db, err, "%R", advance_sql(checkpoint, point, sql_finish(&condition, &arena), &arena));
}

static const char *position_sql(struct checkpoint *checkpoint, const struct position *position, const bool *has_rows,
                                struct arena *arena)
{
    struct sql sql = {.db = checkpoint->db};
    const char *id = checkpoint->set->id;
    for (size_t i = 0; has_rows != NULL && i < checkpoint->count; i++) {
        if (has_rows[i] != checkpoint->tables[i].status.has_rows) {
            sql_add(&sql, "UPDATE %C SET filled = %d WHERE set_id = %S AND %R;", "spillway_member", has_rows[i], id,
                    member_condition(checkpoint->db, &checkpoint->members[i], arena));
            checkpoint->tables[i].status.has_rows = has_rows[i];
        }
    }
    sql_add(&sql, "UPDATE %C SET intentseq = CASE WHEN intentseq < %l THEN %l ELSE intentseq END", "spillway_position",
            checkpoint->intent, checkpoint->intent);
    if (checkpoint->keeps_position) {
        const char *ours = arena_format(arena, "generation IN (%s)", generations_of(checkpoint, arena));
        sql_add(&sql, " WHERE set_id = %S; %R", id, advance_sql(checkpoint, position->sequence, ours, arena));
    } else {
        sql_add(&sql, ", commitseq = %P, token = %S, source_url = %S WHERE set_id = %S", &position->sequence,
                position->token, checkpoint->source_label, id);
    }
    return sql_finish(&sql, arena);
}

/* The changes that a paused load's table takes advance the load's start. */
static const char *advance_paused_loads(const struct checkpoint *checkpoint, struct sequence point, struct arena *arena)
{
    struct sql sql = {.db = checkpoint->db};
    for (size_t i = 0; i < checkpoint->count; i++) {
        if (table_load_is_paused(checkpoint_table(checkpoint, i))) {
            sql_add(&sql, "; UPDATE %C SET load_start = %P WHERE set_id = %S AND %R AND load_start < %P",
                    "spillway_member", &point, checkpoint->set->id,
                    member_condition(checkpoint->db, &checkpoint->members[i], arena), &point);
        }
    }
    return sql_finish(&sql, arena);
}

bool checkpoint_commit(struct checkpoint *checkpoint, const struct position *position, const bool *has_rows,
                       struct error *err)
{
    struct db *db = checkpoint->db;
    SCOPED(arena_free) struct arena arena = {0};
    const char *updates = sql_format(db, &arena, "%R%R", position_sql(checkpoint, position, has_rows, &arena),
                                     advance_paused_loads(checkpoint, position->sequence, &arena));
    bool ok = (!checkpoint_is_background(checkpoint) || fencing_check_writer(checkpoint, db, NULL, err)) &&
              db->driver->sql->commit(db, updates, err);
    if (ok) {
        checkpoint->position = *position;
        checkpoint->stored_source_url = checkpoint->source_label;
    }
    return ok;
}

bool checkpoint_commit_ahead(const struct checkpoint *checkpoint, struct db *db, struct sequence point,
                             const bool *has_rows, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(sql_free) struct sql sql = {.db = db};
    const char *id = checkpoint->set->id;
    sql_add(&sql, "UPDATE %C SET intentseq = %l WHERE set_id = %S AND intentseq < %l;", "spillway_position",
            checkpoint->intent, id, checkpoint->intent);
    for (size_t i = 0; i < checkpoint->count; i++) {
        if (!has_rows[i] && checkpoint->tables[i].status.has_rows) {
            sql_add(&sql, "UPDATE %C SET filled = 0 WHERE set_id = %S AND %R;", "spillway_member", id,
                    member_condition(db, &checkpoint->members[i], &arena));
        }
    }
    const char *ours = arena_format(&arena, "generation IN (%s)", generations_of(checkpoint, &arena));
    sql_add(&sql, "%R", advance_sql(checkpoint, point, ours, &arena));
    return fencing_check_writer(checkpoint, db, NULL, err) && db->driver->sql->commit(db, sql_text(&sql), err);
}

bool checkpoint_store_position(struct checkpoint *checkpoint, const struct position *position, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    checkpoint->position = *position;
    checkpoint->stored_source_url = checkpoint->source_label;
    return db_run(checkpoint->db, err, "%R", position_sql(checkpoint, position, NULL, &arena));
}

bool checkpoint_read_intent(struct db *db, const struct set *set, int64_t *intent, struct error *err)
{
    return db_number(db, intent, err, "SELECT intentseq FROM %C WHERE set_id = %S", "spillway_position", set->id);
}

bool checkpoint_raise_intent(struct db *db, const struct set *set, int64_t intent, struct error *err)
{
    return db_run(db, err, "UPDATE %C SET intentseq = %l WHERE set_id = %S AND intentseq < %l", "spillway_position",
                  intent, set->id, intent);
}

bool checkpoint_set_origin(struct db *db, struct error *err)
{
    int64_t tag = 0;
    return db->driver->source->set_origin(db, &tag, err) &&
           (tag == 0 ||
            db_run(db, err, "UPDATE %C SET claim = %l WHERE set_id = %S", "spillway_position", tag, db->origin_set_id));
}

bool checkpoint_store_intent(struct checkpoint *checkpoint, int64_t intent, struct error *err)
{
    checkpoint->intent = intent;
    return checkpoint_raise_intent(checkpoint->db, checkpoint->set, intent, err);
}

bool checkpoint_reset(struct checkpoint *checkpoint, const char *gap_cause, struct error *err)
{
    struct db *db = checkpoint->db;
    SCOPED(arena_free) struct arena arena = {0};
    enum table_event_kind loss = gap_cause != NULL ? EVENT_GAP : EVENT_RELOAD;
    checkpoint->position.token[0] = '\0';
    checkpoint->ahead = (struct sequence){0};
    for (size_t i = 0; i < checkpoint->count; i++) {
        bool is_synced = !sequence_is_zero(checkpoint->sync_positions[i]);
        checkpoint_note(checkpoint, i,
                        &(struct table_event){is_synced ? loss : EVENT_LOAD_ABANDONED, .cause = gap_cause});
    }
    return db_end(db,
                  db_begin(db, DB_WRITE, err) &&
                      UPDATE_SET(db, checkpoint->set, err, "token = NULL, ahead = NULL, generation = %l",
                                 checkpoint->set->generation) &&
                      db_run(db, err,
                             "UPDATE %C SET gap = %d, load_cause = %R, cut = NULL, loader = %l WHERE set_id = %S "
                             "AND cut IS NOT NULL",
                             "spillway_member", gap_cause != NULL, row_updates_load_cause(db, gap_cause, &arena),
                             checkpoint->fencing_token, checkpoint->set->id) &&
                      db_run(db, err, "UPDATE %C SET " FORGET_RANGES " WHERE set_id = %S AND load_start IS NOT NULL",
                             "spillway_member", checkpoint->set->id),
                  err);
}

bool checkpoint_store_source(struct checkpoint *checkpoint, const char *source_id, bool keeps_watermark,
                             struct error *err)
{
    if (checkpoint->stored_source_id == NULL) {
        return db_run(checkpoint->db, err, "INSERT INTO %C (set_id, source_id) VALUES (%S, %S)", "spillway_position",
                      checkpoint->set->id, source_id);
    }
    checkpoint->stored_source_url = keeps_watermark ? checkpoint->stored_source_url : NULL;
    return UPDATE_SET(checkpoint->db, checkpoint->set, err, "source_id = %S%R", source_id,
                      keeps_watermark ? "" : ", source_url = NULL, watermark = NULL");
}

bool checkpoint_store_generation(struct checkpoint *checkpoint, struct error *err)
{
    return UPDATE_SET(checkpoint->db, checkpoint->set, err, "generation = %l", checkpoint->set->generation);
}

/* In a transaction. The streaming tables get the former position as their sync position, so no change comes twice. */
static bool rewind_to(struct checkpoint *checkpoint, struct sequence point, struct error *err)
{
    struct sequence former = checkpoint->position.sequence;
    if (!sequence_before(point, former)) {
        return true;
    }
    for (size_t i = 0; i < checkpoint->count; i++) {
        if (table_state(checkpoint_table(checkpoint, i)) == TABLE_STREAMING) {
            checkpoint_note(checkpoint, i, &(struct table_event){EVENT_ADVANCED, .position = former});
        }
    }
    checkpoint->position.sequence = point;
    SCOPED(arena_free) struct arena arena = {0};
    return db_run(checkpoint->db, err, "%R", advance_sql(checkpoint, former, "behind = 0", &arena));
}

bool checkpoint_adopt(struct checkpoint *checkpoint, size_t member, const struct table_event *event, struct error *err)
{
    struct db *db = checkpoint->db;
    return db_end(db,
                  db_begin(db, DB_WRITE, err) && rewind_to(checkpoint, event->position, err) &&
                      checkpoint_record(checkpoint, member, event, err) &&
                      checkpoint_store_position(checkpoint, &checkpoint->position, err),
                  err);
}

bool checkpoint_join_tables_behind(struct checkpoint *checkpoint, struct error *err)
{
    struct db *db = checkpoint->db;
    struct sequence earliest = LAST_SEQUENCE;
    for (size_t i = 0; i < checkpoint->count; i++) {
        if (table_state(checkpoint_table(checkpoint, i)) == TABLE_CATCHING_UP &&
            sequence_before(checkpoint->sync_positions[i], earliest)) {
            earliest = checkpoint->sync_positions[i];
        }
    }
    if (sequence_equal(earliest, LAST_SEQUENCE)) {
        return true;
    }
    if (checkpoint_is_background(checkpoint)) {
        checkpoint->position.sequence = earliest;
        return true;
    }
    bool ok = db_begin(db, DB_WRITE, err) && rewind_to(checkpoint, earliest, err);
    for (size_t i = 0; ok && i < checkpoint->count; i++) {
        ok = !checkpoint_table(checkpoint, i)->is_behind ||
             checkpoint_record(checkpoint, i, &(struct table_event){.kind = EVENT_JOINED}, err);
    }
    return db_end(db, ok && checkpoint_store_position(checkpoint, &checkpoint->position, err), err);
}

bool checkpoint_store_table_generation(struct checkpoint *checkpoint, size_t member, struct error *err)
{
    return UPDATE_TABLE(checkpoint, member, err, "generation = %l", checkpoint->members[member].generation);
}

bool checkpoint_store_definition(struct script *script, const struct checkpoint *checkpoint, size_t member,
                                 int64_t hash, struct error *err)
{
    return row_updates_run(script, checkpoint, member, err, "definition = %l", hash);
}

bool checkpoint_store_poll_token(struct checkpoint *checkpoint, size_t member, const char *token, struct error *err)
{
    checkpoint->tables[member].poll_token = token;
    return UPDATE_TABLE(checkpoint, member, err, "polled = %S", token);
}

bool checkpoint_store_recovery_window(struct checkpoint *checkpoint, size_t member, const char *window,
                                      struct error *err)
{
    checkpoint->tables[member].recovery_window = window;
    return UPDATE_TABLE(checkpoint, member, err, "recovered = %S", window);
}

bool checkpoint_store_overwritten(struct checkpoint *checkpoint, size_t member, struct sequence until,
                                  struct error *err)
{
    checkpoint->tables[member].overwritten_until = until;
    return UPDATE_TABLE(checkpoint, member, err, "overwritten_until = %P", &until);
}

bool checkpoint_store_after_load(struct checkpoint *checkpoint, size_t member, const char *sql, struct error *err)
{
    checkpoint->tables[member].after_load = sql;
    return UPDATE_TABLE(checkpoint, member, err, "after_load = %S", sql);
}

bool checkpoint_store_needs_snapshot(struct checkpoint *checkpoint, size_t member, struct error *err)
{
    return UPDATE_TABLE(checkpoint, member, err, "needs_snapshot = %d", true);
}

bool checkpoint_store_refill(struct checkpoint *checkpoint, size_t member, struct error *err)
{
    return UPDATE_TABLE(checkpoint, member, err, "%R", "loader = coalesce(loader, 0) + 1");
}
