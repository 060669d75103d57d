#include "apply/sink/sql/parallel/agents.h"

#include "apply/sink/sql/parallel/extra_applier.h"
#include "apply/sink/sql/parallel/key_ranges.h"
#include "base/clock.h"
#include "base/fail_point.h"
#include "base/log.h"
#include "checkpoint/fencing.h"

/* An agent may be blocked by another's locks, so an agent that has written its share commits after this long. */
#define MAX_COMMIT_DELAY (5 * SECOND)

enum {
    MIN_PARALLEL_CHANGES = 256 /* for fewer, the extra commits cost more than they gain */
};

enum assignment_method {
    ASSIGN_TO_LEADER,
    ASSIGN_BY_TABLE,
    ASSIGN_BY_KEY
};

/* One for each source table. */
struct assignment {
    enum assignment_method best_method;
    enum assignment_method method; /* for the current batch */
    size_t count;                  /* of changes in the current batch */
    size_t agent;                  /* with ASSIGN_BY_TABLE */
    struct key_ranges ranges;
};

struct agent {
    struct agents *pool;
    struct batch_applier applier;
    struct batch share;
    size_t load;
    struct task *task;
    bool is_written; /* but not committed */
};

struct agents {
    struct context *context;
    struct batch_applier *leader;
    struct agent *items;
    size_t count;
    struct assignment *assignments;
    struct batch leader_share;
    struct sequence end;
    int wakeup;
};

static enum assignment_method choose_best_method(const struct table_map *table_map, const struct target *target,
                                                 size_t source_table)
{
    enum assignment_method method = ASSIGN_BY_KEY;
    for (size_t member = table_map->readers.first[source_table]; member < table_map->count;
         member = table_map->readers.next[member]) {
        const struct mapping *mapping = &table_map->mappings[member];
        if (table_map->projections[member].needs_transform || target->is_linked(target, member)) {
            return ASSIGN_TO_LEADER;
        }
        if (!mapping->keyed || mapping->keys_may_collide || mapping_has_loose_key(mapping) ||
            !target->rows_stand_alone(target, member)) {
            method = ASSIGN_BY_TABLE;
        }
    }
    return method;
}

bool agents_open(struct context *context, struct batch_applier *leader, bool *has_logged, struct agents **opened,
                 struct error *err)
{
    size_t count = context->options->agents;
    const char *obstacle = count > 1 ? extra_applier_find_obstacle(context, leader->target) : NULL;
    if (obstacle != NULL && !*has_logged) {
        log_notice("set %s: --agents does not apply, since %s", context->set->name, obstacle);
        *has_logged = true;
    }
    if (count < 2 || obstacle != NULL) {
        return true;
    }
    const struct table_map *table_map = &context->table_map;
    struct agents *agents = *opened = ARENA_NEW(&context->arena, struct agents, 1);
    *agents = (struct agents){context,
                              leader,
                              ARENA_NEW(&context->arena, struct agent, count),
                              count,
                              ARENA_NEW(&context->arena, struct assignment, table_map->source_table_count),
                              .wakeup = wakeup_open()};
    for (size_t i = 0; i < count; i++) {
        agents->items[i] = (struct agent){.pool = agents, .applier = extra_applier_make(context, leader)};
    }
    for (size_t source_table = 0; source_table < table_map->source_table_count; source_table++) {
        agents->assignments[source_table].best_method = choose_best_method(table_map, leader->target, source_table);
    }
    return fencing_admit_writers(&context->checkpoint, err);
}

/* Whether the change has its whole key and all new values, so that applying it twice is harmless. */
static bool is_idempotent(const struct change *change, const struct table_map *table_map)
{
    const struct table *table = table_map->mappings[table_map->readers.first[change->source_table]].source;
    const struct value *keyed = change_key_row(change);
    bool has_key = keyed != NULL;
    for (size_t i = 0; has_key && i < table->key_count; i++) {
        size_t key = table->key[i];
        has_key = value_has_data(&keyed[key]) && (change->after == NULL || value_has_data(&change->after[key]));
    }
    return has_key && !condense_omits_values(change, table_map);
}

static size_t least_loaded(const struct agents *agents)
{
    size_t least = 0;
    for (size_t i = 1; i < agents->count; i++) {
        least = agents->items[i].load < agents->items[least].load ? i : least;
    }
    return least;
}

