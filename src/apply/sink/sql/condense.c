#include "apply/sink/sql/condense.h"

#include "base/map.h"
#include "mapping/row_key.h"

struct slot {
    uint32_t hash;
    uint32_t member;
    const struct value *row; /* the latest version, even if the row is now deleted */
    int32_t surplus;         /* of a counted row: inserts less deletes */
    bool counted;
    bool existed;
    bool exists;
};

struct condenser {
    const struct table_map *table_map;
    struct map slots; /* in the order of their first change */
};

bool condense_is_key_update(const struct change *change, const struct table_map *table_map)
{
    const struct mapping *mapping = &table_map->mappings[table_map->writers.first[change->source_table]];
    return change->operation == CHANGE_UPDATE && change->before != NULL && mapping->keyed &&
           !row_key_equal(mapping, change->before, change->after, false);
}

bool condense_omits_values(const struct change *change, const struct table_map *table_map)
{
    /* A transformed row has no absent value. */
    const struct source_table *source_table =
        change->source_table < table_map->source_table_count ? &table_map->source_tables[change->source_table] : NULL;
    for (size_t i = 0; source_table != NULL && change->after != NULL && i < source_table->table->column_count; i++) {
        if (change->after[i].tag == VALUE_ABSENT &&
            (!source_table->table->columns[i].generated || source_table->needs_generated)) {
            return true;
        }
    }
    return false;
}

bool condense_is_partial_key_update(const struct change *change, const struct table_map *table_map)
{
    return condense_is_key_update(change, table_map) && condense_omits_values(change, table_map);
}

/* Some engines let any number of rows have a NULL in their key. */
static bool must_be_counted(const struct mapping *mapping, const struct value *row)
{
    for (size_t i = 0; mapping->keyed && i < mapping->source->key_count; i++) {
        if (row[mapping->source->key[i]].tag == VALUE_NULL) {
            return true;
        }
    }
    return !mapping->keyed;
}

struct slot_key {
    const struct mapping *mapping;
    const struct value *row;
    uint32_t member;
    bool counted;
};

static inline bool slot_matches(const void *item, const void *sought)
{
    const struct slot *slot = item;
    const struct slot_key *key = sought;
    return slot->member == key->member && slot->counted == key->counted &&
           row_key_equal(key->mapping, slot->row, key->row, key->counted);
}

/* `existed` applies only to a new slot: whether its row was there before the batch. */
static struct slot *find_slot(struct condenser *condenser, uint32_t member, const struct value *row, bool existed)
{
    const struct mapping *mapping = &condenser->table_map->mappings[member];
    const struct slot_key key = {mapping, row, member, must_be_counted(mapping, row)};
    uint32_t hash = (uint32_t)row_key_hash(mapping, row, key.counted, member);
    bool is_new = false;
    struct slot *slot = map_find_or_add(&condenser->slots, sizeof *slot, hash, slot_matches, &key, &is_new);
    if (is_new) {
        *slot = (struct slot){hash, member, row, .counted = key.counted, .existed = existed, .exists = existed};
    }
    return slot;
}

static void condense_delete(struct condenser *condenser, uint32_t member, const struct value *row)
{
    struct slot *slot = find_slot(condenser, member, row, true);
    slot->exists = false;
    slot->surplus--;
}

static void condense_insert(struct condenser *condenser, uint32_t member, const struct value *row)
{
    struct slot *slot = find_slot(condenser, member, row, false);
    slot->row = row;
    slot->exists = true;
    slot->surplus++;
}

static void condense_update(struct condenser *condenser, uint32_t member, const struct change *change)
{
    const struct mapping *mapping = &condenser->table_map->mappings[member];
    if (change->before != NULL &&
        (must_be_counted(mapping, change->before) || !row_key_equal(mapping, change->before, change->after, false))) {
        condense_delete(condenser, member, change->before);
        condense_insert(condenser, member, change->after);
        return;
    }
    struct slot *slot = find_slot(condenser, member, change->after, true);
    for (size_t i = 0; slot->row != change->after && slot->exists && i < mapping->source->column_count; i++) {
        if (change->after[i].tag == VALUE_ABSENT) {
            change->after[i] = slot->row[i];
        }
    }
    slot->existed |= !slot->exists;
    slot->row = change->after;
    slot->exists = true;
}

/* A table that was refreshed in ranges may have the row already, and no key yet that would show it. */
static bool must_upsert(const struct mapping *mapping)
{
    return mapping->lacks_rows && mapping->keyed && mapping->target->key_count == 0;
}

static void add_to_net(const struct slot *slot, const struct mapping *mapping, struct net *net, struct arena *arena)
{
    if (slot->counted) {
        for (int32_t i = 0; i < abs(slot->surplus); i++) {
            row_list_add(slot->surplus > 0 ? &net->inserted : &net->removed, slot->row, arena);
        }
    } else if (slot->existed || slot->exists || mapping->overlaps) {
        row_list_add(!slot->exists                           ? &net->deleted
                     : slot->existed || must_upsert(mapping) ? &net->updated
                                                             : &net->inserted,
                     slot->row, arena);
    }
}

