#include "apply/history.h"
#include "apply/hold.h"
#include "apply/run.h"
#include "base/log.h"
#include "db/fragment.h"

size_t run_count_loaded(const struct run *run)
{
    size_t loaded = 0;
    for (size_t i = 0; i < run->binding.count; i++) {
        loaded += !sequence_is_zero(run->cuts[i]);
    }
    return loaded;
}

bool run_needs_loads(const struct run *run)
{
    bool any = false;
    for (size_t i = 0; i < run->binding.count; i++) {
        any |= !run_is_loaded(run, i);
    }
    return any;
}

const char *run_generations(const struct run *run, struct arena *arena)
{
    struct sql list = {.db = run->target};
    sql_add(&list, "-1");
    for (size_t i = 0; i < run->binding.count; i++) {
        sql_add(&list, ", %l", run->members[i].generation);
    }
    return sql_finish(&list, arena);
}

const struct registration *run_registration(const struct run *run, size_t member)
{
    return registrations_find(&run->registrations, run->members[member].source_schema,
                              run->members[member].source_name);
}

bool run_check_refresh(const struct run *run, size_t member, struct error *err)
{
    const struct member *defined = &run->members[member];
    const struct registration *registration = run_registration(run, member);
    const char *label = run->binding.outlines[member].source->label;
    if (run->standings[member].has_gap && run->set.is_way_back) {
        error_set(err, ERROR_STOP,
                  "there is a gap in the changes to table %s at the replica, or one end was restored, so the replica "
                  "may have rows that the master lacks",
                  label);
        return error_hint(err,
                          "`spillway verify` lists the rows that differ: save those that you need. Then run `spillway "
                          "member alter CONTROL %s %s --refresh`, or `set alter --refresh` for all tables, which gives "
                          "the replica the master's rows",
                          run->set.name, defined->source_name);
    }
    if (run->standings[member].has_gap && !member_can_reload(defined)) {
        error_set(err, ERROR_STOP,
                  "there is a gap in the changes to table %s%s, which no refresh of target table %s can fill", label,
                  defined->condensed ? ", or it was truncated" : "", defined->target_name);
        return error_hint(err,
                          "to accept the gap and go on, run `spillway member alter CONTROL %s %s --refresh`; the table "
                          "keeps its rows",
                          run->set.name, defined->target_name);
    }
    if (run->standings[member].has_gap && run_has_only_history(run)) {
        return history_fail_at_gap(run, member, err);
    }
    if (defined->complete && registration != NULL && registration->disable_refresh) {
        error_set(err, ERROR_STOP, "table %s needs a full refresh, but disable_refresh is set for it", label);
        return error_hint(err, "allow it with `spillway source alter SOURCE %s --disable-refresh no`%s", label,
                          member_is_two_way(defined) ? "" : ", or load it by hand after `spillway load begin`");
    }
    return true;
}

struct sequence run_latest_cut(const struct run *run)
{
    struct sequence latest = run->ahead;
    for (size_t i = 0; i < run->binding.count; i++) {
        latest = sequence_later(latest, run->cuts[i]);
    }
    return latest;
}

const char *state_commit_sql(struct run *run, const struct position *position, const bool *filled, struct arena *arena)
{
    struct sql sql = {.db = run->target};
    for (size_t i = 0; i < run->binding.count; i++) {
        if (filled[i] != run->filled[i]) {
            sql_add(&sql, "UPDATE %C SET filled = %d WHERE set_id = %S AND %R;", "spillway_member", filled[i],
                    run->set.id, member_condition(run->target, &run->members[i], arena));
            run->filled[i] = filled[i];
        }
    }
    sql_add(&sql, "UPDATE %C SET intentseq = CASE WHEN intentseq < %l THEN %l ELSE intentseq END", "spillway_position",
            run->intent, run->intent);
    if (!run->moves_cuts) {
        sql_add(&sql, ", commitseq = %P, token = %S, source_url = %S", &position->sequence, position->token,
                run->source->label);
    }
    sql_add(&sql, " WHERE set_id = %S", run->set.id);
    if (run->moves_cuts) {
        sql_add(&sql, "; UPDATE %C SET cut = %P WHERE set_id = %S AND cut < %P AND generation IN (%R)",
                "spillway_member", &position->sequence, run->set.id, &position->sequence, run_generations(run, arena));
    }
    return sql_finish(&sql, arena);
}

