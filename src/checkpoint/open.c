#include "checkpoint/open.h"

#include "catalog/tables.h"
#include "checkpoint/pause_point.h"
#include "checkpoint/row_updates.h"

enum {
    SET_WRITER,
    SET_PAUSE,
    SET_SEQUENCE,
    SET_TOKEN,
    SET_AHEAD,
    SET_INTENT,
    SET_GENERATION,
    SET_SOURCE_ID,
    SET_SOURCE_URL
};

enum {
    ROW_GENERATION = 2,
    ROW_SYNC_POSITION,
    ROW_DEFINED_AT,
    ROW_OVERLAP_UNTIL,
    ROW_BY_HAND,
    ROW_BEHIND,
    ROW_GAP,
    ROW_FILLED,
    ROW_REDEFINED,
    ROW_DEFINITION,
    ROW_AFTER_LOAD,
    ROW_POLLED,
    ROW_RECOVERED,
    ROW_OVERWRITTEN_UNTIL,
    ROW_LOAD_CAUSE,
    ROW_LOAD_START,
    ROW_LOAD_PROGRESS,
    ROW_NEEDS_SNAPSHOT,
    ROW_STALE_RANGES,
    ROW_AWAITS_KEY,
    ROW_LOOSE_COLUMNS
};

/* The update waits for a killed predecessor's load that is still committing. */
static bool fence_loads(struct checkpoint *checkpoint, struct error *err)
{
    const char *id = checkpoint->set->id;
    int64_t unloaded = 0;
    return db_number(checkpoint->db, &unloaded, err,
                     "SELECT count(*) FROM %C WHERE set_id = %S AND cut IS NULL AND polled IS NULL", "spillway_member",
                     id) &&
           (unloaded == 0 || db_run(checkpoint->db, err,
                                    "UPDATE %C SET loader = %l WHERE set_id = %S AND cut IS NULL AND polled IS NULL",
                                    "spillway_member", checkpoint->fencing_token, id));
}

static bool query_position(struct checkpoint *checkpoint, struct arena *arena, struct result *row, struct error *err)
{
    return db_query(checkpoint->db, arena, row, err,
                    "SELECT writer, hold, commitseq, coalesce(token, ''), ahead, intentseq, generation, source_id,"
                    " source_url FROM %C WHERE set_id = %S",
                    "spillway_position", checkpoint->set->id);
}

/* The update waits for an agent, a background load or a repair that is still committing. */
static bool read_position(struct checkpoint *checkpoint, struct arena *arena, struct error *err)
{
    struct result row;
    if (!query_position(checkpoint, arena, &row, err)) {
        return false;
    }
    if (row.row_count == 0) {
        return true;
    }
    if ((result_integer(&row, 0, SET_WRITER) != 0 || result_integer(&row, 0, SET_PAUSE) != PAUSE_NONE) &&
        !((checkpoint_is_background(checkpoint)
               ? UPDATE_SET(checkpoint->db, checkpoint->set, err, "%R", "writer = writer")
               : UPDATE_SET(checkpoint->db, checkpoint->set, err, "writer = NULL, hold = %d", PAUSE_NONE)) &&
          query_position(checkpoint, arena, &row, err))) {
        return false;
    }
    checkpoint->position.sequence = result_sequence(&row, 0, SET_SEQUENCE);
    (void)snprintf(checkpoint->position.token, TOKEN_SIZE, "%s", result_text(&row, 0, SET_TOKEN));
    struct sequence ahead = result_sequence(&row, 0, SET_AHEAD);
    if (!checkpoint_is_background(checkpoint) && sequence_before(checkpoint->position.sequence, ahead)) {
        checkpoint->ahead = ahead;
    }
    checkpoint->intent = result_integer(&row, 0, SET_INTENT);
    checkpoint->generation = result_integer(&row, 0, SET_GENERATION);
    checkpoint->stored_source_id = result_text(&row, 0, SET_SOURCE_ID);
    checkpoint->stored_source_url = result_text(&row, 0, SET_SOURCE_URL);
    return true;
}

