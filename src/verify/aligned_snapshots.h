/*
 * Opens snapshots of a set's source and target at the same log position, by pausing Apply there. A set that is not
 * running cannot reach that position, and is only kept from starting.
 */
#pragma once

#include "compare/row_hash.h"

struct aligned_snapshots {
    struct snapshot_pair snapshots;
    struct db *locker;  /* holds the lock that keeps Apply from writing; NULL once released */
    bool is_paused;     /* Apply is running, and has paused for us */
    const char *caveat; /* why the target may lack changes that are not applied yet; or NULL */
    struct sequence position;
    struct arena arena;
};

/* Takes tables without a skip_reason. Only those for which it sets is_loaded can be read. Close it even on failure. */
MUST_CHECK bool aligned_snapshots_open(const struct compare_context *context,
                                       const struct compared_table *const *compared_tables, size_t count,
                                       bool *is_loaded, struct aligned_snapshots *aligned, struct error *err);
/* Lets the set continue. The snapshots stay open. */
void aligned_snapshots_release(struct aligned_snapshots *aligned);
/* Ends the target's snapshot, and begins a transaction on `locker` with which no Apply can race. */
MUST_CHECK bool aligned_snapshots_begin_writing(struct aligned_snapshots *aligned, struct error *err);
void aligned_snapshots_close(struct aligned_snapshots *aligned);

/* Waits until the target has all that is committed now, unless no process is running that would apply it. */
MUST_CHECK bool aligned_snapshots_await_catch_up(const struct compare_context *context, const struct member *members,
                                                 size_t count, bool *has_caught_up, struct error *err);