bool state_store_position(struct run *run, struct error *err)
{
    run->known_source = run->source->label;
    return db_run(run->target, err, "%R", state_commit_sql(run, &run->position, run->filled, &run->arena));
}

bool state_admit_helpers(struct run *run, struct error *err)
{
    return db_run(run->target, err, "UPDATE %C SET writer = %l WHERE set_id = %S", "spillway_position", run->loader,
                  run->set.id);
}

bool state_check_helper(struct db *db, const struct run *run, const char *assignments, struct error *err)
{
    int64_t writer = 0;
    return db_number(db, &writer, err, "UPDATE %C SET %R WHERE set_id = %S; SELECT writer FROM %C WHERE set_id = %S",
                     "spillway_position", assignments, run->set.id, "spillway_position", run->set.id) &&
           (writer == (run->job->serves != NULL ? run->job->serves->writer : run->loader) ||
            error_set(err, ERROR_RETRY, "another process has taken over the set"));
}

/* Gives up the position and all loads. The sequence stays, since the next history must have a later epoch. */
static bool reset(struct run *run, bool for_a_gap, struct error *err)
{
    struct db *db = run->target;
    run->position.token[0] = '\0';
    run->ahead = (struct sequence){0};
    for (size_t i = 0; i < run->binding.count; i++) {
        run->standings[i].has_gap |= for_a_gap && !sequence_is_zero(run->cuts[i]);
        run->cuts[i] = (struct sequence){0};
    }
    return db_end(db,
                  db_begin(db, DB_WRITE, err) &&
                      db_run(db, err,
                             "UPDATE %C SET token = NULL, ahead = NULL, generation = %l WHERE set_id = %S;"
                             "UPDATE %C SET gap = %d, cut = NULL, loader = %l WHERE set_id = %S AND cut IS NOT NULL",
                             "spillway_position", run->set.generation, run->set.id, "spillway_member", for_a_gap,
                             run->loader, run->set.id),
                  err);
}

/* A copy of a database has its identity but not its log. Reloading from it could replace good rows with stale ones. */
bool state_answer_gap(struct run *run, struct error *err)
{
    if (run->known_source != NULL && !text_equal(run->known_source, run->source->label)) {
        error_set(err, ERROR_STOP, "%s does not continue the changes of %s, and may be a copy of it",
                  run->source->label, run->known_source);
        return error_hint(
            err,
            "give the original; or, to reload the target from this one, run `spillway set alter CONTROL %s --refresh`",
            run->set.name);
    }
    log_warning("set %s: %s, so the set needs a full refresh", run->set.name, err->message);
    return reset(run, true, err) && error_set(err, ERROR_RESTART, "the log has a gap");
}

bool state_update_member(struct run *run, size_t member, const char *assignments, struct error *err)
{
    return db_run(run->target, err, "UPDATE %C SET %R WHERE target_owner = %S AND target_table = %S AND set_id = %S",
                  "spillway_member", assignments, run->members[member].target_schema, run->members[member].target_name,
                  run->set.id);
}

static bool unload(struct run *run, size_t member, bool has_gap, struct error *err)
{
    run->cuts[member] = (struct sequence){0};
    run->standings[member].has_gap = has_gap;
    run->standings[member].polled = NULL;
    return state_update_member(
        run, member,
        sql_format(run->target, &run->arena,
                   "cut = NULL, loaded_at = NULL, polled = NULL, gap = %d, generation = %l, loader = %l", has_gap,
                   run->members[member].generation, run->loader),
        err);
}

bool state_unload(struct run *run, size_t member, struct error *err)
{
    return unload(run, member, false, err);
}

