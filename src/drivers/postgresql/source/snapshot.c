#include "drivers/postgresql/source/snapshot.h"

#include "db/key_range.h"
#include "db/script.h"
#include "drivers/postgresql/copy_out.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/session.h"
#include "drivers/postgresql/source/catalog/catalog_watch.h"
#include "drivers/postgresql/source/catalog/stale_partitions.h"
#include "drivers/postgresql/source/slot.h"

#define READING_SETTINGS                                                                                               \
    "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL synchronize_seqscans = off; SET LOCAL random_page_cost " \
    "= 1"

/* A snapshot, or a range reader. */
struct pg_snapshot {
    struct range_reader reader;
    struct db *db;
    const char *name;
    const struct source_table *expected; /* the next table to be read */
    size_t expected_count;
    size_t asked_count; /* expected tables that have been asked for */
};

static const char storage_sql[] = {
#include "drivers/postgresql/sql/storage.sql.inc"
};

static void close_snapshot(struct snapshot *snapshot)
{
    db_close(((struct pg_snapshot *)snapshot)->db);
    free(snapshot);
}

/*
 * Parts are ranges of pages. All readers must agree on the ranges, so they use the estimated size, not the present one.
 */
static void add_range(struct sql *select, const struct table *table, size_t part, size_t part_count)
{
    enum {
        BYTES_A_PAGE = 8192
    };
    int64_t pages = table->estimated_bytes / BYTES_A_PAGE;
    if (part > 0) {
        sql_add(select, " AND ctid >= '(%l,0)'", pages * (int64_t)part / (int64_t)part_count);
    }
    if (part + 1 < part_count) {
        sql_add(select, " AND ctid < '(%l,0)'", pages * (int64_t)(part + 1) / (int64_t)part_count);
    }
}

/* Takes the table's lock, and asks whether the open transaction's snapshot shows its rows. */
static void add_lock(struct sql *sql, const struct table *table)
{
    SCOPED(arena_free) struct arena arena = {0};
    sql_add(sql, "%R;",
            sql_format_template(sql->db, &arena, storage_sql, table, sql_format(sql->db, &arena, "%T", table),
                                (int64_t)table->id));
}

static bool receive_lock(struct db *db, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result none;
    struct result storage;
    return pg_receive_rows(db, &arena, &none, err) && pg_receive_rows(db, &arena, &storage, err) &&
           (result_integer(&storage, 0, 0) ||
            error_set(err, ERROR_RETRY, "the table was truncated, rewritten or altered after the load began"));
}

static bool lock_table(struct db *db, const struct table *table, struct error *err)
{
    SCOPED(sql_free) struct sql sql = {.db = db};
    add_lock(&sql, table);
    return pg_send(db, sql_text(&sql), err) && receive_lock(db, err) && pg_receive(db, NULL, NULL, err);
}

static const char *select_part(struct db *db, const struct source_table *source_table, const char *relation,
                               size_t part, size_t part_count, struct arena *arena)
{
    const struct table *table = source_table->table;
    const struct key_range *range = source_table->range;
    if (source_table->query != NULL) {
        return source_table->query;
    }
    struct sql select = {.db = db};
    sql_add(&select, "SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        sql_add(&select, "%,%R", i, column_is_dropped(column) ? "NULL" : sql_format(db, arena, "%N", column->name));
    }
    sql_add(&select, " FROM %R WHERE %R", relation,
            range != NULL ? key_range_condition(db, range->table, range, arena) : "true");
    add_range(&select, table, part, part_count);
    return sql_finish(&select, arena);
}

