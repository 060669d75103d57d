/* How a table gets its rows: copied whole or by what differs, and from one snapshot or in ranges of its key. */
#pragma once

#include "apply/sync/fill.h"

/* About how much one step of a load reads. A table that is no larger is read from a snapshot. */
int64_t load_method_step_bytes(const struct context *context);
/* May stop once the source table is known to have `enough` bytes. */
MUST_CHECK bool load_method_measure(const struct context *context, size_t member, int64_t enough,
                                    struct table_extent *extent, struct error *err);
/* The member as a comparison sees it; or NULL if equal hashes would not prove that its rows are right. */
const struct compared_table *load_method_compared(struct context *context, size_t member);
/* Like load_method_compared, but also compares by a key that the table awaits. See define/ddl/loose_key.h. */
const struct compared_table *load_method_compared_in_ranges(struct context *context, size_t member);
/* Whether the table has rows that are worth keeping. */
MUST_CHECK bool load_method_find_old_rows(const struct fill *fill, size_t member, bool *found, struct error *err);
/* Sets *compared to load_method_compared's result if the table has rows worth keeping, and otherwise to NULL. */
MUST_CHECK bool load_method_find_refresh(const struct fill *fill, size_t member, const struct compared_table **compared,
                                         struct error *err);
/* Why the table cannot be loaded in ranges, to follow "because"; or NULL. */
const char *load_method_snapshot_reason(const struct fill *fill, size_t member, const struct table_extent *extent);
/* A cascade that the log leaves out is traced through the copies, which must then stand at the same point. */
bool load_method_is_tied_by_cascades(const struct table_map *table_map, size_t member);
/* Whether a range of the source's key selects the same keys at the target. */
bool load_method_key_fits_target(struct context *context, size_t member);
/* Whether a table is small and new, so that it can share a transaction and round trips with other such tables. */
bool load_method_suits_bundle(const struct fill *fill, size_t member);

static inline bool load_method_awaits_key(const struct context *context, size_t member)
{
    return context->checkpoint.tables[member].looseness.awaits_key;
}
