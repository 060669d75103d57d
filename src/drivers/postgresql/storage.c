#include "drivers/postgresql/storage.h"

#include <inttypes.h>
#include <xxhash.h>

#include "db/sqlstate.h"
#include "drivers/postgresql/do_block.h"

enum {
    PAGES_A_RANGE = 16,
    SMALL_TABLE_BYTES = 256 << 10
};

/* Default privileges may have opened the table to roles that cannot read its source. */
static const char *privacy_sql(const struct db *db, const struct table *table, struct arena *arena)
{
    const char *name = sql_format(db, arena, "%T", table);
    const char *others = sql_format(db, arena,
                                    "FROM pg_catalog.pg_class c, pg_catalog.aclexplode(relacl)"
                                    " WHERE c.oid = %S::regclass AND grantee <> relowner",
                                    name);
    const char *revoke =
        sql_format(db, arena,
                   "EXECUTE %S || (SELECT string_agg(DISTINCT coalesce(nullif(grantee, 0)::regrole::text,"
                   " 'PUBLIC'), ', ')\n            %R)",
                   arena_format(arena, "REVOKE ALL ON %s FROM ", name), others);
    return do_block_if(arena_format(arena, "EXISTS (SELECT %s)", others), revoke, arena);
}

/* Autovacuum would hold the lock that summarising needs, and pruning vacuums anyway. */
const char *pg_storage_index_sql(const struct db *db, const struct table *table, const char *column,
                                 struct arena *arena)
{
    /* The table's own name may be too long to take a suffix. */
    const char *name =
        arena_format(arena, "spillway_ranges_%016" PRIx64, XXH3_64bits(table->name, strlen(table->name)));
    return sql_format(db, arena,
                      "CREATE INDEX IF NOT EXISTS %N ON %T USING brin (%N) WITH (pages_per_range = %d);\n"
                      "ALTER TABLE %T SET (autovacuum_enabled = off);\n%R",
                      name, table, column, PAGES_A_RANGE, table, privacy_sql(db, table, arena));
}

static const char *summaries_of(const struct db *db, const char *table, struct arena *arena)
{
    return sql_format(db, arena,
                      "pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid AND indrelid = %S::regclass"
                      " JOIN pg_catalog.pg_am am ON am.oid = relam AND amname = 'brin'",
                      table);
}

/* A lock timeout means that pruning holds the table, and its VACUUM summarises the new pages too. */
bool pg_storage_summarize(struct db *db, const struct table *table, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    return db_run(db, err,
                  "SET LOCAL lock_timeout = 1; SET LOCAL synchronous_commit = off; SELECT "
                  "pg_catalog.brin_summarize_new_values(indexrelid) FROM %R",
                  summaries_of(db, sql_format(db, &arena, "%T", table), &arena)) ||
           err->cause == CAUSE_LOCK_TIMEOUT;
}

/*
 * TRUNCATE writes almost no WAL, whereas a DELETE costs every reader of the WAL as much as the inserts did. But it
 * makes new files and waits for the disk, so a small table keeps its dead rows until it has grown.
 */
const char *pg_storage_quick_prune_sql(const struct db *db, const char *table, const char *condition,
                                       struct arena *arena)
{
    const char *statements = sql_format(
        db, arena,
        "IF pg_catalog.pg_total_relation_size(%S) < %d AND NOT EXISTS (SELECT FROM pg_catalog.pg_publication WHERE "
        "puballtables)"
        " THEN DELETE FROM %C WHERE %R; RETURN; END IF;"
        " LOCK %C; IF NOT EXISTS (SELECT FROM %C WHERE NOT (%R)) THEN TRUNCATE %C; END IF",
        sql_format(db, arena, "%C", table), SMALL_TABLE_BYTES, table, condition, table, table, condition, table);
    return sql_format(db, arena,
                      "BEGIN; SET LOCAL lock_timeout = '10ms'; SET LOCAL enable_seqscan = off;"
                      " SET LOCAL synchronous_commit = off; %R; COMMIT",
                      do_block_ignoring("lock_not_available OR object_not_in_prerequisite_state", statements, arena));
}

/* The freed pages will be reused, so their summaries are dropped too. VACUUM makes new ones. */
static bool delete_rows(struct db *db, const char *table, const char *condition, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    return db_run(db, err,
                  "WITH gone AS (DELETE FROM %C WHERE %R RETURNING (ctid::text::point)[0]::bigint / %d * %d AS page)"
                  " SELECT count(pg_catalog.brin_desummarize_range(indexrelid, page)) FROM (SELECT DISTINCT page "
                  "FROM gone) ranges, %R",
                  table, condition, PAGES_A_RANGE, PAGES_A_RANGE,
                  summaries_of(db, sql_format(db, &arena, "%C", table), &arena)) &&
           db_run(db, err, "VACUUM (SKIP_LOCKED, TRUNCATE off) %C", table);
}

/* A FOR ALL TABLES publication forbids deletes without a replica identity. FULL costs WAL, so it is set only then. */
bool pg_storage_prune(struct db *db, const char *table, const char *condition, struct error *err)
{
    return delete_rows(db, table, condition, err) ||
           (sqlstate_matches(err, "55000") && db_run(db, err, "ALTER TABLE %C REPLICA IDENTITY FULL", table) &&
            delete_rows(db, table, condition, err));
}