static struct table_checkpoint table_of_row(const struct member *member, const struct result *rows, size_t row)
{
    return (struct table_checkpoint){
        .status = {.is_logged = member_is_logged(member),
                   .declared = member->state,
                   .sync_position = result_sequence(rows, row, ROW_SYNC_POSITION),
                   .defined_at = result_sequence(rows, row, ROW_DEFINED_AT),
                   .overlap_until = result_sequence(rows, row, ROW_OVERLAP_UNTIL),
                   .load_start = result_sequence(rows, row, ROW_LOAD_START),
                   .may_overlap = result_integer(rows, row, ROW_BY_HAND) != 0,
                   .is_behind = result_integer(rows, row, ROW_BEHIND) != 0,
                   .has_gap = result_integer(rows, row, ROW_GAP) != 0,
                   .has_rows = result_integer(rows, row, ROW_FILLED) != 0,
                   .is_redefined = result_integer(rows, row, ROW_REDEFINED) != 0,
                   .load_cause = result_text(rows, row, ROW_LOAD_CAUSE),
                   .stale_ranges = result_text(rows, row, ROW_STALE_RANGES),
                   .load_progress = result_text(rows, row, ROW_LOAD_PROGRESS)},
        .looseness = {result_integer(rows, row, ROW_AWAITS_KEY) != 0, result_text(rows, row, ROW_LOOSE_COLUMNS)},
        .generation = result_integer(rows, row, ROW_GENERATION),
        .definition_hash = *result_value(rows, row, ROW_DEFINITION),
        .after_load = result_text(rows, row, ROW_AFTER_LOAD),
        .needs_snapshot = result_integer(rows, row, ROW_NEEDS_SNAPSHOT) != 0,
        .poll_token = result_text(rows, row, ROW_POLLED),
        .recovery_window = result_text(rows, row, ROW_RECOVERED),
        .overwritten_until = result_sequence(rows, row, ROW_OVERWRITTEN_UNTIL)};
}

/* After a manual load, a stored sync position says nothing about the table's rows. */
static bool forget_position_before_manual_load(const struct checkpoint *checkpoint, size_t number, struct error *err)
{
    const struct member *member = &checkpoint->members[number];
    struct table_checkpoint *table = &checkpoint->tables[number];
    if (table->generation == member->generation && sequence_is_zero(member->load_point) &&
        !sequence_is_zero(table->status.sync_position)) {
        error_set(err, ERROR_STOP,
                  "column member_state is 'H' in the row of ibmsnap_subs_membr for target table %s, but there is no "
                  "load_point",
                  member->target_name);
        return error_hint(err, "set it back to A; to load the table by hand, run `spillway load begin %s %s`",
                          member->set_arguments, shell_word(member->target_name).text);
    }
    table->status.sync_position = (struct sequence){0};
    return true;
}

static bool read_tables(struct checkpoint *checkpoint, struct arena *arena, struct error *err)
{
    struct result rows;
    if (!db_query(
            checkpoint->db, arena, &rows, err,
            "SELECT target_owner, target_table, generation, cut, defined_at,"
            " CASE WHEN by_hand = 1 OR load_progress IS NOT NULL THEN overlap_until END,"
            " by_hand, behind, gap, filled, redefined, definition,"
            " after_load, polled, recovered, overwritten_until, load_cause, load_start, load_progress, needs_snapshot,"
            " stale_ranges, awaits_key, loose_columns FROM %C WHERE set_id = %S ORDER BY 1, 2",
            "spillway_member", checkpoint->set->id)) {
        return false;
    }
    for (size_t i = 0, row = 0; i < checkpoint->count; i++) {
        const struct member *member = &checkpoint->members[i];
        if (!member_find_row(&rows, member, &row)) {
            error_set(err, ERROR_STOP, "spillway_member at the target does not show table %s as this set's",
                      member->target_name);
            return error_hint(err, "run `spillway member drop %s %s`, and add the member again with --replace",
                              member->set_arguments, shell_word(member->target_name).text);
        }
        checkpoint->tables[i] = table_of_row(member, &rows, row);
        if (member->state == MEMBER_MANUALLY_LOADED && !forget_position_before_manual_load(checkpoint, i, err)) {
            return false;
        }
        checkpoint->sync_positions[i] = checkpoint->tables[i].status.sync_position;
    }
    return true;
}

bool checkpoint_open(struct checkpoint *checkpoint, struct arena *arena, struct error *err)
{
    checkpoint->fencing_token = catalog_new_generation();
    checkpoint->tables = ARENA_NEW(arena, struct table_checkpoint, checkpoint->count);
    checkpoint->sync_positions = ARENA_NEW(arena, struct sequence, checkpoint->count);
    return fence_loads(checkpoint, err) && read_position(checkpoint, arena, err) && read_tables(checkpoint, arena, err);
}
