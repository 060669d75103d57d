#include "drivers/postgresql/schema/user_types.h"

#include "drivers/postgresql/query.h"

static const char user_types_sql[] = {
#include "drivers/postgresql/sql/user_types.sql.inc"
};

/* A description spells every type in full that is not built in. */
static bool has_user_types(const struct table *table)
{
    bool has_any = false;
    for (size_t i = 0; i < table->column_count; i++) {
        has_any |= strchr(table->columns[i].type, '.') != NULL;
    }
    return has_any && table->kind != TABLE_PARTITION;
}

bool pg_add_user_types(struct db *db, struct schema *schema, struct arena *arena, struct error *err)
{
    struct sql ids = {.db = db};
    struct result rows = {0};
    for (const struct table *table = schema->tables; table < schema->tables + schema->count; table++) {
        if (has_user_types(table)) {
            sql_add(&ids, "%,%l", ids.text.length, (int64_t)table->id);
        }
    }
    bool ok = ids.text.length == 0 ||
              pg_query_catalog(db, arena, &rows, err, user_types_sql,
                               sql_format(db, arena,
                                          "SELECT attrelid, attnum, atttypid FROM pg_attribute"
                                          " WHERE attrelid = ANY (ARRAY[%R]::oid[]) AND atttypid >= 16384",
                                          sql_text(&ids)));
    sql_free(&ids);
    for (size_t i = 0, row = 0; ok && i < schema->count && row < rows.row_count; i++) {
        if (schema->tables[i].id == result_integer(&rows, row, 0)) {
            schema->tables[i].user_types = result_text(&rows, row++, 1);
        }
    }
    return ok;
}

bool pg_add_dropped_type(struct db *db, const json_t *former, const struct column *column, json_t *present,
                         struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result rows = {0};
    const char *id = user_type_of_column(former, column);
    bool ok = id == NULL || pg_query_catalog(db, &arena, &rows, err, user_types_sql,
                                             sql_format(db, &arena, "SELECT 0, %d, %S::oid", column->number, id));
    json_auto_t *found = ok && rows.row_count > 0 ? json_loads(result_text(&rows, 0, 1), 0, NULL) : NULL;
    if (found != NULL) {
        json_object_update_recursive(present, found);
    }
    return ok;
}

static void add_names(struct sql *names, const json_t *types)
{
    for (void *at = user_types_first(types); at != NULL; at = user_types_next(types, at)) {
        sql_add(names, ", %S", json_text_at(json_object_iter_value(at), "name"));
    }
}

bool pg_read_namesakes(struct db *db, struct type_versions like, json_t **types, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct sql roots = {.db = db};
    struct result rows;
    sql_add(&roots, "SELECT 0, oid, oid FROM pg_type WHERE oid >= 16384 AND format_type(oid, NULL) IN (''");
    add_names(&roots, like.former);
    add_names(&roots, like.present);
    sql_add(&roots, ")");
    bool ok = pg_query_catalog(db, &arena, &rows, err, user_types_sql, sql_finish(&roots, &arena));
    *types = ok && rows.row_count > 0 ? json_loads(result_text(&rows, 0, 1), 0, NULL) : NULL;
    return ok;
}

const char *user_type_of_column(const json_t *types, const struct column *column)
{
    return json_text_at(json_object_get(types, "columns"), text_of_integer(column->number).text);
}

const json_t *user_type_by_id(const json_t *types, const char *id)
{
    return id != NULL ? json_object_get(json_object_get(types, "types"), id) : NULL;
}

const json_t *user_type_by_name(const json_t *types, const char *name)
{
    for (void *at = user_types_first(types); at != NULL; at = user_types_next(types, at)) {
        if (text_equal(json_text_at(json_object_iter_value(at), "name"), name)) {
            return json_object_iter_value(at);
        }
    }
    return NULL;
}

const json_t *user_type_find_part(const json_t *type, const char *key, const char *value)
{
    for (size_t i = 0; value != NULL && i < user_type_count_parts(type); i++) {
        if (text_equal(json_text_at(user_type_part(type, i), key), value)) {
            return user_type_part(type, i);
        }
    }
    return NULL;
}

/* A label that was renamed and renamed back, or whose name has passed to another, may mean either in the log. */
static enum type_change compare_labels(const json_t *former, const json_t *present)
{
    enum type_change change = TYPES_SAME_VALUES;
    for (size_t i = 0; i < user_type_count_parts(former); i++) {
        const json_t *old = user_type_part(former, i);
        const json_t *now = user_type_find_part(present, "id", json_text_at(old, "id"));
        if (now != NULL && json_equal(old, now)) {
            continue;
        }
        if (now == NULL || user_type_find_part(present, "name", json_text_at(old, "name")) != NULL ||
            user_type_find_part(former, "name", json_text_at(now, "name")) != NULL) {
            return TYPES_REWRITTEN;
        }
        change = TYPES_RESPELLED;
    }
    return change;
}

/* A value's text has no names, so it can be followed only while attributes come at the end and none goes. */
static enum type_change compare_attributes(const json_t *former, const json_t *present)
{
    json_int_t added = (json_int_t)user_type_count_parts(present) - (json_int_t)user_type_count_parts(former);
    bool is_kept = added == json_integer_value(json_object_get(present, "width")) -
                                json_integer_value(json_object_get(former, "width"));
    for (size_t i = 0; is_kept && i < user_type_count_parts(former); i++) {
        is_kept = user_types_agree(user_type_part(former, i), user_type_part(present, i), "id") &&
                  user_types_agree(user_type_part(former, i), user_type_part(present, i), "inner");
    }
    return !is_kept ? TYPES_REWRITTEN : added > 0 ? TYPES_RESPELLED : TYPES_SAME_VALUES;
}

enum type_change pg_compare_type(const json_t *former, const json_t *present)
{
    return user_type_kind(present) == TYPE_ENUM        ? compare_labels(former, present)
           : user_type_kind(present) == TYPE_COMPOSITE ? compare_attributes(former, present)
                                                       : TYPES_SAME_VALUES;
}

/* A column that gets a type of another name is a change to the table, and not to a type. */
enum type_change pg_compare_types(struct type_versions versions)
{
    enum type_change worst = TYPES_SAME_VALUES;
    for (void *at = user_types_first(versions.present); at != NULL; at = user_types_next(versions.present, at)) {
        const json_t *present = json_object_iter_value(at);
        const json_t *former = user_type_by_id(versions.former, json_text_at(present, "id"));
        enum type_change change = former != NULL ? pg_compare_type(former, present)
                                  : user_type_by_name(versions.former, json_text_at(present, "name")) != NULL
                                      ? TYPES_REWRITTEN
                                      : TYPES_SAME_VALUES;
        worst = change > worst ? change : worst;
    }
    return worst;
}
