/*
 * Cuts a batch into windows of whole transactions. A change is *dependent* if an earlier window has its key, or if it
 * follows a dependent change to its key. All others are *independent*, and can be written before the earlier windows.
 *
 * Where rows affect each other (a second unique index, no key, a loose key, a TRUNCATE), the whole table counts as one
 * key, unless it only gets inserts. All tables that enforced foreign keys link count as one key.
 */
#pragma once

#include "apply/sink/sql/batch_apply.h"

struct window_changes {
    struct batch independent;
    struct batch dependent;
    size_t end;            /* the index in the batch after the window's last change */
    struct sequence point; /* of that change */
};

/*
 * Fills in at most `most` windows, whose lists of changes are in the arena, and returns how many. Returns 0 if the
 * batch cannot be cut, or if that would save little time.
 */
size_t window_plan(const struct batch_applier *applier, const struct batch *batch, struct window_changes *windows,
                   size_t most, struct arena *arena);
