#include "drivers/postgresql/source/source.h"

#include "drivers/postgresql/query.h"
#include "drivers/postgresql/schema/types.h"
#include "drivers/postgresql/session.h"
#include "drivers/postgresql/source/catalog/catalog_watch.h"
#include "drivers/postgresql/source/catalog/stale_partitions.h"
#include "drivers/postgresql/source/identity_guard.h"
#include "drivers/postgresql/source/log_reader.h"
#include "drivers/postgresql/source/pgoutput.h"
#include "drivers/postgresql/source/publication.h"
#include "drivers/postgresql/source/replica_identity.h"
#include "drivers/postgresql/source/slot.h"
#include "drivers/postgresql/source/snapshot.h"
#include "drivers/postgresql/source/source_check.h"
#include "drivers/postgresql/source/timeline.h"

static const char restored_sql[] = {
#include "drivers/postgresql/sql/restored.sql.inc"
};
static const char logs_sql[] = {
#include "drivers/postgresql/sql/logs.sql.inc"
};

static bool start_log(struct db *db, const char *log, uint32_t epoch, struct position *position, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    SCOPED(db_close_at) struct db *replication = NULL;
    struct result slot;
    const char *name = pg_slot_name(db, log, &arena);
    bool ok = db_run(db, err, PG_DROP_SLOT, name) && pg_open_replication(db, &replication, err) &&
              pg_slot_create(replication, name, false, &arena, &slot, err) &&
              pg_timeline_start(db, replication, log, position->token, err);
    if (ok) {
        position->sequence = sequence_at(epoch, pg_parse_lsn(result_text(&slot, 0, 1)));
    }
    return ok;
}

/* The commit also flushes the WAL, so that transactions which committed asynchronously can be decoded. */
static bool mark_present(struct db *db, uint32_t epoch, struct sequence *present, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result result;
    bool ok = db_query(db, &arena, &result, err, "SELECT pg_catalog.pg_logical_emit_message(true, 'spillway', '')");
    if (ok) {
        *present = sequence_at(epoch, pg_parse_lsn(result_text(&result, 0, 0)));
    }
    return ok;
}

static bool set_origin(struct db *db, int64_t *tag, struct error *err)
{
    *tag = 0;
    return db_run(db, err, "SELECT pg_catalog.pg_logical_emit_message(true, %S, %S::text)", ORIGIN_PREFIX,
                  db->origin_set_id);
}

static bool catalog_shows_restore(struct db *db, const struct source_table *source_tables, size_t count,
                                  const char *set_id, bool *restored, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct result row;
    bool ok = pg_query_catalog(db, &arena, &row, err, restored_sql, pg_source_table_ids(source_tables, count, &arena),
                               "spillway_watermark", set_id);
    *restored = ok && result_integer(&row, 0, 0) != 0;
    return ok;
}

/* A slot cannot start in the past, so the position gets no token. */
static bool parse_position(struct db *db, const char *text, uint32_t epoch, struct position *position,
                           struct error *err)
{
    static const char digits[] = "0123456789abcdefABCDEF";
    size_t high = strspn(text, digits);
    size_t low = text[high] == '/' ? strspn(text + high + 1, digits) : 0;
    (void)db;
    if (high == 0 || high > 8 || low == 0 || low > 8 || text[high + 1 + low] != '\0') {
        error_set(err, ERROR_USAGE, "\"%s\" is not a position in PostgreSQL's log", text);
        return error_hint(err, "give an LSN, such as 0/16B3748");
    }
    *position = (struct position){.sequence = sequence_at(epoch, pg_parse_lsn(text))};
    return true;
}

static bool list_logs(struct db *db, struct arena *arena, struct log_state **logs, size_t *count, struct error *err)
{
    struct result result;
    if (!pg_query_catalog(db, arena, &result, err, logs_sql)) {
        return false;
    }
    *count = result.row_count;
    *logs = ARENA_NEW(arena, struct log_state, *count);
    for (size_t i = 0; i < *count; i++) {
        (*logs)[i] = (struct log_state){result_text(&result, i, 0),     result_integer(&result, i, 1),
                                        result_integer(&result, i, 2),  result_text(&result, i, 3),
                                        !result_integer(&result, i, 4), (uint64_t)result_integer(&result, i, 5)};
    }
    return true;
}

const struct source_driver pg_source_driver = {
    .ordered = true,
    .check = pg_check_source,
    .plan_own_tables = pg_plan_own_tables,
    .plan_watch = pg_plan_watch,
    .plan_unwatch = pg_plan_unwatch,
    .review_old_rows = pg_review_old_rows,
    .guard_writes = pg_guard_writes,
    .identify_columns = pg_identify_columns,
    .retype_rewrites = pg_retype_rewrites,
    .start_log = start_log,
    .open_log = pg_open_log,
    .relocate = pg_timeline_relocate,
    .mark_present = mark_present,
    .log_pending_changes = pg_log_pending_changes,
    .find_stale_partitions = pg_find_stale_partitions,
    .set_origin = set_origin,
    .open_snapshot = pg_open_snapshot,
    .bytes_sql = pg_bytes_sql,
    .measure_table = pg_measure_table,
    .open_range_reader = pg_open_range_reader,
    .catalog_shows_restore = catalog_shows_restore,
    .parse_position = parse_position,
    .to_model = pg_to_model,
    .list_logs = list_logs,
};
