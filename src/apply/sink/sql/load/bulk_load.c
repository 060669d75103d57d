#include "apply/sink/sql/load/bulk_load.h"

#include "apply/sink/sql/load/refresh.h"
#include "apply/sink/sql/target_tables.h"
#include "base/fail_point.h"
#include "checkpoint/fencing.h"
#include "db/script.h"
#include "mapping/transform.h"
#include "mapping/value_fallback.h"

#define YIELD_INTERVAL (100 * MILLISECOND)
#define YIELD_PAUSE (20 * MILLISECOND)

enum {
    MAX_SCRATCH_BYTES = 32 * 1024
};

struct bulk_load {
    struct sink_load load;
    const struct context *context;
    struct load_snapshot *snapshot;
    struct db *db;
    struct target *target;
    struct table_load *tables;
    size_t count;
    /* Tables linked by foreign keys are written as net changes, which the driver orders; so are upserts and bundles of
     * small tables. Others use a loader. */
    bool are_linked;
    struct net *nets;
    struct loader *loader;
    struct arena rows;
    int64_t next_yield;
    struct refresh *refresh; /* of `tables`; or NULL */
    struct tally tally;
};

static bool is_bundle(const struct bulk_load *load)
{
    return load->count > 1 && !load->are_linked;
}

static bool write_nets(struct bulk_load *load, enum write_mode mode, struct error *err)
{
    int64_t reworked = 0;
    bool ok = load->target->write(load->target, load->nets, mode, &reworked, err);
    memset(load->nets, 0, load->context->table_map.count * sizeof *load->nets);
    arena_free(&load->rows);
    /* Net changes would merge two rows with one key, which a loader refuses. */
    return ok && (reworked == 0 || !is_bundle(load) ||
                  error_set(err, ERROR_CONSTRAINT, "two rows have the same key at the target"));
}

static bool open_loader(struct bulk_load *load, struct error *err)
{
    load->next_yield = clock_steady() + YIELD_INTERVAL;
    return load->db->driver->sql->open_loader(load->db, &load->context->table_map.mappings[load->tables->member],
                                              &load->loader, err);
}

static bool finish_loader(struct bulk_load *load, bool ok, struct error *err)
{
    struct loader *loader = load->loader;
    load->loader = NULL;
    return loader != NULL ? loader->finish(loader, ok, err) : ok;
}

/* Gives up any refresh, which may have failed in mid-transaction. */
static void choose_tables(struct bulk_load *load, struct table_load *tables, size_t count)
{
    if (load->refresh != NULL) {
        load->db->driver->sql->rollback(load->db);
        refresh_free(load->refresh);
        load->refresh = NULL;
    }
    load->tables = tables;
    load->count = count;
    load->are_linked = load->target->is_linked(load->target, tables->member);
}

/* A table in one part is replaced in one transaction. One in several parts or in ranges was emptied beforehand. */
static bool begin(struct sink_load *base, struct table_load *tables, size_t count, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    struct db *db = load->db;
    bool replaces = tables->part_count == 1 && !tables->is_in_ranges;
    choose_tables(load, tables, count);
    for (size_t i = 0; i < count && replaces; i++) {
        load->nets[tables[i].member] = (struct net){.cleared = !tables[i].keeps_rows, .reloaded = !load->are_linked};
    }
    return db_begin(db, DB_WRITE, err) && (db->origin_set_id == NULL || checkpoint_set_origin(db, err)) &&
           (load->are_linked || is_bundle(load) || tables->upserts ||
            ((!replaces || write_nets(load, WRITE_STEP, err)) && open_loader(load, err)));
}

static bool compare(struct sink_load *base, struct table_load *tables, size_t count, struct row_source *source,
                    const struct key_range *range, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    if (load->refresh == NULL || load->tables != tables) {
        choose_tables(load, tables, count);
        load->refresh = refresh_new(load->context, load->db, &load->snapshot->transaction, tables, count);
    }
    return refresh_compare(load->refresh, source, range, err);
}

