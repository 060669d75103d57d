#include "checkpoint/commands.h"

void checkpoint_plan_set(struct plan *plan, struct db *target, const char *set_id, const char *source_id)
{
    plan_insert(plan, target, "spillway_position", "set_id, source_id",
                sql_format(target, &plan->arena, "%S, %S", set_id, source_id),
                sql_format(target, &plan->arena, "set_id = %S", set_id));
}

void checkpoint_plan_set_removal(struct plan *plan, struct db *target, const char *set_id)
{
    plan_sql(plan, target, "DELETE FROM %C WHERE set_id = %S", "spillway_member", set_id);
    plan_sql(plan, target, "DELETE FROM %C WHERE set_id = %S", "spillway_position", set_id);
}

void checkpoint_plan_reset(struct plan *plan, struct db *target, const char *set_id)
{
    plan_sql(plan, target, "UPDATE %C SET token = NULL, watermark = NULL WHERE set_id = %S", "spillway_position",
             set_id);
}

bool checkpoint_start_set(struct db *target, const char *set_id, const char *source_id, const char *source_label,
                          const struct position *position, int64_t generation, struct error *err)
{
    return db_run(target, err,
                  "INSERT INTO %C (set_id, source_id) SELECT %S, %S FROM (SELECT 1) one"
                  " WHERE NOT EXISTS (SELECT 1 FROM %C WHERE set_id = %S);"
                  "UPDATE %C SET commitseq = %P, token = %S, source_url = %S, generation = %l WHERE set_id = %S",
                  "spillway_position", set_id, source_id, "spillway_position", set_id, "spillway_position",
                  &position->sequence, position->token, source_label, generation, set_id);
}

static const char *which_table(struct plan *plan, struct member_row row)
{
    const char *table = member_condition(row.target, row.member, &plan->arena);
    return row.sender != NULL ? sql_format(row.target, &plan->arena, "%R AND sender = %S", table, row.sender) : table;
}

void checkpoint_plan_table(struct plan *plan, struct member_row row, const char *generation, const char *after_load)
{
    const struct member *member = row.member;
    plan_insert(
        plan, row.target, "spillway_member",
        "target_owner, target_table, sender, set_id, set_name, complete, first_generation, generation, after_load",
        sql_format(row.target, &plan->arena, "%S, %S, %S, %S, %S, %d, %l, %R,\n    %S", member->target_schema,
                   member->target_name, row.sender, row.set->id, row.set->name, member->complete, member->generation,
                   generation, after_load),
        sql_format(row.target, &plan->arena, "%R AND set_id = %S", which_table(plan, row), row.set->id));
}

void checkpoint_plan_takeover(struct plan *plan, struct member_row row, int64_t generation, const char *after_load)
{
    plan_sql(plan, row.target,
             "UPDATE %C SET complete = %d, after_load = coalesce(%S, after_load) WHERE %R AND generation = %l",
             "spillway_member", row.member->complete, after_load, which_table(plan, row), generation);
}

void checkpoint_plan_table_removal(struct plan *plan, struct member_row row)
{
    plan_sql(plan, row.target, "DELETE FROM %C WHERE set_id = %S AND %R", "spillway_member", row.set->id,
             which_table(plan, row));
}

void checkpoint_plan_rename(struct plan *plan, struct member_row row, const char *name)
{
    plan_sql(plan, row.target, "UPDATE %C SET target_table = %S WHERE %R", "spillway_member", name,
             which_table(plan, row));
}

void checkpoint_plan_after_load(struct plan *plan, struct member_row row, const char *after_load)
{
    plan_sql(plan, row.target, "UPDATE %C SET after_load = %S WHERE set_id = %S AND %R", "spillway_member", after_load,
             row.set->id, which_table(plan, row));
}

void checkpoint_plan_objects(struct plan *plan, struct member_row row, const char *objects)
{
    plan_sql(plan, row.target, "UPDATE %C SET objects = %S WHERE set_id = %S AND %R", "spillway_member", objects,
             row.set->id, which_table(plan, row));
}

void checkpoint_plan_redefinition(struct plan *plan, struct member_row row, bool reloads, const char *cause)
{
    plan_alone(plan, row.target,
               "UPDATE %C SET definition = NULL, target_stamp = NULL, load_cause = coalesce(%S, load_cause)%R WHERE %R",
               "spillway_member", cause, reloads ? ", defined_at = NULL, redefined = 1, load_progress = NULL" : "",
               which_table(plan, row));
}

void checkpoint_plan_manual_load(struct plan *plan, struct member_row row)
{
    plan_sql(plan, row.target,
             "UPDATE %C SET cut = NULL, " FORGET_RANGES " WHERE set_id = %S AND %R AND generation <> %l",
             "spillway_member", row.set->id, which_table(plan, row), row.member->generation);
}

