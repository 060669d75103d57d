#include "apply/run.h"
#include "base/log.h"

size_t run_count_loaded(const struct run *run)
{
    size_t loaded = 0;
    for (size_t i = 0; i < run->binding.count; i++) {
        loaded += run_is_loaded(run, i);
    }
    return loaded;
}

struct sequence run_latest_cut(const struct run *run)
{
    struct sequence latest = {0};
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
            sql_add(&sql, "UPDATE %C SET filled = %d WHERE target_owner = %S AND target_table = %S;", "spillway_member",
                    filled[i], run->members[i].target_schema, run->members[i].target_name);
            run->filled[i] = filled[i];
        }
    }
    sql_add(&sql, "UPDATE %C SET commitseq = %P, token = %S, source_url = %S WHERE set_id = %S", "spillway_position",
            &position->sequence, position->token, run->source->label, run->set.id);
    return sql_finish(&sql, arena);
}

bool state_store_position(struct run *run, struct error *err)
{
    run->known_source = run->source->label;
    return db_run(run->target, err, "%R", state_commit_sql(run, &run->position, run->filled, &run->arena));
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
    return state_reset(run, err) && error_set(err, ERROR_RESTART, "the log has a gap");
}

bool state_unload(struct run *run, size_t member, struct error *err)
{
    const struct member *unloaded = &run->members[member];
    run->cuts[member] = (struct sequence){0};
    return db_run(
        run->target, err,
        "UPDATE %C SET cut = NULL, generation = %l, loader = %l WHERE target_owner = %S AND target_table = %S",
        "spillway_member", unloaded->generation, run->loader, unloaded->target_schema, unloaded->target_name);
}

bool state_note_gap(struct run *run, size_t member, struct error *err)
{
    log_warning("set %s: there is a gap in the changes to table %s, so it needs a full refresh", run->set.name,
                run->binding.mappings[member].source->label);
    return state_unload(run, member, err);
}

static bool was_left_behind(struct sequence sequence, struct sequence end)
{
    return sequence_epoch(sequence) < sequence_epoch(end) ||
           (sequence_epoch(sequence) == sequence_epoch(end) && sequence_before(end, sequence));
}

bool state_check_move(struct run *run, struct sequence end, struct error *err)
{
    if (was_left_behind(run->position.sequence, end)) {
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

/* The sequence stays, since the next history must have a later epoch. */
bool state_reset(struct run *run, struct error *err)
{
    struct db *db = run->target;
    run->position.token[0] = '\0';
    memset(run->cuts, 0, run->binding.count * sizeof *run->cuts);
    return db_end(db,
                  db_begin(db, DB_WRITE, err) && db_run(db, err,
                                                        "UPDATE %C SET token = NULL, generation = %l WHERE set_id = %S;"
                                                        "UPDATE %C SET cut = NULL, loader = %l WHERE set_id = %S",
                                                        "spillway_position", run->set.generation, run->set.id,
                                                        "spillway_member", run->loader, run->set.id),
                  err);
}

static bool read_members(struct run *run, struct result *rows, struct error *err)
{
    return db_query(run->target, &run->arena, rows, err,
                    "SELECT target_owner, target_table, generation, cut, after_load, filled FROM %C WHERE set_id = %S "
                    "ORDER BY 1, 2",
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

/* As by a migration tool that drops and creates it. Triggers that fire may rightly leave it empty. */
static bool check_not_emptied(struct run *run, size_t member, struct error *err)
{
    const struct table *table = run->binding.mappings[member].target;
    bool has_rows = true;
    if (run_is_loaded(run, member) && run->filled[member] && !run->set.fire_triggers &&
        !db_has_rows(run->target, table, &has_rows, err)) {
        return false;
    }
    if (!has_rows) {
        log_warning("set %s: target table %s was emptied behind our back, so it needs a full refresh", run->set.name,
                    table->label);
    }
    return has_rows || state_unload(run, member, err);
}

static bool take_members(struct run *run, struct error *err)
{
    struct result rows;
    int64_t unloaded = 0;
    /* A killed predecessor's loads may still be committing. This waits for those, and voids any that would follow. */
    if (!db_number(run->target, &unloaded, err, "SELECT count(*) FROM %C WHERE set_id = %S AND cut IS NULL",
                   "spillway_member", run->set.id) ||
        (unloaded > 0 && !db_run(run->target, err, "UPDATE %C SET loader = %l WHERE set_id = %S AND cut IS NULL",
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
        run->cuts[i] = result_sequence(&rows, row, 3);
        run->after_load[i] = result_text(&rows, row, 4);
        run->filled[i] = result_integer(&rows, row, 5) != 0;
        if (!(result_integer(&rows, row, 2) == run->members[i].generation ? check_not_emptied(run, i, err)
                                                                          : state_unload(run, i, err))) {
            return false;
        }
    }
    return true;
}

bool state_read(struct run *run, struct error *err)
{
    struct result row;
    run->loader = catalog_new_generation();
    run->cuts = ARENA_NEW(&run->arena, struct sequence, run->binding.count);
    run->filled = ARENA_NEW(&run->arena, bool, run->binding.count);
    run->after_load = ARENA_NEW(&run->arena, const char *, run->binding.count);
    if (!take_members(run, err) ||
        !db_query(run->target, &run->arena, &row, err,
                  "SELECT commitseq, coalesce(token, ''), generation, source_id, source_url FROM %C WHERE set_id = %S",
                  "spillway_position", run->set.id)) {
        return false;
    }
    if (row.row_count == 0) {
        return db_run(run->target, err, "INSERT INTO %C (set_id, source_id) VALUES (%S, %S)", "spillway_position",
                      run->set.id, run->source_id) &&
               state_reset(run, err);
    }
    run->position.sequence = result_sequence(&row, 0, 0);
    (void)snprintf(run->position.token, TOKEN_SIZE, "%s", result_text(&row, 0, 1));
    run->known_source = result_text(&row, 0, 4);
    bool continues = run->position.token[0] != '\0' && result_integer(&row, 0, 2) == run->set.generation &&
                     text_equal(result_text(&row, 0, 3), run->source_id);
    return continues || (db_run(run->target, err, "UPDATE %C SET source_id = %S WHERE set_id = %S", "spillway_position",
                                run->source_id, run->set.id) &&
                         state_reset(run, err));
}