/* False unless several connections would have work. A cascade needs all its tables on one connection. */
static bool assign_tables(struct agents *agents, const struct batch *batch)
{
    const struct table_map *table_map = &agents->context->table_map;
    struct assignment *end = agents->assignments + table_map->source_table_count;
    size_t share_count = 0;
    bool leader_has_work = false;
    for (struct assignment *assignment = agents->assignments; assignment < end; assignment++) {
        *assignment = (struct assignment){.best_method = assignment->best_method, .method = assignment->best_method};
    }
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        struct assignment *assignment = &agents->assignments[change->source_table];
        if (change_has_condition(change) || change->operation == CHANGE_GAP) {
            return false;
        }
        assignment->count++;
        if (assignment->method == ASSIGN_BY_KEY && !is_idempotent(change, table_map)) {
            assignment->method = ASSIGN_BY_TABLE;
        }
    }
    for (size_t i = 0; i < agents->count; i++) {
        agents->items[i].load = 0;
    }
    for (struct assignment *assignment = agents->assignments; assignment < end; assignment++) {
        if (assignment->count > 0 && assignment->method == ASSIGN_BY_TABLE) {
            assignment->agent = least_loaded(agents);
            agents->items[assignment->agent].load += assignment->count;
        }
        share_count += assignment->count == 0 || assignment->method == ASSIGN_TO_LEADER ? 0
                       : assignment->method == ASSIGN_BY_TABLE                          ? 1
                                                                                        : agents->count;
        leader_has_work |= assignment->count > 0 && assignment->method == ASSIGN_TO_LEADER;
    }
    return share_count + leader_has_work > 1;
}

static void add_to_share(struct batch *share, const struct change *change, enum operation operation)
{
    struct change *added = batch_add(share, change->transaction, change->source_table, operation);
    added->before = operation == CHANGE_INSERT ? NULL : change->before;
    added->after = operation == CHANGE_DELETE ? NULL : change->after;
}

static void compute_key_ranges(struct agents *agents, const struct batch *batch)
{
    const struct table_map *table_map = &agents->context->table_map;
    for (size_t source_table = 0; source_table < table_map->source_table_count; source_table++) {
        struct assignment *assignment = &agents->assignments[source_table];
        if (assignment->count > 0 && assignment->method == ASSIGN_BY_KEY) {
            assignment->ranges = key_ranges_start(&table_map->mappings[table_map->readers.first[source_table]],
                                                  assignment->count, agents->count, &agents->leader_share.arena);
        }
    }
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (agents->assignments[change->source_table].method == ASSIGN_BY_KEY) {
            key_ranges_sample(&agents->assignments[change->source_table].ranges, change_key_row(change));
        }
    }
    for (struct assignment *assignment = agents->assignments;
         assignment < agents->assignments + table_map->source_table_count; assignment++) {
        if (assignment->ranges.count > 0) {
            key_ranges_finish(&assignment->ranges);
        }
    }
}

/* An update that moves a key into another agent's range becomes a delete and an insert. */
static void assign_by_key(const struct agents *agents, const struct change *change)
{
    const struct key_ranges *ranges = &agents->assignments[change->source_table].ranges;
    size_t from = key_ranges_find(ranges, change_key_row(change));
    size_t to = change->before != NULL && change->after != NULL ? key_ranges_find(ranges, change->after) : from;
    if (from != to) {
        add_to_share(&agents->items[from].share, change, CHANGE_DELETE);
    }
    add_to_share(&agents->items[to].share, change, from != to ? CHANGE_INSERT : change->operation);
}

static bool owns_table(const struct agent *agent, size_t member)
{
    const struct agents *agents = agent->pool;
    const struct assignment *assignment = &agents->assignments[agents->context->table_map.source_table_of[member]];
    return assignment->count > 0 && assignment->method == ASSIGN_BY_TABLE && &agents->items[assignment->agent] == agent;
}

static bool store_progress(const struct agent *agent, struct error *err)
{
    const struct context *context = agent->pool->context;
    const struct table_event event = {EVENT_REPAIRED, .position = agent->pool->end};
    struct sql updates = {.db = agent->applier.db};
    for (size_t i = 0; i < context->table_map.count; i++) {
        if (owns_table(agent, i)) {
            checkpoint_add_event(&updates, context->set, &context->members[i], &event);
        }
    }
    bool ok = updates.text.length == 0 || db_run(agent->applier.db, err, "%R", sql_text(&updates));
    sql_free(&updates);
    return ok && fencing_check_writer(&context->checkpoint, agent->applier.db, &event.position, err);
}