void checkpoint_plan_not_null(struct plan *plan, struct member_row row, bool is_awaited)
{
    plan_alone(plan, row.target, "UPDATE %C SET awaits_not_null = %d, target_stamp = NULL WHERE set_id = %S AND %R",
               "spillway_member", is_awaited, row.set->id, which_table(plan, row));
}

bool checkpoint_awaits_not_null(struct member_row row, struct arena *arena, bool *awaits, struct error *err)
{
    return db_flag(row.target, awaits, err, "SELECT awaits_not_null FROM %C WHERE set_id = %S AND %R",
                   "spillway_member", row.set->id, member_condition(row.target, row.member, arena));
}

bool checkpoint_read_first_load(struct member_row row, struct arena *arena, enum first_load *first_load,
                                struct error *err)
{
    struct result rows;
    if (!db_query(row.target, arena, &rows, err,
                  "SELECT load_progress FROM %C WHERE %R AND after_load IS NOT NULL AND defined_at IS NULL"
                  " AND by_hand = 0",
                  "spillway_member", member_condition(row.target, row.member, arena))) {
        return false;
    }
    *first_load = rows.row_count == 0                ? FIRST_LOAD_DONE
                  : result_text(&rows, 0, 0) != NULL ? FIRST_LOAD_BEGUN
                                                     : FIRST_LOAD_AWAITED;
    return true;
}

bool checkpoint_read_looseness(struct member_row row, struct arena *arena, struct looseness *looseness,
                               struct error *err)
{
    struct result rows;
    bool ok =
        db_query(row.target, arena, &rows, err, "SELECT awaits_key, loose_columns FROM %C WHERE set_id = %S AND %R",
                 "spillway_member", row.set->id, member_condition(row.target, row.member, arena));
    *looseness = ok && rows.row_count > 0
                     ? (struct looseness){result_integer(&rows, 0, 0) != 0, result_text(&rows, 0, 1)}
                     : (struct looseness){0};
    return ok;
}

bool checkpoint_store_looseness(struct member_row row, struct looseness looseness, struct arena *arena,
                                struct error *err)
{
    return db_run(row.target, err,
                  "UPDATE %C SET awaits_key = %d, loose_columns = %S, target_stamp = NULL WHERE set_id = %S AND %R",
                  "spillway_member", looseness.awaits_key, looseness.columns, row.set->id,
                  member_condition(row.target, row.member, arena));
}

void checkpoint_plan_gap(struct plan *plan, struct member_row row, const char *cause)
{
    plan_alone(plan, row.target, "UPDATE %C SET " FORGET_RANGES " WHERE %R", "spillway_member", which_table(plan, row));
    plan_alone(
        plan, row.target,
        "UPDATE %C SET gap = 1, load_cause = %S, cut = NULL, loaded_at = (SELECT commitseq FROM %C WHERE set_id = %S)"
        " WHERE %R AND (cut IS NOT NULL OR gap = 1)",
        "spillway_member", cause, "spillway_position", row.set->id, which_table(plan, row));
}

bool checkpoint_find_table(struct member_row row, struct arena *arena, const char **name, struct error *err)
{
    struct result rows;
    bool ok = db_query(row.target, arena, &rows, err,
                       "SELECT target_table FROM %C WHERE set_id = %S AND (generation = %l OR %R)", "spillway_member",
                       row.set->id, row.member->generation, member_condition(row.target, row.member, arena));
    *name = ok && rows.row_count == 1 ? result_text(&rows, 0, 0) : *name;
    return ok;
}

bool checkpoint_require_load(struct member_row row, struct arena *arena, struct error *err)
{
    return db_run(row.target, err,
                  "UPDATE %C SET cut = NULL, loaded_at = NULL, polled = NULL, " FORGET_RANGES " WHERE %R",
                  "spillway_member", member_condition(row.target, row.member, arena));
}

bool checkpoint_build_indexes(struct db *target, const char *set_id, struct arena *arena, struct error *err)
{
    struct result due;
    bool ok =
        db_query(target, arena, &due, err,
                 "SELECT after_load, target_owner, target_table FROM %C WHERE set_id = %S AND after_load IS NOT NULL",
                 "spillway_member", set_id);
    for (size_t i = 0; ok && i < due.row_count; i++) {
        ok = (db_run(target, err, "%R", result_text(&due, i, 0)) || err->cause == CAUSE_DEFINITION_CONFLICT) &&
             db_run(target, err,
                    "UPDATE %C SET after_load = NULL WHERE set_id = %S AND target_owner = %S AND target_table = %S",
                    "spillway_member", set_id, result_text(&due, i, 1), result_text(&due, i, 2));
    }
    return ok;
}
