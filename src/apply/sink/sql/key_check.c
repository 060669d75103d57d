#include "apply/sink/sql/key_check.h"

#include "apply/core/reload.h"
#include "apply/sink/sql/target_lookup.h"
#include "mapping/transform.h"

struct key_lookup {
    struct row_lookup lookup;
    uint64_t key;
};

static bool has_new_key(const struct projection *projection, const struct change *change)
{
    return change->operation == CHANGE_INSERT ||
           (change->operation == CHANGE_UPDATE && change->before != NULL &&
            projection_hash_key(projection, change->before) != projection_hash_key(projection, change->after));
}

static bool is_marked_deleted(const struct context *context, size_t member, const struct value *found)
{
    const struct table *table = context->table_map.mappings[member].target;
    int column = table_find_column(table, own_column_describe(OWN_OPERATION).name, true);
    return context->members[member].type->is_ccd && column >= 0 && value_has_bytes(&found[column]) &&
           found[column].length > 0 && found[column].bytes[0] == CHANGE_DELETE;
}

static bool seed_keys(const struct key_check *keys, size_t member, const struct batch *batch, struct error *err)
{
    struct context *context = keys->context;
    const struct projection *projection = &context->table_map.projections[member];
    struct key_collisions *collisions = &keys->collisions[member];
    SCOPED(arena_free) struct arena arena = {0};
    struct row_lookup **lookups = NULL;
    size_t count = 0;
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        if (change->source_table != context->table_map.source_table_of[member] ||
            !change_follows(change, keys->sync_positions[member]) || !has_new_key(projection, change) ||
            key_collisions_knows(collisions, projection_hash_key(projection, change->after))) {
            continue;
        }
        const struct change_metadata metadata = {change->transaction, 0, CHANGE_INSERT};
        struct key_lookup *entry = ARENA_NEW(&arena, struct key_lookup, 1);
        entry->lookup.row =
            transform_row(context->db.target, &context->table_map, member, change->after, NULL, &metadata, &arena);
        entry->key = projection_hash_key(projection, change->after);
        if (target_lookup_is_possible(context, member, entry->lookup.row)) {
            key_collisions_seed(collisions, entry->key, false, false);
            *ARENA_PUSH(&arena, lookups, count) = &entry->lookup;
        }
    }
    bool ok = target_lookup_rows(context, member, lookups, count, &arena, err);
    for (size_t i = 0; ok && i < count; i++) {
        if (lookups[i]->found != NULL) {
            key_collisions_seed(collisions, ((struct key_lookup *)lookups[i])->key,
                                !is_marked_deleted(context, member, lookups[i]->found), true);
        }
    }
    return ok;
}

bool key_check_begin_batch(const struct key_check *keys, const struct batch *batch, struct error *err)
{
    const struct table_map *table_map = &keys->context->table_map;
    bool ok = true;
    for (size_t i = 0; ok && batch->count > 0 && i < table_map->count; i++) {
        ok = !projection_key_may_collide(&table_map->projections[i]) || seed_keys(keys, i, batch, err);
    }
    return ok;
}

static bool stop_or_reload(struct context *context, size_t member, struct error *err)
{
    context->db.target->driver->sql->rollback(context->db.target);
    return projection_require_unique_key(context->db.source, &context->table_map.projections[member], &context->arena,
                                         err) &&
           reload_after_gap(context, member, "two rows had the same key for a while", err) &&
           error_set(err, ERROR_RESTART, "two rows had the same key for a while");
}

/* A manually loaded table may already have the rows that the changes bring, until its overlap ends. */
static bool end_transaction(const struct key_check *keys, size_t member, struct error *err)
{
    struct key_collisions *collisions = &keys->collisions[member];
    if (!sequence_before(keys->context->checkpoint.tables[member].status.overlap_until, collisions->transaction)) {
        key_collisions_resolve_all(collisions);
    }
    return collisions->unresolved == 0 || stop_or_reload(keys->context, member, err);
}

bool key_check_change(const struct key_check *keys, size_t member, const struct change *change, struct error *err)
{
    struct key_collisions *collisions = &keys->collisions[member];
    bool ok =
        sequence_equal(collisions->transaction, change->transaction->sequence) || end_transaction(keys, member, err);
    collisions->transaction = change->transaction->sequence;
    return ok;
}

/* Collisions are tracked by bytes, so two forms of one new key (such as 'a' and 'A') show only as a rework. */
bool key_check_end_batch(const struct key_check *keys, const struct batch *batch, bool has_reworked, struct error *err)
{
    struct context *context = keys->context;
    bool ok = true;
    for (size_t i = 0; ok && i < context->table_map.count; i++) {
        struct key_collisions *collisions = &keys->collisions[i];
        ok = collisions->keys.count == 0 ||
             ((batch->unfinished || end_transaction(keys, i, err)) &&
              (!has_reworked || !mapping_has_loose_key(&context->table_map.mappings[i]) ||
               projection_require_unique_key(context->db.source, &context->table_map.projections[i], &context->arena,
                                             err)) &&
              (key_collisions_prune(collisions) || stop_or_reload(context, i, err)));
    }
    return ok;
}