/* Rolling back to the savepoint releases the lock, so that only the table being read blocks DDL. */
static bool ask_for_expected(struct pg_snapshot *snapshot, size_t part, size_t part_count, struct error *err)
{
    struct db *db = snapshot->db;
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(sql_free) struct sql sql = {.db = db};
    while (snapshot->asked_count < snapshot->expected_count && sql.text.length < script_most_bytes(db)) {
        const struct source_table *next = &snapshot->expected[snapshot->asked_count++];
        const char *relation = sql_format(db, &arena, "%O", next->table);
        if (next->range != NULL && !pg_range_relation(db, next->range, &arena, &relation, err)) {
            return false;
        }
        const struct scan_request request =
            source_table_scan(next, select_part(db, next, relation, part, part_count, &arena), NULL);
        sql_add(&sql, "SAVEPOINT reading;");
        add_lock(&sql, next->table);
        (void)pg_add_scan(&sql, pg_of(db), &request);
        sql_add(&sql, "ROLLBACK TO reading; RELEASE reading;");
    }
    return pg_send(db, sql_text(&sql), err);
}

static void expect_tables(struct snapshot *base, const struct source_table *source_tables, size_t count)
{
    struct pg_snapshot *snapshot = (struct pg_snapshot *)base;
    snapshot->expected = source_tables;
    snapshot->expected_count = count;
}

static bool read_part(struct snapshot *base, const struct source_table *source_table, size_t part, size_t part_count,
                      struct row_sink *sink, struct error *err)
{
    struct pg_snapshot *snapshot = (struct pg_snapshot *)base;
    struct db *db = snapshot->db;
    if (snapshot->expected_count == 0) {
        expect_tables(base, source_table, 1);
    }
    if (snapshot->expected->table != source_table->table) {
        abort();
    }
    if (snapshot->asked_count == 0 && !ask_for_expected(snapshot, part, part_count, err)) {
        return false;
    }
    const struct scan_request request = source_table_scan(source_table, NULL, sink);
    expect_tables(base, snapshot->expected + 1, snapshot->expected_count - 1);
    return receive_lock(db, err) && pg_receive_scan(db, &request, err) &&
           (--snapshot->asked_count > 0 || pg_receive(db, NULL, NULL, err));
}

static bool share_snapshot(struct snapshot *snapshot, struct snapshot **shared, struct error *err);

/*
 * Exports the snapshot again, so that it outlives the slot. It shows commits that other sessions do not see yet, as
 * while they wait for a synchronous standby. Creating the next slot waits for those.
 */
static bool import(struct db *like, const char *name, struct sequence position, struct snapshot **snapshot,
                   struct error *err)
{
    struct db *db = NULL;
    struct result exported;
    if (!db_open_again(like, DB_DATA, &db, err) || !db_begin(db, DB_READ, err) ||
        !db_query(db, &db->arena, &exported, err,
                  "SET TRANSACTION SNAPSHOT %S; " READING_SETTINGS "; SELECT pg_catalog.pg_export_snapshot()", name)) {
        db_close(db);
        return false;
    }
    struct pg_snapshot *opened = memory_zeroed(sizeof *opened);
    *opened = (struct pg_snapshot){{.snapshot = {position, share_snapshot, read_part, expect_tables, close_snapshot,
                                                 .runs_queries = true, .is_ahead = true}},
                                   db,
                                   .name = result_text(&exported, 0, 0)};
    *snapshot = &opened->reader.snapshot;
    return true;
}

static bool share_snapshot(struct snapshot *snapshot, struct snapshot **shared, struct error *err)
{
    const struct pg_snapshot *original = (struct pg_snapshot *)snapshot;
    return import(original->db, original->name, snapshot->position, shared, err);
}

bool pg_open_snapshot(struct db *db, const struct snapshot_request *request, struct snapshot **snapshot,
                      struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(db_close_at) struct db *replication = NULL;
    struct result ignored;
    struct result slot;
    const char *name = arena_format(&arena, "spillway_load_%s", text_random(16).text);
    /* The catalog is inspected first, so that the snapshot lies after any gap that the inspection finds. */
    return pg_catalog_inspect(db, request->log, request->source_tables, request->source_table_count, &arena, &ignored,
                              err) &&
           pg_open_replication(db, &replication, err) && pg_slot_create(replication, name, true, &arena, &slot, err) &&
           import(db, result_text(&slot, 0, 2), sequence_at(request->epoch, pg_parse_lsn(result_text(&slot, 0, 1))),
                  snapshot, err);
}

