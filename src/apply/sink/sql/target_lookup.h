/* Looks up rows of a target table by key, and compares them with the source's. */
#pragma once

#include "apply/core/context.h"

struct row_lookup {
    const struct value *row;   /* in the source's layout; only the key is used */
    const struct value *found; /* in the target table's layout; or NULL */
};

/* False if no query can find the row: its key has a NULL, or a value that the target cannot hold. */
bool target_lookup_is_possible(const struct context *context, size_t member, const struct value *row);
/* Sets each lookup's `found`, in the open transaction. The rows go into the arena. */
MUST_CHECK bool target_lookup_rows(struct context *context, size_t member, struct row_lookup *const *lookups,
                                   size_t count, struct arena *arena, struct error *err);
/* Compares a change's old row with the target's. False also if the log has only the old row's key. */
bool target_lookup_differs(const struct context *context, size_t member, const struct value *before,
                           const struct value *found);