/* In a transaction. The members that have what lies before the position keep their places, by their cuts. */
static bool wind_back(struct run *run, struct sequence point, struct error *err)
{
    struct sequence position = run->position.sequence;
    if (!sequence_before(point, position)) {
        return true;
    }
    for (size_t i = 0; i < run->binding.count; i++) {
        if (!sequence_is_zero(run->cuts[i]) && !run->standings[i].is_behind) {
            run->cuts[i] = sequence_later(run->cuts[i], position);
        }
    }
    run->position.sequence = point;
    return db_run(run->target, err, "UPDATE %C SET cut = %P WHERE set_id = %S AND cut < %P AND behind = 0",
                  "spillway_member", &position, run->set.id, &position);
}

bool state_check_order(struct run *run, size_t member, struct sequence point, struct error *err)
{
    const struct table *table = run->binding.mappings[member].target;
    struct sequence next_log = sequence_at(sequence_epoch(point) + 1, 0);
    int64_t found = 0;
    if (run->members[member].type->is_ccd &&
        !db_number(run->target, &found, err,
                   "SELECT count(*) FROM (SELECT 1 AS one FROM %T WHERE ibmsnap_commitseq >= %P LIMIT 1) later", table,
                   &next_log)) {
        return false;
    }
    if (found > 0) {
        error_set(err, ERROR_STOP, "CCD table %s has commit sequences of another log, which new rows would sort before",
                  table->label);
        return error_hint(err, "empty it, or set its ibmsnap_commitseq to zeros; then activate the set");
    }
    return true;
}

bool state_start_at(struct run *run, size_t member, struct sequence point, struct error *err)
{
    struct db *db = run->target;
    struct sequence *present = &run->standings[member].overlap_until;
    if (!state_check_order(run, member, point, err) ||
        !run->source->driver->source->mark_present(run->source, sequence_epoch(point), present, err)) {
        return false;
    }
    bool ok = db_begin(db, DB_WRITE, err) && wind_back(run, point, err);
    run->cuts[member] = point;
    run->filled[member] = false;
    run->standings[member].has_gap = false;
    run->standings[member].is_behind = run->job->serves != NULL;
    run->binding.mappings[member].overlaps = true;
    return db_end(
        db,
        ok &&
            state_update_member(
                run, member,
                sql_format(
                    db, &run->arena,
                    "cut = %P, defined_at = coalesce(defined_at, %P), by_hand = 1, gap = 0, filled = 0, behind = %d,"
                    " overlap_until = %P",
                    &point, &point, run->standings[member].is_behind, present),
                err) &&
            state_store_position(run, err),
        err);
}

/* Their own job starts where they stand. Any other takes them back in. */
static bool meet_members_behind(struct run *run, struct error *err)
{
    struct db *db = run->target;
    struct sequence earliest = {0};
    for (size_t i = 0; i < run->binding.count; i++) {
        if (run->standings[i].is_behind && !sequence_is_zero(run->cuts[i]) &&
            (sequence_is_zero(earliest) || sequence_before(run->cuts[i], earliest))) {
            earliest = run->cuts[i];
        }
    }
    if (sequence_is_zero(earliest)) {
        return true;
    }
    if (run->job->serves != NULL) {
        run->position.sequence = earliest;
        return true;
    }
    bool ok = db_begin(db, DB_WRITE, err) && wind_back(run, earliest, err);
    for (size_t i = 0; ok && i < run->binding.count; i++) {
        ok = !run->standings[i].is_behind || state_update_member(run, i, "behind = 0", err);
        run->standings[i].is_behind = false;
    }
    return db_end(db, ok && state_store_position(run, err), err);
}

bool state_note_gap(struct run *run, size_t member, struct error *err)
{
    if (member_can_reload(&run->members[member])) {
        log_warning("set %s: there is a gap in the changes to table %s, so it needs a full refresh", run->set.name,
                    run->binding.outlines[member].source->label);
    }
    return unload(run, member, true, err);
}