static bool write_differences(struct sink_load *base, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    return db_begin(load->db, DB_WRITE, err) && refresh_write(load->refresh, &load->tally, err);
}

static bool add_row(struct sink_load *base, size_t member, enum operation operation, const struct value *row,
                    struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    const struct context *context = load->context;
    const struct mapping *mapping = &context->table_map.mappings[member];
    if (load->loader != NULL && load->rows.used > MAX_SCRATCH_BYTES) {
        arena_free(&load->rows);
    }
    if (context->table_map.projections[member].needs_transform) {
        const struct change_metadata metadata = {&load->snapshot->transaction,
                                                 context->members[member].type->is_ccd ? ++load->snapshot->intent : 0,
                                                 operation};
        row = transform_row(load->db, &context->table_map, member, row, NULL, &metadata, &load->rows);
    }
    if (context->set->replace_unfit) {
        row = value_fallback_row(load->db->driver->target, mapping, row, &load->rows, &load->tally.replaced);
    }
    if (load->loader != NULL) {
        return load->loader->sink.take(&load->loader->sink, row, err);
    }
    row_list_add(&load->nets[member].inserted, row_copy(row, mapping->source->column_count, &load->rows), &load->rows);
    return load->rows.used < context->options->memory / 4 || write_nets(load, WRITE_PARTIAL, err);
}

static bool store_records(struct bulk_load *load, const struct load_record *records, size_t count, struct error *err)
{
    const struct context *context = load->context;
    bool has_ccd = false;
    for (size_t i = 0; i < count; i++) {
        has_ccd |= context->members[records[i].member].type->is_ccd;
    }
    return (!has_ccd || checkpoint_raise_intent(load->db, context->set, load->snapshot->intent, err)) &&
           fencing_store_load(&context->checkpoint, load->db, records, count, err);
}

static bool store_tables(struct bulk_load *load, bool are_complete, struct error *err)
{
    struct load_record records[MOST_LOAD_RECORDS];
    bool ok = true;
    for (size_t i = 0; ok && i < load->count; i++) {
        const struct table_load *table = &load->tables[i];
        size_t slot = i % MOST_LOAD_RECORDS;
        records[slot] = (struct load_record){table->member, table_load_event(table, load->snapshot), !are_complete};
        ok = (slot + 1 < MOST_LOAD_RECORDS && i + 1 < load->count) || store_records(load, records, slot + 1, err);
    }
    return ok;
}

/*
 * On a single-writer target, a background load commits often, so that the set can write in between. A table that awaits
 * its key shows its old rows until all the new ones are there.
 */
static bool yield(struct sink_load *base, bool *has_yielded, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    *has_yielded = context_is_background(load->context) && !load->db->driver->dialect.concurrent_writers &&
                   !load->tables->keeps_rows &&
                   !load->context->checkpoint.tables[load->tables->member].looseness.awaits_key &&
                   clock_steady() >= load->next_yield;
    return !*has_yielded || db_end(load->db, finish_loader(load, true, err) && store_tables(load, false, err), err);
}

static bool resume(struct sink_load *base, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    return task_sleep(YIELD_PAUSE, err) && db_begin(load->db, DB_WRITE, err) && open_loader(load, err);
}

static const char *after_load_of(const struct bulk_load *load, size_t number)
{
    return load->context->checkpoint.tables[load->tables[number].member].after_load;
}

/*
 * Where DDL commits by itself, an earlier run may have built the indexes before it was killed. A bundle then fails, and
 * is loaded table by table.
 */
static bool build_indexes(struct bulk_load *load, struct error *err)
{
    struct script script = {.db = load->db};
    bool ok = true;
    fail_point("load.before_finish");
    for (size_t i = 0; ok && i < load->count; i++) {
        const char *sql = after_load_of(load, i);
        if (sql != NULL && sql[0] != '\0') {
            ok = is_bundle(load) ? script_add(&script, err, "%R", sql)
                                 : db_run(load->db, err, "%R", sql) || (load->db->driver->dialect.definitions_commit &&
                                                                        err->cause == CAUSE_DEFINITION_CONFLICT);
        }
    }
    return script_end(&script, ok, err);
}

