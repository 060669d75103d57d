/*
 * A hash map whose items lie in one array, in the order of their insertion. An item is any struct that starts with a
 * `uint32_t hash`, which the caller computes. Items are never removed one by one.
 *
 * This is not uthash because condensing a batch looks up every row here: uthash adds 56 bytes to each item, and its
 * chains cost several cache misses for each lookup.
 */
#pragma once

#include <stdint.h>

#include "base/memory.h"

/* A zeroed map is empty and ready. */
struct map {
    char *items;
    size_t item_size;
    size_t count;
    size_t capacity;
    uint32_t *buckets; /* open addressing: an item's index plus one, or 0 */
    size_t mask;       /* the number of buckets less one */
};

/* Whether the item has the key. Called only if the hashes are equal. */
typedef bool map_matches(const void *item, const void *key);

/* Makes room for that many items in all, so that adding them allocates nothing and moves no item. */
void map_reserve(struct map *map, size_t capacity, size_t item_size);
/* Frees everything, and leaves the map ready for use. */
void map_free(struct map *map);

static inline void *map_item(const struct map *map, size_t index)
{
    return map->items + index * map->item_size;
}

/* The bucket of the item with the key, or else the free bucket for that item. Inlined, so that `matches` is too. */
static inline __attribute__((always_inline)) uint32_t *map_probe(const struct map *map, uint32_t hash,
                                                                 map_matches *matches, const void *key)
{
    size_t at = hash & map->mask;
    for (; map->buckets[at] != 0; at = (at + 1) & map->mask) {
        const void *item = map_item(map, map->buckets[at] - 1);
        if (*(const uint32_t *)item == hash && matches(item, key)) {
            break;
        }
    }
    return &map->buckets[at];
}

/* Returns the item with the key, or NULL. */
static inline void *map_find(const struct map *map, uint32_t hash, map_matches *matches, const void *key)
{
    uint32_t found = map->count > 0 ? *map_probe(map, hash, matches, key) : 0;
    return found != 0 ? map_item(map, found - 1) : NULL;
}

/*
 * Returns the item with the key. If there is none, appends an uninitialised item and sets *is_new: the caller must then
 * fill the item in, hash included. Appending may move all items.
 */
static inline __attribute__((always_inline)) void *map_find_or_add(struct map *map, size_t item_size, uint32_t hash,
                                                                   map_matches *matches, const void *key, bool *is_new)
{
    if (map->count == map->capacity) {
        map_reserve(map, map->capacity > 0 ? 2 * map->capacity : 8, item_size);
    }
    uint32_t *bucket = map_probe(map, hash, matches, key);
    *is_new = *bucket == 0;
    if (*is_new) {
        *bucket = (uint32_t)++map->count;
    }
    return map->items + (*bucket - 1) * item_size;
}

/* A map from strings, which it copies, to numbers. A zeroed one is empty and ready. */
struct string_map {
    struct map map;
    struct arena keys;
};

/* Replaces the key's earlier number, if any. Returns whether the key is new. */
bool string_map_put(struct string_map *strings, const char *key, size_t number);
size_t string_map_get(const struct string_map *strings, const char *key, size_t otherwise);
bool string_map_has(const struct string_map *strings, const char *key);
/* Frees everything, and leaves the map ready for use. */
void string_map_free(struct string_map *strings);
