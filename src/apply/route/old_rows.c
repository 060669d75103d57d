#include "apply/route/old_rows.h"

#include "apply/route/route.h"

void old_rows_request(struct context *context)
{
    for (size_t i = 0; i < context->table_map.count; i++) {
        if (!member_is_logged(&context->members[i])) {
            continue;
        }
        struct source_table *source_table = &context->table_map.source_tables[context->table_map.source_table_of[i]];
        if (source_omits_old_rows(context->db.source->driver->source)) {
            /* Partial changes from before a member's load do not concern that member. */
            if (projection_needs_whole_rows(&context->table_map.projections[i]) &&
                (!source_table->whole_rows ||
                 sequence_before(context->checkpoint.sync_positions[i], source_table->whole_since))) {
                source_table->whole_since = context->checkpoint.sync_positions[i];
            }
            projection_request_old_rows(&context->table_map.projections[i], context->set, source_table);
        }
        /* Without before images, a row that differs from the source's old one goes unnoticed. */
        source_table->needs_before |= context->set->on_conflict != CONFLICT_FORCE &&
                                      context->route->has_change_tables &&
                                      context_registration(context, i)->before_images != IMAGES_OF_KEY;
    }
}

static void add_need(struct sql *sql, struct context *context, bool wanted)
{
    SCOPED(sql_free) struct sql generations = {.db = context->db.capture};
    for (size_t i = 0; i < context->table_map.count; i++) {
        struct source_table source_table = {0};
        projection_request_old_rows(&context->table_map.projections[i], context->set, &source_table);
        if (source_table.wants_old_rows == wanted) {
            sql_add(&generations, "%,%l", generations.text.length, context->members[i].generation);
        }
    }
    if (generations.text.length > 0) {
        sql_add(
            sql,
            "UPDATE %C SET old_rows = %d WHERE set_id = %S AND generation IN (%R) AND coalesce(old_rows, -1) <> %d;",
            "ibmsnap_pruncntl", wanted, context->set->id, sql_text(&generations), wanted);
    }
}

/* First records this set's needs. A member counts as needing old rows until its Apply has recorded otherwise. */
static bool find_wanted_tables(struct context *context, bool *wanted, struct error *err)
{
    const struct schema *tables = &context->catalog.tables;
    struct result names;
    SCOPED(sql_free) struct sql needs = {.db = context->db.capture};
    add_need(&needs, context, true);
    add_need(&needs, context, false);
    if (!db_query(context->db.capture, &context->arena, &names, err,
                  "%RSELECT DISTINCT source_owner, source_table FROM %C WHERE coalesce(old_rows, 1) <> 0 AND route <> "
                  "'polled'",
                  sql_text(&needs), "ibmsnap_pruncntl")) {
        return false;
    }
    for (size_t i = 0; i < names.row_count; i++) {
        const struct table *table = schema_find(tables, result_text(&names, i, 0), result_text(&names, i, 1));
        if (table != NULL) {
            wanted[table - tables->tables] = true;
        }
    }
    return true;
}

bool old_rows_review(struct context *context, struct error *err)
{
    const struct table_map *table_map = &context->table_map;
    if (!source_omits_old_rows(context->db.source->driver->source)) {
        return true;
    }
    bool *wanted = ARENA_NEW(&context->arena, bool, context->catalog.tables.count);
    if (!find_wanted_tables(context, wanted, err)) {
        return false;
    }
    struct source_table *source_tables = ARENA_NEW(&context->arena, struct source_table, table_map->source_table_count);
    size_t count = 0;
    for (size_t i = 0; i < table_map->source_table_count; i++) {
        size_t member = table_map->readers.first[i];
        const struct registration *registration = context_registration(context, member);
        struct source_table *reviewed = &source_tables[count];
        *reviewed = table_map->source_tables[i];
        reviewed->table = table_map->projections[member].source;
        reviewed->wants_old_rows |= wanted[reviewed->table - context->catalog.tables.tables] ||
                                    (registration != NULL && registration_wants_old_rows(registration));
        count += !reviewed->table->is_dropped;
    }
    return context->db.source->driver->source->review_old_rows(context->db.source, source_tables, count, err);
}