/* For tables whose rows have all committed. */
static bool complete_tables(struct bulk_load *load, struct error *err)
{
    struct db *db = load->db;
    bool ddl_commits = db->driver->dialect.definitions_commit;
    return (!ddl_commits || build_indexes(load, err)) &&
           db_end(db,
                  db_begin(db, DB_WRITE, err) && (ddl_commits || build_indexes(load, err)) &&
                      store_tables(load, true, err),
                  err);
}

static bool stop_if_out_of_locks(const struct bulk_load *load, struct error *err)
{
    size_t locks = 0;
    for (size_t i = 0; load->db->lock_budget > 0 && i < load->count; i++) {
        locks += load->target->count_locks(load->target, load->tables[i].member);
    }
    return db_stop_if_out_of_locks(load->db, locks, load->count, err);
}

static bool end(struct sink_load *base, bool ok, bool *is_complete, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    struct db *db = load->db;
    bool is_whole = load->tables->part_count == 1;
    bool is_atomic = is_whole;
    for (size_t i = 0; db->driver->dialect.definitions_commit && i < load->count; i++) {
        is_atomic &= after_load_of(load, i) == NULL;
    }
    ok = load->are_linked || is_bundle(load) ? ok && write_nets(load, WRITE_NET, err) : finish_loader(load, ok, err);
    if (!db_end(db, ok && (!is_atomic || build_indexes(load, err)) && store_tables(load, is_atomic, err), err)) {
        return load->are_linked && stop_if_out_of_locks(load, err);
    }
    *is_complete = is_whole || --load->tables->parts_left == 0;
    return !*is_complete || is_atomic || complete_tables(load, err);
}

static bool flush(struct sink_load *base, bool ok, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    return load->tables->upserts ? ok && write_nets(load, WRITE_NET, err) : finish_loader(load, ok, err);
}

static bool commit_range(struct sink_load *base, const char *progress, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    const struct table_event event = {EVENT_RANGE_LOADED, .progress = progress};
    return db_end(load->db, store_records(load, &(struct load_record){load->tables->member, .event = event}, 1, err),
                  err);
}

static bool complete(struct sink_load *base, struct table_load *table, struct error *err)
{
    struct bulk_load *load = (struct bulk_load *)base;
    choose_tables(load, table, 1);
    return complete_tables(load, err);
}

static void close_load(struct sink_load *base, struct tally *tally)
{
    struct bulk_load *load = (struct bulk_load *)base;
    tally_add(tally, &load->tally);
    refresh_free(load->refresh);
    if (load->target != NULL) {
        load->target->close(load->target);
    }
    db_close(load->db);
    arena_free(&load->rows);
    free(load->nets);
    free(load);
}

bool bulk_load_open(const struct context *context, struct load_snapshot *snapshot, struct sink_load **opened,
                    struct error *err)
{
    const struct table_map *table_map = &context->table_map;
    struct bulk_load *load = memory_zeroed(sizeof *load);
    *load = (struct bulk_load){
        {begin, add_row, yield, resume, end, compare, write_differences, flush, commit_range, complete, close_load},
        context,
        snapshot,
        .nets = memory_zeroed(table_map->count * sizeof *load->nets)};
    if (!db_open_again(context->db.target, DB_DATA, &load->db, err) ||
        !target_tables_open(context, load->db, &load->target, err)) {
        close_load(&load->load, &(struct tally){0});
        return false;
    }
    /* Capture must not take the load of a replica for the application's changes. */
    load->db->origin_set_id = context_is_two_way(context) ? context->set->id : NULL;
    *opened = &load->load;
    return true;
}
