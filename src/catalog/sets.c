#include "catalog/sets.h"

#include "catalog/tables.h"

static struct set read_set(const struct result *rows, size_t i)
{
    return (struct set){
        .qualifier = result_text(rows, i, 0),
        .name = result_text(rows, i, 1),
        .id = result_text(rows, i, 2),
        .source_server = result_text(rows, i, 3),
        .target_server = result_text(rows, i, 4),
        .route = result_text(rows, i, 5),
        .capture_schema = result_text(rows, i, 6),
        .activate = (enum activation)result_integer(rows, i, 7),
        .status = (enum set_status)result_integer(rows, i, 8),
        .fire_triggers = result_integer(rows, i, 9) != 0,
        .generation = result_integer(rows, i, 10),
        .has_synchpoint = value_has_data(result_value(rows, i, 11)),
        .synchpoint = result_sequence(rows, i, 11),
        .synchtime = result_text(rows, i, 12),
        .lastsuccess = result_text(rows, i, 13),
        .error = result_text(rows, i, 14),
        .hint = result_text(rows, i, 15),
        .replace_unfit = result_integer(rows, i, 16) != 0,
    };
}

bool sets_read(struct db *control, const char *qualifier, const char *name, struct arena *arena, struct set **sets,
               size_t *count, struct error *err)
{
    bool found = false;
    struct result rows = {0};
    if (!catalog_has(control, CONTROL_APPLY, &found, err) ||
        (found &&
         !db_query(control, arena, &rows, err,
                   "SELECT apply_qual, set_name, set_id, source_server, target_server, route, capture_schema, "
                   "activate, status,"
                   " fire_triggers, generation, synchpoint, synchtime, lastsuccess, error, hint, replace_unfit FROM %C"
                   " WHERE apply_qual = coalesce(%S, apply_qual) AND set_name = coalesce(%S, set_name) ORDER BY 1, 2",
                   "ibmsnap_subs_set", qualifier, name))) {
        return false;
    }
    *count = rows.row_count;
    *sets = ARENA_NEW(arena, struct set, *count);
    for (size_t i = 0; i < *count; i++) {
        (*sets)[i] = read_set(&rows, i);
    }
    return true;
}

bool members_read(struct db *control, const struct set *set, struct arena *arena, struct member **members,
                  size_t *count, struct error *err)
{
    const char *condition = set_condition(control, set, arena);
    struct result rows;
    struct result columns;
    bool ok = db_begin(control, DB_READ, err) &&
              db_query(control, arena, &rows, err,
                       "SELECT target_owner, target_table, source_owner, source_table, signature, member_state,"
                       " generation FROM %C WHERE %R ORDER BY 1, 2",
                       "ibmsnap_subs_membr", condition) &&
              db_query(control, arena, &columns, err,
                       "SELECT target_owner, target_table, target_name, expression, is_key"
                       " FROM %C c WHERE %R AND EXISTS (SELECT 1 FROM %C m WHERE %R AND m.target_owner = c.target_owner"
                       " AND m.target_table = c.target_table) ORDER BY 1, 2, colno",
                       "ibmsnap_subs_cols", condition, "ibmsnap_subs_membr", condition);
    if (!db_end(control, ok, err) || !ok) {
        return false;
    }
    *count = rows.row_count;
    *members = ARENA_NEW(arena, struct member, *count);
    for (size_t i = 0, next = 0; i < *count; i++) {
        struct member *member = &(*members)[i];
        *member = (struct member){.target_schema = result_text(&rows, i, 0),
                                  .target_name = result_text(&rows, i, 1),
                                  .source_schema = result_text(&rows, i, 2),
                                  .source_name = result_text(&rows, i, 3),
                                  .signature = result_text(&rows, i, 4),
                                  .state = result_text(&rows, i, 5),
                                  .generation = result_integer(&rows, i, 6)};
        for (; next < columns.row_count && text_equal(result_text(&columns, next, 0), member->target_schema) &&
               text_equal(result_text(&columns, next, 1), member->target_name);
             next++) {
            *ARENA_PUSH(arena, member->columns, member->column_count) =
                (struct member_column){result_text(&columns, next, 2), result_text(&columns, next, 3),
                                       text_equal(result_text(&columns, next, 4), "Y")};
        }
    }
    return true;
}

const char *set_condition(const struct db *db, const struct set *set, struct arena *arena)
{
    return sql_format(db, arena, "apply_qual = %S AND set_name = %S", set->qualifier, set->name);
}

const char *set_log_name(const struct set *set, struct arena *arena)
{
    return set_is_staged(set) ? arena_format(arena, "capture_%s", set->capture_schema)
                              : arena_format(arena, "set_%s", set->id);
}

const char *qualifier_lock_name(const char *qualifier, struct arena *arena)
{
    return arena_format(arena, "apply %s", qualifier);
}

const char *set_lock_name(const char *set_id, struct arena *arena)
{
    return arena_format(arena, "set %s", set_id);
}

const char *member_pruncntl_sql(const struct db *capture, const struct set *set, const struct member *member,
                                const char *control_server, const struct sequence *synchpoint, struct arena *arena)
{
    return sql_format(
        capture, arena,
        "DELETE FROM %C WHERE set_id = %S AND target_owner = %S AND target_table = %S;\n"
        "INSERT INTO %C (set_id, target_owner, target_table, target_server, source_owner, source_table, apply_qual,"
        " set_name, cntl_server, route, synchpoint) VALUES (%S, %S, %S, %S, %S, %S, %S, %S, %S, %S, %P)",
        "ibmsnap_pruncntl", set->id, member->target_schema, member->target_name, "ibmsnap_pruncntl", set->id,
        member->target_schema, member->target_name, set->target_server, member->source_schema, member->source_name,
        set->qualifier, set->name, control_server, set->route, synchpoint);
}
