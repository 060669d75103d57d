#include "apply/sink/sql/batch_apply.h"

#include "apply/sink/sql/cascade.h"
#include "apply/sink/sql/partitions.h"
#include "mapping/value_fallback.h"

static bool write_nets(struct batch_applier *applier, struct net *nets, enum write_mode mode, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    int64_t replaced = 0;
    for (size_t i = 0; applier->replaces_unfit && i < applier->table_map->count; i++) {
        value_fallback_net(applier->db->driver->target, &applier->table_map->mappings[i], &nets[i], &arena, &replaced);
    }
    bool ok = applier->target->write(applier->target, nets, mode, &applier->tally.reworked, err);
    applier->tally.replaced += ok ? replaced : 0;
    return ok;
}

static bool write_step(struct batch_applier *applier, struct net *nets, enum write_mode mode, struct error *err)
{
    bool ok = write_nets(applier, nets, mode, err);
    memset(nets, 0, applier->table_map->count * sizeof *nets);
    return ok;
}

static bool replay_update(struct batch_applier *applier, const struct change *change, size_t member, struct net *nets,
                          struct error *err)
{
    const struct value *before = change_key_row(change);
    const struct value *after = change->after;
    const struct mapping *mapping = &applier->table_map->mappings[member];
    /* A table that was loaded in ranges may have a row with the new key already. */
    if (mapping->lacks_rows && condense_is_key_update(change, applier->table_map) &&
        !condense_omits_values(change, applier->table_map)) {
        nets[member] = (struct net){.deleted = {&before, 1}, .inserted = {&after, 1}};
        return write_step(applier, nets, WRITE_NET, err);
    }
    if (mapping->keyed) {
        SCOPED(arena_free) struct arena arena = {0};
        if (applier->replaces_unfit) {
            after = value_fallback_row(applier->db->driver->target, mapping, after, &arena, &applier->tally.replaced);
        }
        bool ok = applier->target->update(applier->target, member, before, after, &applier->tally.reworked, err);
        return ok;
    }
    nets[member] = (struct net){.removed = {&before, 1}, .inserted = {&after, 1}};
    return write_step(applier, nets, WRITE_NET, err);
}

static void add_to_step(const struct change *change, const struct mapping *mapping, struct net *net,
                        struct arena *arena)
{
    if (change->operation == CHANGE_INSERT) {
        row_list_add(&net->inserted, change->after, arena);
    } else if (change->operation == CHANGE_DELETE) {
        row_list_add(mapping->keyed ? &net->deleted : &net->removed, change->before, arena);
    } else {
        net->cleared |= change->operation == CHANGE_TRUNCATE;
    }
}

/* Consecutive changes of one kind are written as one step, as they may have come from one statement. */
static bool replay(struct batch_applier *applier, const struct change *changes, size_t count, struct error *err)
{
    const struct table_map *table_map = applier->table_map;
    SCOPED(arena_free) struct arena arena = {0};
    struct net *nets = ARENA_NEW(&arena, struct net, table_map->count);
    bool ok = true;
    for (const struct change *change = changes; ok && change < changes + count; change++) {
        for (size_t member = table_map->writers.first[change->source_table]; ok && member < table_map->count;
             member = table_map->writers.next[member]) {
            if (change_follows(change, applier->sync_positions[member]) && change->operation == CHANGE_UPDATE) {
                ok = replay_update(applier, change, member, nets, err);
            } else if (change_follows(change, applier->sync_positions[member])) {
                add_to_step(change, &table_map->mappings[member], &nets[member], &arena);
            }
        }
        bool step_continues = change + 1 < changes + count && change[1].operation == change->operation &&
                              (change[1].source_table == change->source_table || change->operation == CHANGE_TRUNCATE);
        if (ok && change->operation != CHANGE_UPDATE && !step_continues) {
            ok = write_step(applier, nets, WRITE_STEP, err);
        }
    }
    return ok;
}

static bool write_condensed(struct batch_applier *applier, const struct change *changes, size_t count,
                            enum write_mode mode, struct error *err)
{
    struct target *target = applier->target;
    struct arena arena = {0};
    bool ok = write_nets(applier, condense_changes(changes, count, applier->table_map, applier->sync_positions, &arena),
                         mode, err);
    arena_free(&arena);
    /* Rows that foreign keys refer to can swap unique values only by the steps that the source took. */
    bool order_may_help = !ok && err->kind == ERROR_CONSTRAINT && target->enforces_references && applier->ordered;
    return order_may_help ? replay(applier, changes, count, err) : ok;
}

static size_t next_partial_key_update(const struct batch_applier *applier, const struct batch *batch, size_t from)
{
    while (from < batch->count && !condense_is_partial_key_update(&batch->changes[from], applier->table_map)) {
        from++;
    }
    return from;
}

static bool has_cascading_key_update(const struct batch_applier *applier, const struct batch *batch)
{
    const struct table_map *table_map = applier->table_map;
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        for (size_t member = table_map->writers.first[change->source_table]; member < table_map->count;
             member = table_map->writers.next[member]) {
            if (applier->target->cascades_updates(applier->target, member) &&
                condense_is_key_update(change, table_map)) {
                return true;
            }
        }
    }
    return false;
}