static bool was_left_behind(struct sequence sequence, struct sequence end)
{
    return sequence_epoch(sequence) < sequence_epoch(end) ||
           (sequence_epoch(sequence) == sequence_epoch(end) && sequence_before(end, sequence));
}

bool state_check_move(struct run *run, struct sequence end, struct error *err)
{
    if (was_left_behind(run->position.sequence, end) ||
        (!sequence_is_zero(run->ahead) && was_left_behind(run->ahead, end))) {
        return error_set(err, ERROR_GAP, "the source has moved to a log that lacks changes which were applied");
    }
    for (size_t i = 0; i < run->binding.count; i++) {
        if (sequence_before(run->position.sequence, run->cuts[i]) && was_left_behind(run->cuts[i], end) &&
            !state_note_gap(run, i, err)) {
            return false;
        }
    }
    return true;
}

enum {
    ROW_GENERATION = 2,
    ROW_CUT,
    ROW_AFTER_LOAD,
    ROW_FILLED,
    ROW_BY_HAND,
    ROW_GAP,
    ROW_DEFINITION,
    ROW_POLLED,
    ROW_RECOVERED,
    ROW_DEFINED_AT,
    ROW_REDEFINED,
    ROW_BEHIND,
    ROW_OVERLAP_UNTIL,
    ROW_OVERWRITTEN_UNTIL
};

static bool read_members(struct run *run, struct result *rows, struct error *err)
{
    return db_query(
        run->target, &run->arena, rows, err,
        "SELECT target_owner, target_table, generation, cut, after_load, filled, by_hand, gap, definition, polled,"
        " recovered, defined_at, redefined, behind, CASE WHEN by_hand = 1 THEN overlap_until END,"
        " overwritten_until FROM %C WHERE set_id = %S ORDER BY 1, 2",
        "spillway_member", run->set.id);
}

/* The rows are mostly in the members' order, so the search starts where the last one ended. */
static bool find_row(const struct result *rows, const struct member *member, size_t *row)
{
    for (size_t tried = 0; tried < rows->row_count; tried++, *row = (*row + 1) % rows->row_count) {
        if (text_equal(result_text(rows, *row, 1), member->target_name) &&
            text_equal(result_text(rows, *row, 0), member->target_schema)) {
            return true;
        }
    }
    return false;
}

/* As by a migration tool that drops and creates it. Triggers that fire, agents and a replica's users may rightly leave
 * it empty. */
static bool check_not_emptied(struct run *run, size_t member, struct error *err)
{
    const struct table *table = run->binding.mappings[member].target;
    bool has_rows = true;
    if (run_is_loaded(run, member) && member_can_reload(&run->members[member]) && run->filled[member] &&
        !run->set.fire_triggers && !run_is_two_way(run) && sequence_is_zero(run->ahead) &&
        !db_has_rows(run->target, table, &has_rows, err)) {
        return false;
    }
    if (!has_rows) {
        log_warning("set %s: target table %s was emptied behind our back, so it needs a full refresh", run->set.name,
                    table->label);
    }
    return has_rows || unload(run, member, run_has_only_history(run), err);
}

/* A member with nothing to load would only lose the changes that it has yet to apply. */
static bool has_nothing_to_refresh(const struct run *run, size_t member)
{
    const struct member *defined = &run->members[member];
    return (!defined->complete || (member_appends(defined) && run_has_only_history(run))) &&
           !sequence_is_zero(run->cuts[member]);
}

/* An edit of what a copy holds is for its present rows too. A window of commit times is for changes alone. */
static bool check_definition(struct run *run, size_t member, const struct value *stored, struct error *err)
{
    const struct member *defined = &run->members[member];
    const char *rows =
        fragment_terms(run->source, defined->predicate, own_column_describe(OWN_LOGMARKER).name, false, &run->arena);
    int64_t hash = (int64_t)(text_hash(rows, member_hash_columns(defined, 0)) >> 1);
    if (stored->tag == VALUE_INTEGER && stored->integer == hash) {
        return true;
    }
    bool is_redefined = value_has_data(stored) && member_can_reload(defined);
    if (is_redefined && !sequence_is_zero(run->cuts[member])) {
        log_notice("set %s: the columns or the predicate of target table %s changed, so it needs a full refresh",
                   run->set.name, defined->target_name);
        if (!state_unload(run, member, err)) {
            return false;
        }
    }
    return state_update_member(run, member,
                               sql_format(run->target, &run->arena, "definition = %l%R", hash,
                                          is_redefined ? ", defined_at = NULL, redefined = 1" : ""),
                               err);
}

