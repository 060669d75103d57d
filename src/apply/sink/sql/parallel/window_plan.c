#include "apply/sink/sql/parallel/window_plan.h"

#include "base/map.h"
#include "mapping/row_key.h"

enum {
    MIN_WINDOW_CHANGES = 2000 /* for fewer, the extra commit costs more than it gains */
};

/* What a table's changes in one batch may share, from the least to the most. */
enum scope {
    SCOPE_NONE,
    SCOPE_KEY,
    SCOPE_TABLE,
    SCOPE_LINKED_TABLES
};

struct table_scope {
    enum scope of_inserts;
    enum scope of_others;
    enum scope of_batch;
    const struct mapping *mapping;
};

/* Keys with equal hashes count as one, which at worst makes a change dependent. */
struct key_use {
    uint32_t hash;
    uint32_t window; /* the only one in which changes to the key are independent */
};

struct planner {
    struct table_scope *tables; /* for each number that a change can have */
    struct map keys;
};

static enum scope wider(enum scope a, enum scope b)
{
    return a > b ? a : b;
}

static struct table_scope scope_of_table(const struct batch_applier *applier, size_t number)
{
    const struct table_map *table_map = applier->table_map;
    const struct target *target = applier->target;
    struct table_scope table = {0};
    for (size_t member = table_map->writers.first[number]; member < table_map->count;
         member = table_map->writers.next[member]) {
        const struct mapping *mapping = table.mapping = &table_map->mappings[member];
        bool is_linked = target->is_linked(target, member);
        bool goes_by_key = mapping->keyed && !mapping->keys_may_collide && !mapping_has_loose_key(mapping) &&
                           target->rows_stand_alone(target, member);
        enum scope scope = is_linked ? SCOPE_LINKED_TABLES : goes_by_key ? SCOPE_KEY : SCOPE_TABLE;
        bool inserts_commute = !is_linked && !mapping->keys_may_collide && !mapping->repeats_inserts &&
                               !mapping->overlaps && (!mapping->keyed || mapping_key_is_enforced(mapping));
        table.of_others = wider(table.of_others, scope);
        table.of_inserts = wider(table.of_inserts, inserts_commute ? SCOPE_NONE : scope);
    }
    return table;
}

static bool lacks_key(const struct mapping *mapping, const struct value *row)
{
    bool lacks = false;
    for (size_t i = 0; row != NULL && i < mapping->source->key_count; i++) {
        lacks |= !value_has_data(&row[mapping->source->key[i]]);
    }
    return lacks;
}

/* False if a change may touch any row of any table, or is out of order. */
static bool find_scopes(struct planner *planner, const struct batch *batch)
{
    for (const struct change *change = batch->changes; change < batch->changes + batch->count; change++) {
        struct table_scope *table = &planner->tables[change->source_table];
        if (change_has_condition(change) || change->operation == CHANGE_GAP ||
            (change > batch->changes && change->transaction != change[-1].transaction &&
             change_follows(&change[-1], change->transaction->sequence))) {
            return false;
        }
        enum scope scope = change->operation == CHANGE_INSERT ? table->of_inserts : table->of_others;
        if (scope == SCOPE_KEY && (change_key_row(change) == NULL || lacks_key(table->mapping, change->before) ||
                                   lacks_key(table->mapping, change->after))) {
            scope = SCOPE_TABLE;
        }
        table->of_batch = wider(table->of_batch, scope);
    }
    return true;
}

static inline bool matches_any(const void *item, const void *key)
{
    (void)item;
    (void)key;
    return true;
}

static struct key_use *use_key(struct planner *planner, const struct change *change, const struct value *row,
                               uint32_t window)
{
    const struct table_scope *table = &planner->tables[change->source_table];
    uint32_t hash = table->of_batch == SCOPE_KEY
                        ? (uint32_t)row_key_hash(table->mapping, row, false, change->source_table)
                    : table->of_batch == SCOPE_TABLE ? change->source_table
                                                     : UINT32_MAX;
    bool is_new = false;
    struct key_use *use = map_find_or_add(&planner->keys, sizeof *use, hash, matches_any, NULL, &is_new);
    if (is_new) {
        *use = (struct key_use){hash, window};
    }
    return use;
}

static bool is_dependent(struct planner *planner, const struct change *change, uint32_t window)
{
    if (planner->tables[change->source_table].of_batch == SCOPE_NONE) {
        return false;
    }
    bool depends = use_key(planner, change, change_key_row(change), window)->window != window;
    /* An update may change the key, and then holds back later changes to both keys. */
    if (change->before != NULL && change->after != NULL) {
        depends |= use_key(planner, change, change->after, window)->window != window;
        if (depends) {
            use_key(planner, change, change->before, window)->window = UINT32_MAX;
            use_key(planner, change, change->after, window)->window = UINT32_MAX;
        }
    }
    return depends;
}

static void fill_window(struct planner *planner, const struct batch *batch, size_t start, uint32_t number,
                        struct window_changes *window, struct arena *arena)
{
    size_t bytes = (window->end - start) * sizeof *batch->changes;
    window->independent = (struct batch){.changes = arena_take(arena, bytes)};
    window->dependent = (struct batch){.changes = arena_take(arena, bytes)};
    window->point = batch->changes[window->end - 1].transaction->sequence;
    for (const struct change *change = batch->changes + start; change < batch->changes + window->end; change++) {
        struct batch *part = is_dependent(planner, change, number) ? &window->dependent : &window->independent;
        part->changes[part->count++] = *change;
    }
}

size_t window_plan(const struct batch_applier *applier, const struct batch *batch, struct window_changes *windows,
                   size_t most, struct arena *arena)
{
    most = batch->count / MIN_WINDOW_CHANGES < most ? batch->count / MIN_WINDOW_CHANGES : most;
    if (most < 2 || batch->continuation || batch->unfinished) {
        return 0;
    }
    size_t table_count = applier->table_map->source_table_count + applier->table_map->count;
    struct planner planner = {ARENA_NEW(arena, struct table_scope, table_count), {0}};
    for (size_t i = 0; i < table_count; i++) {
        planner.tables[i] = scope_of_table(applier, i);
    }
    if (!find_scopes(&planner, batch)) {
        return 0;
    }
    size_t count = 0;
    size_t duration = 0; /* until the last window commits, if each change takes as long */
    for (size_t start = 0; start < batch->count; start = windows[count++].end) {
        struct window_changes *window = &windows[count];
        size_t share = (batch->count - start + most - count - 1) / (most - count);
        window->end = changes_end_of_transaction(batch->changes, start + share - 1, batch->count);
        fill_window(&planner, batch, start, (uint32_t)count, window, arena);
        duration =
            (duration > window->independent.count ? duration : window->independent.count) + window->dependent.count;
    }
    map_free(&planner.keys);
    return duration <= batch->count / 4 * 3 ? count : 0;
}