struct ranked_row {
    uint64_t rank;
    const struct value *row;
};

/* Rows in key order touch each page of the target once. The order only serves locality, so ranks suffice. */
static void radix_sort_by_key(struct row_list *list, const struct mapping *mapping, struct ranked_row *from,
                              struct ranked_row *to)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 0; i < list->count; i++) {
        from[i] = (struct ranked_row){row_key_rank(mapping, &list->rows[i][mapping->source->key[0]]), list->rows[i]};
        varying |= from[i].rank ^ from[0].rank;
        sorted &= i == 0 || from[i - 1].rank <= from[i].rank;
    }
    for (unsigned shift = 0; !sorted && shift < 64; shift += 8) {
        if ((varying >> shift & 0xff) == 0) {
            continue;
        }
        size_t starts[257] = {0};
        for (size_t i = 0; i < list->count; i++) {
            starts[(from[i].rank >> shift & 0xff) + 1]++;
        }
        for (size_t digit = 1; digit < 256; digit++) {
            starts[digit] += starts[digit - 1];
        }
        for (size_t i = 0; i < list->count; i++) {
            to[starts[from[i].rank >> shift & 0xff]++] = from[i];
        }
        struct ranked_row *swap = from;
        from = to;
        to = swap;
    }
    for (size_t i = 0; !sorted && i < list->count; i++) {
        list->rows[i] = from[i].row;
    }
}

static void sort_nets(struct net *nets, const struct table_map *table_map)
{
    for (size_t i = 0; i < table_map->count; i++) {
        struct row_list *lists[] = {&nets[i].deleted, &nets[i].updated, &nets[i].inserted};
        for (size_t j = 0; table_map->mappings[i].keyed && j < COUNT_OF(lists); j++) {
            if (lists[j]->count > 1) {
                struct ranked_row *scratch = memory_resize(NULL, 2 * lists[j]->count * sizeof *scratch);
                radix_sort_by_key(lists[j], &table_map->mappings[i], scratch, scratch + lists[j]->count);
                free(scratch);
            }
        }
    }
}

/* What a first pass over the changes shows of a member. */
struct member_summary {
    size_t start; /* the first change after the member's last TRUNCATE */
    size_t row_count;
    bool needs_slots; /* inserts alone never share a key, so they need no slots */
};

/* Returns an upper bound on the number of slots. */
static size_t summarize(const struct change *changes, size_t count, const struct table_map *table_map,
                        const struct sequence *sync_positions, struct member_summary *summaries)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t member = table_map->writers.first[changes[i].source_table]; member < table_map->count;
             member = table_map->writers.next[member]) {
            summaries[member].row_count += (changes[i].before != NULL) + (changes[i].after != NULL);
            summaries[member].needs_slots |= changes[i].operation != CHANGE_INSERT ||
                                             table_map->mappings[member].repeats_inserts ||
                                             must_upsert(&table_map->mappings[member]);
            if (changes[i].operation == CHANGE_TRUNCATE && change_follows(&changes[i], sync_positions[member])) {
                summaries[member] = (struct member_summary){.start = i + 1};
            }
        }
    }
    size_t slot_count = 0;
    for (size_t member = 0; member < table_map->count; member++) {
        slot_count += summaries[member].needs_slots ? summaries[member].row_count : 0;
    }
    return slot_count;
}

struct net *condense_changes(const struct change *changes, size_t count, const struct table_map *table_map,
                             const struct sequence *sync_positions, struct arena *arena)
{
    struct arena scratch = {0};
    struct net *nets = ARENA_NEW(arena, struct net, table_map->count);
    struct member_summary *summaries = ARENA_NEW(&scratch, struct member_summary, table_map->count);
    struct condenser condenser = {.table_map = table_map};
    map_reserve(&condenser.slots, summarize(changes, count, table_map, sync_positions, summaries), sizeof(struct slot));

    for (size_t i = 0; i < count; i++) {
        const struct change *change = &changes[i];
        for (size_t member = table_map->writers.first[change->source_table]; member < table_map->count;
             member = table_map->writers.next[member]) {
            if (i < summaries[member].start || !change_follows(change, sync_positions[member])) {
                continue;
            }
            if (!summaries[member].needs_slots) {
                row_list_add(&nets[member].inserted, change->after, arena);
            } else if (change->operation == CHANGE_INSERT) {
                condense_insert(&condenser, (uint32_t)member, change->after);
            } else if (change->operation == CHANGE_DELETE) {
                condense_delete(&condenser, (uint32_t)member, change->before);
            } else if (change->operation == CHANGE_UPDATE) {
                condense_update(&condenser, (uint32_t)member, change);
            }
        }
    }
    for (size_t i = 0; i < condenser.slots.count; i++) {
        const struct slot *slot = map_item(&condenser.slots, i);
        add_to_net(slot, &table_map->mappings[slot->member], &nets[slot->member], arena);
    }
    map_free(&condenser.slots);
    for (size_t member = 0; member < table_map->count; member++) {
        nets[member].cleared = summaries[member].start > 0;
    }
    arena_free(&scratch);
    sort_nets(nets, table_map);
    return nets;
}