void batch_apply_count(struct batch_applier *applier, const struct change *change)
{
    const struct table_map *table_map = applier->table_map;
    for (size_t member = table_map->writers.first[change->source_table]; member < table_map->count;
         member = table_map->writers.next[member]) {
        bool is_new = change_follows(change, applier->sync_positions[member]);
        applier->has_rows[member] =
            is_new ? change->after != NULL && !change_has_condition(change) : applier->has_rows[member];
        applier->tally.inserted += is_new && change->operation == CHANGE_INSERT;
        applier->tally.updated += is_new && change->operation == CHANGE_UPDATE;
        applier->tally.deleted += is_new && change->operation == CHANGE_DELETE;
    }
}

static bool write_changes(struct batch_applier *applier, const struct batch *batch, struct error *err)
{
    const struct target *target = applier->target;
    for (size_t i = 0; i < batch->count; i++) {
        batch_apply_count(applier, &batch->changes[i]);
    }
    if (!applier->ordered) {
        return write_condensed(applier, batch->changes, batch->count, batch->unfinished ? WRITE_PARTIAL : WRITE_NET,
                               err);
    }
    /* Foreign keys hold only between transactions. Net changes that end inside one could violate a key, or cascade. */
    size_t key_update = next_partial_key_update(applier, batch, 0);
    if (target->fires_triggers ||
        (target->enforces_references && (batch->continuation || batch->unfinished || key_update < batch->count ||
                                         has_cascading_key_update(applier, batch)))) {
        return replay(applier, batch->changes, batch->count, err);
    }
    for (size_t from = 0; from < batch->count;
         from = key_update + 1, key_update = next_partial_key_update(applier, batch, from)) {
        if ((key_update > from &&
             !write_condensed(applier, batch->changes + from, key_update - from, WRITE_NET, err)) ||
            (key_update < batch->count && !replay(applier, batch->changes + key_update, 1, err))) {
            return false;
        }
    }
    return true;
}

static bool delete_range(struct batch_applier *applier, const struct change *change, struct error *err)
{
    const struct table_map *table_map = applier->table_map;
    bool ok = true;
    for (size_t member = table_map->writers.first[change->source_table]; ok && member < table_map->count;
         member = table_map->writers.next[member]) {
        ok = change->operation != CHANGE_RANGE_DELETE || !change_follows(change, applier->sync_positions[member]) ||
             partition_delete_rows(applier->db, &table_map->mappings[member], change, err);
    }
    return ok;
}

static bool write_runs(struct batch_applier *applier, const struct batch *batch, struct error *err)
{
    static const struct change none[1];
    if (batch->count == 0) {
        return applier->ordered || batch->unfinished || write_condensed(applier, none, 0, WRITE_NET, err);
    }
    for (size_t done = 0; done < batch->count;) {
        size_t length = cascade_run_length(applier->table_map, batch->changes + done, batch->count - done);
        struct batch run = {.changes = batch->changes + done,
                            .count = length,
                            .continuation = batch->continuation || done > 0,
                            .unfinished = batch->unfinished || done + length < batch->count};
        if (!write_changes(applier, &run, err) ||
            !cascade_apply(applier->db, applier->table_map, applier->sync_positions, run.changes, run.count,
                           applier->has_rows, err) ||
            !delete_range(applier, &run.changes[length - 1], err)) {
            return false;
        }
        done += length;
    }
    return true;
}

/* Spillway's own value checks set no cause. */
bool batch_apply_was_rejected(const struct error *err)
{
    bool is_of_row = err->cause == CAUSE_NONE || err->cause == CAUSE_INVALID_VALUE || err->cause == CAUSE_ROW_REFUSED ||
                     error_violates_constraint(err);
    return err->kind == ERROR_CONSTRAINT || (err->kind == ERROR_STOP && is_of_row);
}

bool batch_apply_met_conflict(const struct error *err)
{
    return err->kind == ERROR_RESTART && err->cause == CAUSE_CONFLICT;
}

bool batch_apply(struct batch_applier *applier, const struct batch *batch, struct error *err)
{
    if (applier->conflicts_after == NULL) {
        return write_runs(applier, batch, err);
    }
    bool *was_reworked = applier->target->was_reworked = memory_zeroed(applier->table_map->count);
    bool ok = write_runs(applier, batch, err);
    bool met_conflict = !ok && batch_apply_was_rejected(err);
    applier->latest = batch->count > 0 ? batch->changes[batch->count - 1].transaction->sequence : applier->latest;
    for (size_t i = 0; ok && i < applier->table_map->count; i++) {
        met_conflict |= was_reworked[i] && sequence_before(applier->conflicts_after[i], applier->latest);
    }
    applier->target->was_reworked = NULL;
    free(was_reworked);
    if (met_conflict) {
        error_record(err, ERROR_RESTART, "a change met a conflict");
        err->cause = CAUSE_CONFLICT;
    }
    return ok && !met_conflict;
}
