#include "apply/bidirectional/key_table.h"

#include <stdlib.h>

#include "db/db.h"
#include "mapping/row_key.h"

struct key_slot {
    uint32_t hash;
    struct key_entry *entry;
};

static bool slot_matches(const void *item, const void *key)
{
    const struct key_entry *entry = ((const struct key_slot *)item)->entry;
    const struct key_entry *wanted = key;
    return entry->pair == wanted->pair && value_compare(&entry->canonical, &wanted->canonical) == 0;
}

struct key_entry *key_table_find(struct key_table *keys, const struct table_pair *pair, const struct value *key,
                                 bool adds)
{
    buffer_clear(&keys->scratch);
    for (size_t i = 0; i < pair->key_count; i++) {
        canonical_add(pair->columns[i].form, &key[i], &keys->scratch);
    }
    struct key_entry wanted = {pair, .canonical = value_bytes(VALUE_BLOB, keys->scratch.bytes, keys->scratch.length)};
    wanted.hash = (int64_t)(value_hash(&wanted.canonical, (uint64_t)pair->hash) >> 1);
    uint32_t hash = (uint32_t)wanted.hash;
    if (!adds) {
        const struct key_slot *found = map_find(&keys->slots, hash, slot_matches, &wanted);
        return found != NULL ? found->entry : NULL;
    }
    if (keys->first == NULL) {
        keys->first = ARENA_NEW(&keys->arena, struct key_entry *, keys->pairs->count);
    }
    bool is_new = false;
    struct key_slot *slot = map_find_or_add(&keys->slots, sizeof *slot, hash, slot_matches, &wanted, &is_new);
    if (is_new) {
        struct key_entry **first = &keys->first[pair - keys->pairs->items];
        size_t key_size = pair->key_count * sizeof *key;
        wanted.key = memcpy(arena_take(&keys->arena, key_size), key, key_size);
        wanted.canonical.bytes = arena_copy(&keys->arena, wanted.canonical.bytes, wanted.canonical.length);
        wanted.next = *first;
        *first = memcpy(arena_take(&keys->arena, sizeof wanted), &wanted, sizeof wanted);
        *slot = (struct key_slot){hash, *first};
    }
    return slot->entry;
}

struct key_entry *key_table_find_row(struct key_table *keys, const struct table_pair *pair, enum end end,
                                     const struct value *row, bool adds)
{
    buffer_clear(&keys->key);
    struct value *key = (struct value *)buffer_extend(&keys->key, pair->key_count * sizeof *key);
    for (size_t i = 0; i < pair->key_count; i++) {
        key[i] = *column_pair_value(&pair->columns[i], end, row);
        if (!value_has_data(&key[i])) {
            return NULL;
        }
    }
    return key_table_find(keys, pair, key, adds);
}

static struct touched_keys add_change(struct key_table *keys, enum end end, const struct change *change)
{
    const struct table_pair *pair = table_pairs_find(keys->pairs, end, change);
    if (strchr("IUD", (int)change->operation) == NULL) {
        return (struct touched_keys){0};
    }
    struct key_entry *old_key =
        change->before != NULL ? key_table_find_row(keys, pair, end, change->before, true) : NULL;
    struct key_entry *new_key = change->after != NULL ? key_table_find_row(keys, pair, end, change->after, true) : NULL;
    if ((change->before != NULL && old_key == NULL) || (change->after != NULL && new_key == NULL)) {
        return (struct touched_keys){0};
    }
    if (old_key != NULL && old_key != new_key) {
        old_key->change_count++;
        old_key->is_inserted = false;
    }
    if (new_key != NULL) {
        new_key->change_count++;
        new_key->is_inserted = old_key == NULL;
    }
    return (struct touched_keys){old_key, new_key};
}

struct touched_keys *key_table_add_changes(struct key_table *keys, enum end end, const struct change *changes,
                                           size_t count)
{
    struct touched_keys *touched = ARENA_NEW(&keys->arena, struct touched_keys, count);
    map_reserve(&keys->slots, count, sizeof(struct key_slot));
    for (size_t i = 0; i < count; i++) {
        touched[i] = add_change(keys, end, &changes[i]);
    }
    return touched;
}

struct key_entry *key_table_next(const struct key_table *keys, const struct key_entry *entry)
{
    struct key_entry *next = entry != NULL ? entry->next : NULL;
    for (size_t pair = entry != NULL ? (size_t)(entry->pair - keys->pairs->items) + 1 : 0;
         next == NULL && keys->first != NULL && pair < keys->pairs->count; pair++) {
        next = keys->first[pair];
    }
    return next;
}

struct ranked_entry {
    uint64_t rank;
    struct key_entry *entry;
};

struct lookup {
    struct row_sink sink;
    struct key_table *keys;
    const struct table_pair *pair;
    enum end end;
    struct db *db;
    unsigned options;
    struct ranked_entry *wanted;
};

