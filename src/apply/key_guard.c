#include "apply/key_guard.h"

#include <stdlib.h>

enum {
    FEWEST_PLACES = 16,
    MOST_PLACES = 1 << 19
};

static struct guarded_key *place_of(const struct key_guard *guard, uint64_t key)
{
    size_t at = (key >> 1) & (guard->capacity - 1);
    while (guard->places[at].key != 0 && guard->places[at].key != (key | 1)) {
        at = (at + 1) & (guard->capacity - 1);
    }
    return &guard->places[at];
}

static void grow(struct key_guard *guard)
{
    struct key_guard old = *guard;
    guard->capacity = old.capacity == 0 ? FEWEST_PLACES : 2 * old.capacity;
    guard->places = memory_zeroed(guard->capacity * sizeof *guard->places);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.places[i].key != 0) {
            *place_of(guard, old.places[i].key) = old.places[i];
        }
    }
    free(old.places);
}

void key_guard_enter(struct key_guard *guard, struct sequence transaction, bool has_twins)
{
    if (sequence_before(guard->transaction, transaction)) {
        key_guard_free(guard);
        guard->transaction = transaction;
        guard->has_twins = has_twins;
    }
}

void key_guard_put(struct key_guard *guard, uint64_t key, uint64_t row, bool new_to_row)
{
    bool has_moved = guard->just_left != 0 && guard->just_left != (key | 1);
    guard->just_left = 0;
    bool is_known = guard->count > 0 && place_of(guard, key)->key != 0;
    if (!is_known && new_to_row) {
        guard->overflowed |= 2 * guard->count >= MOST_PLACES;
        if (guard->overflowed) {
            return;
        }
        if (2 * guard->count >= guard->capacity) {
            grow(guard);
        }
        guard->count++;
    }
    if (is_known || new_to_row) {
        *place_of(guard, key) = (struct guarded_key){key | 1, row, guard->has_twins && has_moved};
    }
}

enum key_holder key_guard_holder(struct key_guard *guard, uint64_t key, uint64_t row)
{
    guard->just_left = key | 1;
    const struct guarded_key *place = guard->count > 0 ? place_of(guard, key) : NULL;
    if (place == NULL || place->key == 0) {
        return guard->overflowed ? HOLDER_UNKNOWN : HOLDER_SAME;
    }
    return place->row != row ? HOLDER_OTHER : place->is_doubtful ? HOLDER_UNKNOWN : HOLDER_SAME;
}

void key_guard_free(struct key_guard *guard)
{
    free(guard->places);
    *guard = (struct key_guard){0};
}
