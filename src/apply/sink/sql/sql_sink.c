#include "apply/sink/sql/sql_sink.h"

#include "apply/sink/sql/drift.h"
#include "apply/sink/sql/load/bulk_load.h"
#include "apply/sink/sql/lock_budget.h"
#include "apply/sink/sql/parallel/agents.h"
#include "apply/sink/sql/target_tables.h"
#include "checkpoint/commands.h"

static struct sql_sink *sql_of(const struct sink *sink)
{
    return (struct sql_sink *)sink;
}

static bool bind_tables(struct sink *sink, struct error *err)
{
    return target_tables_bind(sql_of(sink)->context, err);
}

/* A two-way set writes on one connection, so that Capture can tell those writes from the application's. */
static bool open_sink(struct sink *base, struct error *err)
{
    struct sql_sink *sink = sql_of(base);
    struct context *context = sink->context;
    struct db *db = context->db.target;
    bool is_two_way = context_is_two_way(context);
    if (!drift_open(context, &sink->drift, err) || !target_tables_open(context, db, &sink->target, err) ||
        !conflict_state_open(&sink->conflicts, context, &sink->carryover->checks_conflicts_until, err)) {
        return false;
    }
    base->loads_in_parallel = db->driver->dialect.concurrent_writers && !is_two_way;
    base->loads_in_background = !sink->target->fires_triggers && !is_two_way;
    base->needs_portable_values =
        is_two_way || (sink->conflicts.is_checking && !checkpoint_loads_are_due(&context->checkpoint));
    return true;
}

static bool open_load(struct sink *sink, struct load_snapshot *snapshot, struct sink_load **load, struct error *err)
{
    return bulk_load_open(sql_of(sink)->context, snapshot, load, err);
}

static bool start(struct sink *base, const struct sequence *after, struct error *err)
{
    struct sql_sink *sink = sql_of(base);
    pipeline_init(&sink->pipeline, &sink->conflicts, sink->target, after);
    return checkpoint_needs_loads(&sink->context->checkpoint) || drift_begin_comparing(sink->drift, err);
}

static bool attach(struct sink *base, struct pump *pump, struct error *err)
{
    struct sql_sink *sink = sql_of(base);
    pump->writer = lock_budget_wrap(&sink->pipeline, &sink->carryover->lock_halvings, pump);
    if ((sink->conflicts.is_checking && sink->context->set->on_conflict == CONFLICT_FORCE) ||
        checkpoint_needs_loads(&sink->context->checkpoint)) {
        return true;
    }
    sink->pipeline.windows = windows_open(sink->context, &sink->pipeline.applier);
    return agents_open(sink->context, &sink->pipeline.applier, &sink->carryover->has_logged_no_agents, &sink->agents,
                       err);
}

static bool begin(struct sink *sink, struct error *err)
{
    sql_of(sink)->has_written = false;
    windows_begin(sql_of(sink)->pipeline.windows);
    return db_begin(sql_of(sink)->context->db.target, DB_WRITE, err);
}

/* Agents commit before the leader does, so they get a batch only while the leader's transaction is empty. */
static bool write_batch(struct sink *base, const struct batch *batch, struct error *err)
{
    struct sql_sink *sink = sql_of(base);
    if (sink->agents == NULL || sink->has_written) {
        return pipeline_write(&sink->pipeline, batch, err);
    }
    if (!pipeline_check_for_gaps(&sink->pipeline, batch, err)) {
        return false;
    }
    const struct batch *leader_share = agents_distribute(sink->agents, batch);
    sink->has_written = true;
    base->commits_each_batch = leader_share != batch;
    return agents_await(sink->agents, pipeline_write(&sink->pipeline, leader_share, err), err);
}

static bool add_change(struct sink *sink, size_t member, const struct transaction *transaction,
                       const struct change *change, struct error *err)
{
    return pipeline_add(&sql_of(sink)->pipeline, member, transaction, change, err);
}

static bool flush(struct sink *sink, struct error *err)
{
    return pipeline_flush(&sql_of(sink)->pipeline, err);
}

static bool commit(struct sink *base, const struct position *position, bool ends_cycle, struct tally *tally,
                   struct error *err)
{
    struct sql_sink *sink = sql_of(base);
    struct batch_applier *applier = &sink->pipeline.applier;
    if (!conflict_state_close_passed(&sink->conflicts, position->sequence, ends_cycle, err) ||
        !checkpoint_commit(&sink->context->checkpoint, position, applier->has_rows, err)) {
        return false;
    }
    *tally = applier->tally;
    applier->tally = (struct tally){0};
    return true;
}

static void abort_transaction(struct sink *sink)
{
    struct db *db = sql_of(sink)->context->db.target;
    db->driver->sql->rollback(db);
}

bool sql_sink_watch_tables(struct sql_sink *sink, struct error *err)
{
    if (clock_steady() < sink->next_table_check) {
        return true;
    }
    sink->next_table_check = clock_steady() + 10 * MILLISECOND * (int64_t)sink->context->table_map.count;
    return (sink->target->revalidate == NULL || sink->target->revalidate(sink->target, err)) &&
           drift_watch(sink->drift, err);
}

/* Conflict checking is slower, so a continuous set rebinds without it once conflicts have ceased. */
static enum outcome watch(struct sink *base, bool is_over, struct error *err)
{
    struct sql_sink *sink = sql_of(base);
    if (is_over) {
        return drift_finish_comparing(sink->drift, err) && drift_settle(sink->drift, err)
                   ? not_null_watch(&sink->not_null, sink->context, true, err)
                   : OUTCOME_FAILED;
    }
    pipeline_review_overlaps(&sink->pipeline);
    windows_release_idle(sink->pipeline.windows);
    bool can_stop_checking = !sink->context->is_bounded && !sink->context->cycle->is_sliced &&
                             sink->conflicts.is_checking && !conflict_state_needs_checking(&sink->conflicts);
    if (!sql_sink_watch_tables(sink, err)) {
        return OUTCOME_FAILED;
    }
    return can_stop_checking ? OUTCOME_REBIND : not_null_watch(&sink->not_null, sink->context, false, err);
}