static bool write_share(void *argument, struct error *err)
{
    struct agent *agent = argument;
    return extra_applier_begin(&agent->applier, agent->pool->context, err) &&
           batch_apply(&agent->applier, &agent->share, err);
}

const struct batch *agents_distribute(struct agents *agents, const struct batch *batch)
{
    struct context *context = agents->context;
    agents->end = batch->position.sequence;
    if (batch->count < MIN_PARALLEL_CHANGES || batch->continuation || batch->unfinished ||
        sequence_before(agents->end, checkpoint_latest_sync(&context->checkpoint)) ||
        sequence_before(agents->end, batch->changes[batch->count - 1].transaction->sequence) ||
        !assign_tables(agents, batch)) {
        return batch;
    }
    compute_key_ranges(agents, batch);
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        const struct assignment *assignment = &agents->assignments[change->source_table];
        if (assignment->method == ASSIGN_BY_KEY) {
            assign_by_key(agents, change);
        } else {
            add_to_share(assignment->method == ASSIGN_BY_TABLE ? &agents->items[assignment->agent].share
                                                               : &agents->leader_share,
                         change, change->operation);
        }
        if (assignment->method != ASSIGN_TO_LEADER) {
            batch_apply_count(agents->leader, change);
        }
    }
    for (struct agent *agent = agents->items; agent < agents->items + agents->count; agent++) {
        for (size_t i = 0; i < context->table_map.count; i++) {
            if (owns_table(agent, i)) {
                checkpoint_forget_rows(&context->checkpoint, i);
            }
        }
        agent->task = agent->share.count > 0 ? task_start(write_share, agent, agents->wakeup) : NULL;
    }
    return &agents->leader_share;
}

static bool commit_shares(struct agents *agents, struct error *err)
{
    for (struct agent *agent = agents->items; agent < agents->items + agents->count; agent++) {
        if (agent->is_written) {
            if (!db_end(agent->applier.db, store_progress(agent, err), err)) {
                return false;
            }
            agent->is_written = false;
            fail_point("agents.after_share");
        }
    }
    return true;
}

static bool join_finished(struct agents *agents, size_t *writing, bool *any_written, struct error *err)
{
    *writing = 0;
    for (struct agent *agent = agents->items; agent < agents->items + agents->count; agent++) {
        struct task *task = agent->task;
        if (task != NULL && task_is_done(task)) {
            agent->task = NULL;
            if (!task_join(task, err)) {
                return false;
            }
            *any_written = agent->is_written = true;
        }
        *writing += agent->task != NULL;
    }
    return true;
}

/* No share commits before all are written, so that a batch which meets a conflict can be retried whole. */
static bool await_shares(struct agents *agents, struct error *err)
{
    bool any_written = false;
    size_t writing = 0;
    for (int64_t deadline = 0; join_finished(agents, &writing, &any_written, err);) {
        deadline = deadline == 0 && any_written ? clock_steady() + MAX_COMMIT_DELAY : deadline;
        bool is_late = deadline != 0 && clock_steady() > deadline;
        if (writing == 0) {
            return commit_shares(agents, err);
        }
        if ((is_late && !commit_shares(agents, err)) || !task_await_wakeup(agents->wakeup, SECOND, err)) {
            return false;
        }
    }
    return false;
}

bool agents_await(struct agents *agents, bool ok, struct error *err)
{
    ok = ok && await_shares(agents, err);
    for (struct agent *agent = agents->items; agent < agents->items + agents->count; agent++) {
        task_abandon(agent->task);
        agent->task = NULL;
        agents->leader->tally.reworked += agent->applier.tally.reworked;
        agents->leader->tally.replaced += agent->applier.tally.replaced;
        agent->applier.tally = (struct tally){0};
        batch_clear(&agent->share);
    }
    batch_clear(&agents->leader_share);
    return ok;
}

void agents_close(struct agents *agents)
{
    if (agents == NULL) {
        return;
    }
    for (size_t i = 0; i < agents->count; i++) {
        extra_applier_disconnect(&agents->items[i].applier);
        batch_free(&agents->items[i].share);
    }
    batch_free(&agents->leader_share);
    wakeup_close(agents->wakeup);
}