/* The types whose text means the same in every session, and whose operators need no search path. */
static bool can_bound_ranges(const struct column *column)
{
    static const char *const types[] = {"smallint",
                                        "integer",
                                        "bigint",
                                        "numeric",
                                        "text",
                                        "character varying",
                                        "character",
                                        "bpchar",
                                        "uuid",
                                        "bytea",
                                        "date",
                                        "timestamp without time zone",
                                        "timestamp with time zone"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        found |= text_equal(column->base_type, types[i]);
    }
    return found && column->built_in && !column->unchecked_encoding;
}

const char *pg_bytes_sql(const struct db *db, const struct table *table, int64_t enough, struct arena *arena)
{
    (void)enough;
    return sql_format(db, arena,
                      "SELECT sum(pg_catalog.pg_table_size(id))::bigint FROM (SELECT %l::oid UNION"
                      " SELECT relid FROM pg_catalog.pg_partition_tree(%l::oid)) AS part (id)",
                      (int64_t)table->id, (int64_t)table->id);
}

bool pg_measure_table(struct db *db, const struct table *table, int64_t enough, struct table_extent *extent,
                      struct error *err)
{
    extent->has_ranges = table_is_keyed(table);
    for (size_t i = 0; i < table->key_count; i++) {
        extent->has_ranges &= can_bound_ranges(&table->columns[table->key[i]]);
    }
    SCOPED(arena_free) struct arena arena = {0};
    return db_number(db, &extent->bytes, err, "%R", pg_bytes_sql(db, table, enough, &arena));
}

/* The first query waits for a rewrite that is under way, which the transaction's snapshot would not show. */
static bool begin_range(struct db *db, const struct table *table, struct error *err)
{
    return db_run(db, err, "SELECT FROM %O LIMIT 0", table) && db_begin(db, DB_READ, err) &&
           db_run(db, err, READING_SETTINGS "; SET LOCAL jit = off; SET LOCAL enable_sort = off") &&
           lock_table(db, table, err);
}

static bool scan_range(struct db *db, const struct source_table *source_table, size_t part, size_t part_count,
                       struct row_sink *sink, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    const struct table *table = source_table->table;
    const char *relation = NULL;
    return pg_range_relation(db, source_table->range, &arena, &relation, err) &&
           pg_scan(db, select_part(db, source_table, relation, part, part_count, &arena), table->columns,
                   table->column_count, source_table->encoding, sink, err);
}

/* The commit of a message flushes the log, so that a crash cannot undo an asynchronous commit that was read. */
static bool read_range(struct snapshot *snapshot, const struct source_table *source_table, size_t part,
                       size_t part_count, struct row_sink *sink, struct error *err)
{
    struct db *db = ((struct pg_snapshot *)snapshot)->db;
    const struct source_table stored = {.table = source_table->range->table};
    struct sequence ignored;
    return db_end(db, begin_range(db, stored.table, err) && scan_range(db, source_table, part, part_count, sink, err),
                  err) &&
           db_check_source_tables(db, &stored, 1, err) && db->driver->source->mark_present(db, 0, &ignored, err);
}

static bool find_key(struct range_reader *reader, const struct key_range *range, int64_t skipped, struct arena *arena,
                     const struct value **key, struct error *err)
{
    struct db *db = ((struct pg_snapshot *)reader)->db;
    SCOPED(arena_free) struct arena scratch = {0};
    const char *relation = NULL;
    return db_end(db,
                  begin_range(db, range->table, err) && pg_range_relation(db, range, &scratch, &relation, err) &&
                      key_range_find_key(db, relation, range, skipped, arena, key, err),
                  err);
}

bool pg_open_range_reader(struct db *db, struct range_reader **reader, struct error *err)
{
    struct db *own = NULL;
    if (!db_open_again(db, DB_DATA, &own, err)) {
        return false;
    }
    struct pg_snapshot *opened = memory_zeroed(sizeof *opened);
    *opened = (struct pg_snapshot){{{.read = read_range, .close = close_snapshot, .runs_queries = true}, find_key},
                                   .db = own};
    *reader = &opened->reader;
    return true;
}
