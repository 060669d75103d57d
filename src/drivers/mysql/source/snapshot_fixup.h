/*
 * The final state of the rows that changed while snapshots were being opened. With these rows in place of its own, each
 * snapshot shows the same state, whichever of the changes it saw.
 */
#pragma once

#include "model/batch.h"

struct fixup_row {
    const struct value *key;
    const struct value *row; /* NULL if the row was deleted */
    size_t order;
};

struct snapshot_fixup {
    const struct table *table;
    struct fixup_row *rows; /* sorted by key */
    size_t count;
};

/* False unless all of the table's changes after `since` are to single rows that have a key. */
bool snapshot_fixup_build(struct snapshot_fixup *fixup, const struct batch *batch,
                          const struct source_table *source_tables, uint32_t source_table, struct sequence since,
                          struct arena *arena);
/* Whether the fixup replaces or deletes this row of the snapshot. */
bool snapshot_fixup_replaces(const struct snapshot_fixup *fixup, const struct value *row);
