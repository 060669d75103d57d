/*
 * Without the PROCESS privilege only create_time shows an ALTER TABLE, and it has whole seconds. A second ALTER TABLE
 * within the same second is detected by the server's count of such statements.
 */
#include "drivers/mysql/target/table_version.h"

#include "drivers/mysql/connection.h"

bool my_read_versions(struct db *db, const struct mapping *mappings, size_t count, struct table_version *versions,
                      struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct sql names = {.db = db};
    struct result rows;
    int64_t alterations = 0;
    for (size_t i = 0; i < count; i++) {
        sql_add(&names, "%,%S", i, mappings[i].target->name);
    }
    const char *list = sql_finish(&names, &arena);
    /* MySQL counts dropped temporary tables in Com_drop_table, and we drop such tables ourselves. */
    const char *counters = my_of(db)->is_mariadb ? "'Com_alter_table', 'Com_rename_table', 'Com_drop_table'"
                                                 : "'Com_alter_table', 'Com_rename_table'";
    /* MariaDB takes the time as the statement ends, from a coarse clock. MySQL takes it as the statement starts. */
    const char *margin = my_of(db)->is_mariadb ? "0.05" : "1";
    bool ok = my_sum_status(db, counters, &alterations, err) &&
              db_query(db, &arena, &rows, err,
                       "SELECT table_name, CAST(unix_timestamp(create_time) AS SIGNED),"
                       " floor(unix_timestamp(now(3)) - %R)"
                       " FROM information_schema.tables WHERE table_schema = database() AND table_name IN (%R)",
                       margin, list);
    for (size_t i = 0; ok && i < count; i++) {
        const struct table *table = mappings[i].target;
        versions[i] = (struct table_version){.definition = (int64_t)table->index_count, .counter = alterations};
        for (size_t row = 0; row < rows.row_count; row++) {
            if (text_equal(result_text(&rows, row, 0), table->name)) {
                versions[i].storage = result_integer(&rows, row, 1);
                versions[i].is_recent = versions[i].storage >= result_integer(&rows, row, 2);
            }
        }
    }
    return ok;
}

enum version_change my_compare_versions(const struct table_version *former, const struct table_version *present)
{
    bool was_altered =
        former->storage != present->storage || (former->is_recent && former->counter != present->counter);
    if (was_altered) {
        return present->definition > former->definition ? VERSION_INDEXED : VERSION_SUSPECT;
    }
    return former->definition != present->definition || former->is_recent != present->is_recent ? VERSION_HARMLESS
                                                                                                : VERSION_SAME;
}