/* A case-insensitive collation may return the row of a different key. */
static bool take_row(struct row_sink *sink, const struct value *row, struct error *err)
{
    struct lookup *lookup = (struct lookup *)sink;
    struct key_table *keys = lookup->keys;
    struct key_entry *entry = key_table_find_row(keys, lookup->pair, lookup->end, row, false);
    (void)err;
    if (entry != NULL && entry->needs_lookup) {
        entry->digests[lookup->end] = table_pair_digest(lookup->pair, lookup->end, row, &keys->scratch);
        if (lookup->options & READ_KEEPS_ROWS) {
            entry->rows[lookup->end] =
                row_copy(row, table_pair_table(lookup->pair, lookup->end)->column_count, &keys->arena);
        }
    }
    return true;
}

static bool scan(struct lookup *lookup, size_t from, size_t to, struct error *err)
{
    SCOPED(arena_free) struct arena arena = {0};
    struct value_list list = {lookup->pair, lookup->end, lookup->pair->columns,
                              .column_count = lookup->pair->key_count};
    for (size_t i = from; i < to; i++) {
        value_list_add(&list, lookup->wanted[i].entry->key);
    }
    const char *locking = (lookup->options & READ_LOCKS) ? lookup->db->driver->dialect.for_update : "";
    return list.count == 0 ||
           table_pair_scan(lookup->pair, lookup->end, lookup->db,
                           arena_format(&arena, "%s%s", value_list_finish(&list, NULL, &arena), locking), &lookup->sink,
                           err);
}

/* Text from another engine may be invalid for the column's type, and only the queried engine can tell. */
static bool may_refuse_keys(const struct lookup *lookup)
{
    const struct table_pair *pair = lookup->pair;
    bool may = false;
    for (size_t i = 0; i < pair->key_count; i++) {
        enum column_kind kind = pair->columns[i].from[lookup->end]->source->kind;
        may |= kind != KIND_INTEGER && kind != KIND_TEXT && pair->columns[i].form != CANONICAL_AS_STORED;
    }
    return may;
}

static bool scan_if_valid(struct lookup *lookup, size_t from, size_t to, bool *is_valid, struct error *err)
{
    if (!db_run(lookup->db, err, "SAVEPOINT key_lookup")) {
        return false;
    }
    *is_valid = scan(lookup, from, to, err);
    return (*is_valid ||
            (err->cause == CAUSE_INVALID_VALUE && db_run(lookup->db, err, "ROLLBACK TO SAVEPOINT key_lookup"))) &&
           db_run(lookup->db, err, "RELEASE SAVEPOINT key_lookup");
}

static bool read_some(struct lookup *lookup, size_t from, size_t to, struct error *err)
{
    bool is_valid = true;
    bool ok = may_refuse_keys(lookup) ? scan_if_valid(lookup, from, to, &is_valid, err) : scan(lookup, from, to, err);
    for (size_t i = from; ok && !is_valid && i < to; i++) {
        bool ignored = false;
        ok = scan_if_valid(lookup, i, i + 1, &ignored, err);
    }
    return ok;
}

static int compare_ranks(const void *a, const void *b)
{
    uint64_t left = ((const struct ranked_entry *)a)->rank;
    uint64_t right = ((const struct ranked_entry *)b)->rank;
    return (left > right) - (left < right);
}

/* Sorted keys touch each page once, and make two sets lock a master's rows in the same order. */
static bool read_pair(struct lookup *lookup, struct key_entry *first, struct error *err)
{
    const struct mapping *mapping = table_pair_mapping(lookup->pair, MASTER);
    size_t count = 0;
    for (struct key_entry *entry = first; entry != NULL; entry = entry->next) {
        if (entry->needs_lookup) {
            entry->digests[lookup->end] = 0;
            entry->rows[lookup->end] = NULL;
            lookup->wanted[count++] = (struct ranked_entry){row_key_rank(mapping, entry->key), entry};
        }
    }
    qsort(lookup->wanted, count, sizeof *lookup->wanted, compare_ranks);
    bool ok = true;
    for (size_t from = 0; ok && from < count; from += MOST_LISTED) {
        ok = read_some(lookup, from, count - from < MOST_LISTED ? count : from + MOST_LISTED, err);
    }
    for (size_t i = 0; i < count; i++) {
        lookup->wanted[i].entry->needs_lookup = false;
    }
    return ok;
}

bool key_table_read_rows(struct key_table *keys, enum end end, struct db *db, unsigned options, struct error *err)
{
    struct lookup lookup = {
        {.take = take_row}, keys,
        .end = end,         .db = db,
        .options = options, .wanted = memory_resize(NULL, (keys->slots.count + 1) * sizeof *lookup.wanted)};
    bool ok = true;
    for (size_t i = 0; ok && keys->first != NULL && i < keys->pairs->count; i++) {
        lookup.pair = &keys->pairs->items[i];
        ok = read_pair(&lookup, keys->first[i], err);
    }
    free(lookup.wanted);
    return ok;
}

void key_table_free(struct key_table *keys)
{
    map_free(&keys->slots);
    buffer_free(&keys->scratch);
    buffer_free(&keys->key);
    arena_free(&keys->arena);
    *keys = (struct key_table){.pairs = keys->pairs};
}
