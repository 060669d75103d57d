/* Checks whether an existing table can serve as a target. */
#include "drivers/sqlite/target/target_check.h"

#include "db/diagnostics.h"
#include "drivers/sqlite/files.h"
#include "drivers/sqlite/statement.h"
#include "drivers/sqlite/target/row_binding.h"

bool sqlite_alters_values(const struct column *target, const struct column *source, bool same_engine)
{
    if (target->type_id == AFFINITY_NONE) {
        return false;
    }
    if (same_engine) {
        return target->type_id != source->type_id;
    }
    switch (source->form == FORM_WHOLE ? KIND_INTEGER : source->kind) {
    case KIND_INTEGER:
        return target->type_id == AFFINITY_REAL;
    case KIND_REAL:
        return target->type_id == AFFINITY_TEXT; /* it keeps 15 digits */
    case KIND_BOOLEAN:
    case KIND_BLOB:
    case KIND_TIME:
        return false;
    case KIND_ANY:
        return true;
    default:
        return target->type_id != AFFINITY_TEXT; /* '007' would become 7 */
    }
}

static void check_unmapped_columns(const struct mapping *mapping, const struct table_info *info,
                                   struct diagnostics *diagnostics)
{
    for (size_t i = 0; i < info->table.column_count; i++) {
        const struct column *column = &info->table.columns[i];
        if (column->not_null && !column->generated && info->columns[i].default_sql == NULL &&
            (int)i != info->rowid_column && sqlite_mapped_column(mapping, column->name) == NULL) {
            diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM,
                            "column %s of target table %s is NOT NULL, and the source has no value for it",
                            column->name, info->table.name);
            diagnostics_fix(diagnostics, "give the column a default, allow NULL in it, or drop it");
        }
    }
}

static bool can_find_by_key(const struct row_binding *binding, const struct table_info *info)
{
    for (size_t i = 0; i < info->index_count; i++) {
        const char *first = info->indexes[i].key.parts[0].name;
        const struct mapped_column *column = first != NULL ? sqlite_mapped_column(binding->mapping, first) : NULL;
        if (column != NULL && column->is_key && !info->indexes[i].partial) {
            return true;
        }
    }
    return binding->rowid != NULL && binding->rowid->is_key;
}

static void check_index(const struct row_binding *binding, const struct table_info *info, struct arena *arena,
                        struct diagnostics *diagnostics)
{
    const struct mapping *mapping = binding->mapping;
    if (!mapping->keyed || can_find_by_key(binding, info)) {
        return;
    }
    const char *name = info->table.name;
    struct sql sql = {.db = &binding->connection->db};
    sql_add(&sql, "CREATE UNIQUE INDEX %N ON %N(", arena_format(arena, "%s_key", name), name);
    sqlite_add_key_names(mapping, &sql);
    diagnostics_add(diagnostics, DIAGNOSTIC_WARNING,
                    "target table %s has no index on the source's key, so each change scans it", name);
    diagnostics_fix(diagnostics, "run %s)", sql_finish(&sql, arena));
}

static bool check_compiles(const struct row_binding *binding, struct arena *arena, struct diagnostics *diagnostics,
                           struct error *err)
{
    struct db *db = &binding->connection->db;
    const char *name = binding->mapping->target->name;
    struct sql sql = {.db = db};
    sqlite_add_insert(binding, sql_format(db, arena, "main.%N", name), &sql);
    sqlite3_stmt *insert = NULL;
    bool ok = sqlite_prepare_built(binding->connection, &sql, &insert, err);
    sqlite_finalize(binding->connection, insert);
    if (ok || err->cause != CAUSE_BAD_STATEMENT) {
        return ok;
    }
    diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM, "target table %s cannot be written: %s", name, err->message);
    diagnostics_fix(diagnostics, "drop the index, constraint or trigger that needs what only the application has");
    return true;
}

static bool check_table(struct sqlite_db *connection, struct objects objects, const struct mapping *mapping,
                        struct arena *arena, struct diagnostics *diagnostics, struct error *err)
{
    const struct object *object = sqlite_find_table(objects, mapping->target->name);
    if (object == NULL) {
        return true;
    }
    struct table_info info;
    if (!sqlite_table_info_read(connection, objects, object, arena, &info, err)) {
        return false;
    }
    if (info.address.count == 0) {
        diagnostics_add(diagnostics, DIAGNOSTIC_PROBLEM, "target %s %s", object->name,
                        object_is_stored_table(object) ? "has columns that hide its rowid"
                                                       : "is not an ordinary table");
        diagnostics_fix(diagnostics, "drop it or rename it");
        return true;
    }
    struct row_binding binding = sqlite_row_binding_make(connection, mapping, &info);
    check_unmapped_columns(mapping, &info, diagnostics);
    check_index(&binding, &info, arena, diagnostics);
    return check_compiles(&binding, arena, diagnostics, err);
}

/* Uses a separate connection, which can be configured as a target without changing the caller's. */
bool sqlite_target_check(struct db *db, const struct mapping *mappings, size_t count, bool fire_triggers,
                         struct diagnostics *diagnostics, struct error *err)
{
    struct error problem;
    if (!sqlite_check_writable(db->label, &problem)) {
        diagnostics_add_error(diagnostics, &problem);
    }
    if (count == 0 || !sqlite_file_exists(db->label)) {
        return true;
    }
    struct sqlite_db *connection = NULL;
    SCOPED(arena_free) struct arena arena = {0};
    struct objects objects = {0};
    bool ok = sqlite_connect(db, "", &connection, err) && sqlite_become_target(connection, fire_triggers, err) &&
              sqlite_read_objects(connection, NULL, &arena, &objects, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = check_table(connection, objects, &mappings[i], &arena, diagnostics, err);
    }
    sqlite_disconnect(connection);
    return ok;
}
