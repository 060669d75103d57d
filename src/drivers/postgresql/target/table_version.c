#include "drivers/postgresql/target/table_version.h"

#include "drivers/postgresql/query.h"

static const char versions_sql[] = {
#include "drivers/postgresql/sql/table_versions.sql.inc"
};

bool pg_read_versions(struct db *db, const struct mapping *mappings, size_t count, struct table_version *versions,
                      struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct sql names = {.db = db};
    struct result rows;
    for (size_t i = 0; i < count; i++) {
        sql_add(&names, "%,%S", i, sql_format(db, &arena, "%T", mappings[i].target));
    }
    bool ok = pg_query_catalog(db, &arena, &rows, err, versions_sql, sql_format(db, &arena, "%C", "spillway_member"),
                               sql_finish(&names, &arena));
    for (size_t i = 0; ok && i < count; i++) {
        versions[i] = (struct table_version){result_integer(&rows, i, 0), result_integer(&rows, i, 1),
                                             result_integer(&rows, i, 2), .counter = result_integer(&rows, i, 3)};
    }
    return ok;
}

/* VACUUM FULL gives a table new files, and SET NOT NULL changes a column. Converting values does both. */
enum version_change pg_compare_versions(const struct table_version *former, const struct table_version *present)
{
    if (former->identity != present->identity) {
        return former->counter == present->counter ? VERSION_REPLACED : VERSION_SUSPECT;
    }
    int changes = (former->storage != present->storage) + (former->definition != present->definition);
    return changes == 2 ? VERSION_SUSPECT : changes == 1 ? VERSION_HARMLESS : VERSION_SAME;
}