/* A server may have refused a write only because someone had just altered the table. */
static void blame_altered_table(struct sql_sink *sink, struct error *failure)
{
    struct error altered;
    if (failure->kind == ERROR_STOP && failure->cause != CAUSE_NONE && sink->target->revalidate != NULL) {
        abort_transaction(&sink->sink);
        *failure =
            !sink->target->revalidate(sink->target, &altered) && altered.kind == ERROR_RESTART ? altered : *failure;
    }
}

static void close_sink(struct sink *base, struct error *failure)
{
    struct sql_sink *sink = sql_of(base);
    agents_close(sink->agents);
    windows_close(sink->pipeline.windows);
    if (sink->pipeline.context != NULL) {
        transform_free(&sink->pipeline.transform);
    }
    if (sink->target == NULL) {
        return;
    }
    if (failure != NULL) {
        blame_altered_table(sink, failure);
    }
    if (failure != NULL && context_is_two_way(sink->context)) {
        lock_budget_explain_unsplit(sink->context, sink->target, failure);
    }
    if (failure != NULL && batch_apply_met_conflict(failure)) {
        conflict_state_extend_checking(&sink->conflicts);
    }
    sink->target->close(sink->target);
}

static bool check_tables(struct sink *sink, struct error *err)
{
    struct sql_sink *sql = sql_of(sink);
    bool warns = sql->carryover->warned_digest != sql->context->definition.digest;
    sql->carryover->warned_digest = sql->context->definition.digest;
    return target_tables_check(sql->context, err) && not_null_find(&sql->not_null, sql->context, warns, err);
}

static bool is_linked(const struct sink *sink, size_t member)
{
    return sql_of(sink)->target->is_linked(sql_of(sink)->target, member);
}

/* A new table gets no unique index but its key. The description lacks those on expressions or on some rows. */
static bool relates_rows(const struct sink *sink, size_t member)
{
    const struct context *context = sql_of(sink)->context;
    const struct target *target = sql_of(sink)->target;
    const struct table *table = context->table_map.mappings[member].target;
    if (target->rows_stand_alone != NULL && context->checkpoint.tables[member].after_load == NULL) {
        return context->checkpoint.tables[member].looseness.awaits_key ? target->relates_rows(target, member)
                                                                       : !target->rows_stand_alone(target, member);
    }
    bool found = false;
    for (size_t i = 0; i < table->index_count; i++) {
        found |= table->indexes[i].unique;
    }
    return found;
}

static bool has_rows(struct sink *sink, size_t member, bool *found, struct error *err)
{
    const struct context *context = sql_of(sink)->context;
    return db_has_rows(context->db.target, context->table_map.mappings[member].target, found, err);
}

static bool empty_table(struct sink *sink, size_t member, struct error *err)
{
    return target_tables_empty(sql_of(sink)->context, sql_of(sink)->target, member, err);
}

static bool empty_range(struct sink *sink, size_t member, const struct key_range *range, struct error *err)
{
    return target_tables_empty_range(sql_of(sink)->context, member, range, err);
}

static bool check_order(struct sink *sink, size_t member, struct sequence point, struct error *err)
{
    return target_tables_check_order(sql_of(sink)->context, member, point, err);
}

static bool build_key(struct sink *sink, size_t member, struct error *err)
{
    return target_tables_build_key(sql_of(sink)->context, member, err);
}

static bool build_indexes(struct sink *sink, size_t member, struct error *err)
{
    return target_tables_build_indexes(sql_of(sink)->context, member, err);
}

/* A load in ranges may hold rows older than a NOT NULL of the source's, so the stream adds the constraint later. */
static bool tighten(struct sink *sink, size_t member, struct error *err)
{
    struct context *context = sql_of(sink)->context;
    const struct member_row row = {context->db.target, context->set, &context->members[member], NULL};
    bool awaits = false;
    return (!context->load_choices[member].is_in_ranges ||
            checkpoint_awaits_not_null(row, &context->arena, &awaits, err)) &&
           (awaits || not_null_add(context, member, err));
}

static struct sink *create(struct context *context, void *carryover)
{
    static const struct sink_operations operations = {
        bind_tables, NULL,  open_sink, open_load,         start, attach,    begin, write_batch,
        add_change,  flush, commit,    abort_transaction, watch, close_sink};
    static const struct sink_table_operations tables = {check_tables,  is_linked,   relates_rows, has_rows,
                                                        empty_table,   empty_range, check_order,  build_key,
                                                        build_indexes, tighten};
    struct sql_sink *sink = ARENA_NEW(&context->arena, struct sql_sink, 1);
    *sink = (struct sql_sink){{&operations, .tables = &tables}, context, .carryover = carryover};
    return &sink->sink;
}

/* ERROR_REWOUND would offer to reload the target, which is no remedy if the target is the wrong database. */
static bool connect_target(struct context *context, struct error *err)
{
    struct set_connections *db = &context->db;
    const char *identity = NULL;
    bool ok = server_open(context->options->servers, db->control, context->set->target_server, DEFAULT_CONTROL_SCHEMA,
                          &db->checkpoint, &identity, err);
    db->target = db->checkpoint;
    if (ok) {
        db_remember(db->target, false);
    }
    err->kind = !ok && err->kind == ERROR_REWOUND ? ERROR_STOP : err->kind;
    return ok;
}

const struct sink_type sql_sink_type = {connect_target, create};
