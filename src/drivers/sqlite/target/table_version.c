/* Detects from sqlite_schema whether a target table may have been replaced or altered. */
#include "drivers/sqlite/target/table_version.h"

#include "drivers/sqlite/schema/objects.h"

bool sqlite_read_versions(struct db *db, const struct mapping *mappings, size_t count, struct table_version *versions,
                          struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct objects objects = {0};
    int64_t schema_version = 0;
    uint64_t whole = 0;
    bool ok = db_begin(db, DB_READ, err) && db_end(db,
                                                   db_number(db, &schema_version, err, "PRAGMA main.schema_version") &&
                                                       sqlite_read_objects(sqlite_of(db), NULL, &arena, &objects, err),
                                                   err);
    for (size_t i = 0; i < objects.count; i++) {
        whole = object_is(&objects.items[i], "table") ? text_hash(objects.items[i].sql, whole) : whole;
    }
    for (size_t i = 0; ok && i < count; i++) {
        const struct object *table = sqlite_find_table(objects, mappings[i].target->name);
        versions[i] = (struct table_version){table != NULL ? (int64_t)text_hash(table->sql, (uint64_t)table->rowid) : 0,
                                             (int64_t)objects.count, (int64_t)whole, .counter = schema_version};
    }
    return ok;
}

/*
 * If all tables are defined as before, two schema changes beyond those that new or dropped objects account for may have
 * dropped a column and added it back. VACUUM counts as one change, and renumbers the schema's rows; replacing a table
 * takes two.
 */
enum version_change sqlite_compare_versions(const struct table_version *former, const struct table_version *present)
{
    bool is_alike = former->definition == present->definition;
    int64_t changes = present->counter - former->counter;
    int64_t new_objects = present->storage - former->storage;
    bool was_undone = is_alike && changes - llabs(new_objects) >= 2;
    bool was_vacuumed = is_alike && new_objects >= 0 && changes - new_objects == 1;
    return (former->identity != present->identity && !was_vacuumed) || was_undone ? VERSION_SUSPECT
           : former->counter != present->counter                                  ? VERSION_HARMLESS
                                                                                  : VERSION_SAME;
}
