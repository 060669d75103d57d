/*
 * A key that the source does not enforce can be held by two rows for a moment, as when they trade keys. The newcomer
 * overwrites the other at the target, and must not be taken for it when that leaves. The guard remembers, by hashes,
 * which row each key was given in the present transaction.
 */
#ifndef SPILLWAY_APPLY_KEY_GUARD_H
#define SPILLWAY_APPLY_KEY_GUARD_H

#include "model/position.h"

/* A zeroed one is ready. */
struct key_guard {
    struct sequence transaction;
    struct guarded_key {
        uint64_t key; /* 0 for a free place */
        uint64_t row;
        bool is_doubtful; /* the row came from another key, and the one that it met here may be its equal */
    } * places;
    size_t capacity;
    size_t count;
    bool overflowed;
    bool has_twins;     /* two rows can be equal in all that is known of them */
    uint64_t just_left; /* the key that was asked about last, unless one was given since */
};

enum key_holder {
    HOLDER_SAME,
    HOLDER_OTHER,
    HOLDER_UNKNOWN /* the transaction is too large to tell, or the rows too alike */
};

void key_guard_enter(struct key_guard *guard, struct sequence transaction, bool has_twins);
/* Unless the key is `new_to_row`, this only updates what is known of it. */
void key_guard_put(struct key_guard *guard, uint64_t key, uint64_t row, bool new_to_row);
/* Asked when the row is updated or deleted. */
enum key_holder key_guard_holder(struct key_guard *guard, uint64_t key, uint64_t row);
void key_guard_free(struct key_guard *guard);

#endif