static bool take_member(struct run *run, size_t member, const struct result *rows, size_t row, struct error *err)
{
    const struct member *defined = &run->members[member];
    run->cuts[member] =
        defined->state == MEMBER_HANDED_OVER ? (struct sequence){0} : result_sequence(rows, row, ROW_CUT);
    run->filled[member] = result_integer(rows, row, ROW_FILLED) != 0;
    struct sequence overlap_until = result_sequence(rows, row, ROW_OVERLAP_UNTIL);
    bool is_past_overlap = !sequence_is_zero(overlap_until) && sequence_before(overlap_until, run->position.sequence) &&
                           result_integer(rows, row, ROW_BEHIND) == 0;
    run->binding.mappings[member].overlaps |=
        (result_integer(rows, row, ROW_BY_HAND) != 0 && !is_past_overlap) || !sequence_is_zero(run->ahead);
    run->standings[member] = (struct standing){result_text(rows, row, ROW_AFTER_LOAD),
                                               result_integer(rows, row, ROW_GAP) != 0,
                                               result_text(rows, row, ROW_POLLED),
                                               result_sequence(rows, row, ROW_DEFINED_AT),
                                               result_integer(rows, row, ROW_REDEFINED) != 0,
                                               result_integer(rows, row, ROW_BEHIND) != 0,
                                               result_text(rows, row, ROW_RECOVERED),
                                               overlap_until,
                                               false,
                                               result_sequence(rows, row, ROW_OVERWRITTEN_UNTIL)};

    bool is_same = result_integer(rows, row, ROW_GENERATION) == defined->generation;
    if (is_same && defined->state == MEMBER_HANDED_OVER && sequence_is_zero(defined->load_point) &&
        value_has_data(result_value(rows, row, ROW_CUT))) {
        error_set(err, ERROR_STOP,
                  "column member_state is 'H' in the row of ibmsnap_subs_membr for target table %s, but there is no "
                  "load_point",
                  defined->target_name);
        return error_hint(err, "set it back to A; to load the table by hand, run `spillway load begin`");
    }
    bool ok =
        is_same ? check_not_emptied(run, member, err)
        : has_nothing_to_refresh(run, member)
            ? state_update_member(run, member,
                                  sql_format(run->target, &run->arena, "generation = %l", defined->generation), err) &&
                  db_run(run->capture, err, "UPDATE %C SET generation = %l WHERE set_id = %S AND %R",
                         "ibmsnap_pruncntl", defined->generation, run->set.id,
                         member_condition(run->capture, defined, &run->arena))
            : state_unload(run, member, err);
    return ok && check_definition(run, member, result_value(rows, row, ROW_DEFINITION), err);
}

static bool take_members(struct run *run, struct error *err)
{
    struct result rows;
    int64_t unloaded = 0;
    /* A killed predecessor's loads may still be committing. This waits for those, and voids any that would follow. */
    if (!db_number(run->target, &unloaded, err,
                   "SELECT count(*) FROM %C WHERE set_id = %S AND cut IS NULL AND polled IS NULL", "spillway_member",
                   run->set.id) ||
        (unloaded > 0 &&
         !db_run(run->target, err, "UPDATE %C SET loader = %l WHERE set_id = %S AND cut IS NULL AND polled IS NULL",
                 "spillway_member", run->loader, run->set.id)) ||
        !read_members(run, &rows, err)) {
        return false;
    }
    for (size_t i = 0, row = 0; i < run->binding.count; i++) {
        if (!find_row(&rows, &run->members[i], &row)) {
            error_set(err, ERROR_STOP, "spillway_member at the target does not show table %s as this set's",
                      run->binding.mappings[i].target->label);
            return error_hint(err, "drop the member, and add it again with --replace");
        }
        if (!take_member(run, i, &rows, row, err)) {
            return false;
        }
    }
    return true;
}

