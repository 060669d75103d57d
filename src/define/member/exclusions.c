#include "define/member/exclusions.h"

static const char *which_row(struct session *session, const struct set_site *site, const char *schema, const char *name)
{
    return sql_format(site->control, &session->arena, "set_id = %S AND %R", site->set.id,
                      source_condition(site->control, schema, name, &session->arena));
}

void exclusion_plan_add(struct session *session, const struct set_site *site, const struct member *member)
{
    if (set_is_of_sync(&site->set)) {
        plan_insert(&session->plan, site->control, "spillway_exclusion", "set_id, source_owner, source_table",
                    sql_format(site->control, &session->arena, "%S, %S, %S", site->set.id, member->source_schema,
                               member->source_name),
                    which_row(session, site, member->source_schema, member->source_name));
    }
}

void exclusion_plan_delete(struct session *session, const struct set_site *site, const struct table *table)
{
    if (set_is_of_sync(&site->set)) {
        plan_sql(&session->plan, site->control, "DELETE FROM %C WHERE %R", "spillway_exclusion",
                 which_row(session, site, table->schema, table->name));
    }
}

static void mark(const struct schema *tables, const char *schema, const char *name, bool *flags, bool value)
{
    const struct table *table = schema_find(tables, schema, name);
    if (table != NULL) {
        flags[table - tables->tables] = value;
    }
}

bool exclusions_read(struct session *session, const struct set_site *site, bool **is_excluded, struct error *err)
{
    const struct schema *tables = &site->source.tables;
    struct result rows = {0};
    *is_excluded = ARENA_NEW(&session->arena, bool, tables->count);
    if (!site->is_new &&
        !db_query(site->control, &session->arena, &rows, err,
                  "SELECT source_owner, source_table FROM %C WHERE set_id = %S", "spillway_exclusion", site->set.id)) {
        return false;
    }
    for (size_t i = 0; i < rows.row_count; i++) {
        mark(tables, result_text(&rows, i, 0), result_text(&rows, i, 1), *is_excluded, true);
    }
    for (size_t i = 0; rows.row_count > 0 && i < site->member_count; i++) {
        if (member_is_copy(&site->members[i])) {
            mark(tables, site->members[i].source_schema, site->members[i].source_name, *is_excluded, false);
        }
    }
    return true;
}
