#include "apply/bidirectional/compensation.h"

#include "apply/core/reload.h"
#include "base/log.h"
#include "db/db.h"

struct compensation {
    const struct direction *direction;
    struct context *context;
    struct target *target;
    struct key_table keys;
    bool *was_reworked;
    bool *reloads;
    bool is_retry;
};

static bool copy_master_records(struct compensation *compensation, int64_t *after, struct error *err)
{
    struct conflict_keys *conflict_keys = compensation->direction->conflict_keys;
    struct key_table *keys = &compensation->keys;
    if (!conflict_keys_read_pending(conflict_keys, keys, MASTER, after, compensation->reloads, err) ||
        !conflict_keys_read(conflict_keys, keys, REPLICA, err)) {
        return false;
    }
    for (struct key_entry *entry = NULL; (entry = key_table_next(keys, entry)) != NULL;) {
        if (conflict_keys_pending_at_master(entry)) {
            enum conflict_cause cause =
                conflict_keys_cause_at(entry, compensation->direction->opposite->reached.sequence);
            *conflict_keys_edit(keys, entry, REPLICA) = (struct conflict_key){.cause = cause};
        }
    }
    return conflict_keys_write(conflict_keys, keys, REPLICA, err);
}

static bool read_end(struct compensation *compensation, enum end end, struct error *err)
{
    for (struct key_entry *entry = NULL; (entry = key_table_next(&compensation->keys, entry)) != NULL;) {
        entry->needs_lookup = true;
    }
    return end == MASTER ? key_table_read_rows(&compensation->keys, MASTER, compensation->context->db.source,
                                               READ_KEEPS_ROWS, err)
                         : key_table_read_rows(&compensation->keys, REPLICA, compensation->context->db.target,
                                               READ_KEEPS_ROWS | READ_LOCKS, err);
}

/* The replica's key, in a row with the master's layout. */
static const struct value *row_to_delete(const struct key_entry *entry, struct arena *arena)
{
    const struct table_pair *pair = entry->pair;
    struct value *row = ARENA_NEW(arena, struct value, table_pair_table(pair, MASTER)->column_count);
    for (size_t i = 0; i < pair->key_count; i++) {
        row[pair->columns[i].from[MASTER]->index] =
            *column_pair_value(&pair->columns[i], REPLICA, entry->rows[REPLICA]);
    }
    return row;
}

static bool write_nets(struct compensation *compensation, const struct net *nets, enum write_mode mode,
                       struct error *err)
{
    int64_t reworked = 0;
    compensation->target->was_reworked = compensation->was_reworked;
    bool ok = compensation->target->write(compensation->target, nets, mode, &reworked, err);
    compensation->target->was_reworked = NULL;
    return ok;
}

/* The rows are locked before replica_point is taken, so the point separates overwritten changes from later ones. */
static bool compensate_page(struct compensation *compensation, int64_t *after, struct error *err)
{
    const struct direction *direction = compensation->direction;
    struct key_table *keys = &compensation->keys;
    struct db *replica = compensation->context->db.target;
    struct db *marker = replica->driver->dialect.concurrent_writers ? direction->opposite->context->db.source : replica;
    struct net *nets = ARENA_NEW(&keys->arena, struct net, direction->pairs->count);
    struct sequence point;
    if (!conflict_keys_read_pending(direction->conflict_keys, keys, REPLICA, after, compensation->reloads, err) ||
        !read_end(compensation, MASTER, err) || !read_end(compensation, REPLICA, err) ||
        !marker->driver->source->mark_present(marker, sequence_epoch(direction->opposite->reached.sequence), &point,
                                              err)) {
        return false;
    }
    for (struct key_entry *entry = NULL; (entry = key_table_next(keys, entry)) != NULL;) {
        struct net *net = &nets[entry->pair->member[MASTER]];
        conflict_keys_edit(keys, entry, REPLICA)->replica_point = point;
        if (entry->digests[MASTER] == entry->digests[REPLICA]) {
            continue;
        }
        if (entry->rows[MASTER] == NULL) {
            row_list_add(&net->deleted, row_to_delete(entry, &keys->arena), &keys->arena);
        } else {
            row_list_add(entry->rows[REPLICA] != NULL ? &net->updated : &net->inserted, entry->rows[MASTER],
                         &keys->arena);
        }
    }
    return write_nets(compensation, nets, WRITE_PARTIAL, err) &&
           conflict_keys_write(direction->conflict_keys, keys, REPLICA, err);
}

static bool for_each_page(struct compensation *compensation,
                          bool (*take)(struct compensation *, int64_t *, struct error *), struct error *err)
{
    bool ok = true;
    for (int64_t after = -1; ok && after != INT64_MAX;) {
        ok = take(compensation, &after, err);
        key_table_free(&compensation->keys);
    }
    return ok;
}

/*
 * A missing key could not be locked, and may have been inserted since replica_point. A key that the replica's collation
 * treats as equal looks the same to the write, so a retry accepts it.
 */
static bool finish(struct compensation *compensation, struct error *err)
{
    struct context *context = compensation->context;
    bool ok = write_nets(compensation, ARENA_NEW(&compensation->keys.arena, struct net, context->table_map.count),
                         WRITE_NET, err);
    for (size_t i = 0; ok && i < context->table_map.count; i++) {
        const struct mapping *mapping = &context->table_map.mappings[i];
        if (compensation->was_reworked[i] && !(compensation->is_retry && mapping_has_loose_key(mapping))) {
            return error_set(err, ERROR_CONSTRAINT,
                             "a key was inserted at the replica while Apply was restoring the master's row");
        }
        if (compensation->reloads[i]) {
            log_warning("set %s: a change to table %s at the replica can only be undone by a full refresh",
                        context->set->name, mapping->target->label);
            ok = reload_table(context, i, err);
        }
    }
    key_table_free(&compensation->keys);
    return ok;
}

bool compensation_write(const struct direction *direction, bool is_retry, bool *reloads, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct compensation compensation = {direction,
                                        direction->context,
                                        direction->applier->target,
                                        {.pairs = direction->pairs},
                                        ARENA_NEW(&arena, bool, direction->pairs->count),
                                        .is_retry = is_retry};
    compensation.reloads = reloads;
    struct db *master = direction->context->db.source;
    struct sequence point;
    return (!direction->conflict_keys->exist[MASTER] || for_each_page(&compensation, copy_master_records, err)) &&
           db_end(master, db_begin(master, DB_READ, err) && for_each_page(&compensation, compensate_page, err), err) &&
           finish(&compensation, err) &&
           master->driver->source->mark_present(master, sequence_epoch(direction->reached.sequence), &point, err) &&
           conflict_keys_set_master_point(direction->conflict_keys, point, err);
}