/* History would only lose the changes that it has yet to apply, so it is left alone, and the position stays for its
 * sake. */
static bool refresh_all(struct run *run, struct error *err)
{
    bool keeps_position = false;
    for (size_t i = 0; i < run->binding.count; i++) {
        bool is_under_way = !sequence_is_zero(run->cuts[i]) || run->standings[i].polled != NULL;
        if (is_under_way && !member_can_reload(&run->members[i])) {
            keeps_position |= member_is_logged(&run->members[i]);
        } else if (!state_unload(run, i, err)) {
            return false;
        }
    }
    run->known_source = NULL;
    return keeps_position
               ? db_run(run->target, err, "UPDATE %C SET generation = %l, source_url = NULL WHERE set_id = %S",
                        "spillway_position", run->set.generation, run->set.id)
               : reset(run, false, err);
}

/* The update waits for a helper's commit that is under way, and voids any that would follow. */
static bool dismiss_helpers(struct run *run, struct error *err)
{
    struct result row;
    if (!db_query(run->target, &run->arena, &row, err, "SELECT writer, commitseq, ahead FROM %C WHERE set_id = %S",
                  "spillway_position", run->set.id) ||
        (row.row_count > 0 && result_integer(&row, 0, 0) != 0 &&
         !db_query(
             run->target, &run->arena, &row, err,
             "UPDATE %C SET writer = %R WHERE set_id = %S; SELECT writer, commitseq, ahead FROM %C WHERE set_id = %S",
             "spillway_position", run->job->serves != NULL ? "writer" : "NULL", run->set.id, "spillway_position",
             run->set.id))) {
        return false;
    }
    run->position.sequence = row.row_count > 0 ? result_sequence(&row, 0, 1) : run->position.sequence;
    if (row.row_count > 0 && run->job->serves == NULL &&
        sequence_before(run->position.sequence, result_sequence(&row, 0, 2))) {
        run->ahead = result_sequence(&row, 0, 2);
    }
    return true;
}

bool state_read(struct run *run, struct error *err)
{
    struct result row;
    run->loader = catalog_new_generation();
    run->cuts = ARENA_NEW(&run->arena, struct sequence, run->binding.count);
    run->filled = ARENA_NEW(&run->arena, bool, run->binding.count);
    run->standings = ARENA_NEW(&run->arena, struct standing, run->binding.count);
    if (!hold_void(run, err) || !dismiss_helpers(run, err) || !take_members(run, err) ||
        !db_query(run->target, &run->arena, &row, err,
                  "SELECT commitseq, coalesce(token, ''), generation, source_id, "
                  "source_url, intentseq FROM %C WHERE set_id = %S",
                  "spillway_position", run->set.id)) {
        return false;
    }
    if (row.row_count == 0) {
        return db_run(run->target, err, "INSERT INTO %C (set_id, source_id) VALUES (%S, %S)", "spillway_position",
                      run->set.id, run->source_id) &&
               reset(run, true, err);
    }
    run->position.sequence = result_sequence(&row, 0, 0);
    (void)snprintf(run->position.token, TOKEN_SIZE, "%s", result_text(&row, 0, 1));
    run->known_source = result_text(&row, 0, 4);
    run->intent = result_integer(&row, 0, 5);
    if (result_integer(&row, 0, 2) != run->set.generation && !refresh_all(run, err)) {
        return false;
    }
    if (!text_equal(result_text(&row, 0, 3), run->source_id)) {
        return reset(run, true, err) && db_run(run->target, err, "UPDATE %C SET source_id = %S WHERE set_id = %S",
                                               "spillway_position", run->source_id, run->set.id);
    }
    return run->position.token[0] != '\0' ? meet_members_behind(run, err)
                                          : run_count_loaded(run) == 0 || reset(run, true, err);
}
