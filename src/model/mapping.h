/* How a source table's rows become a target table's, and the net changes that are written to it. */
#pragma once

#include "model/table.h"

struct mapped_column {
    size_t index; /* in the source's rows */
    const struct column *source;
    const struct column *target;
    bool is_key;
    /* Replica to master: the source's type was derived from the target's, and the caller rejects duplicate keys. */
    bool is_to_master;
};

/* Whether the column's text may be a decimal, which is how engines without an exact type store one. */
static inline bool mapped_column_carries_decimals(const struct mapped_column *column)
{
    return column->source->kind == KIND_DECIMAL || (column->is_to_master && column->target->kind == KIND_DECIMAL);
}

/* Columns that the target generates are not mapped. */
struct mapping {
    const struct table *source;
    const struct table *target;
    struct mapped_column *columns;
    size_t column_count;
    bool keyed;
    bool keys_may_collide; /* the target may take two of the source's keys for one */
    bool overlaps;         /* the table may already have a row that a change inserts */
    bool lacks_rows;       /* it may lack a row that a later change deletes, so a partial update may miss */
    bool repeats_inserts;  /* no engine has checked the changes, so two may insert the same key */
    enum encoding encoding;
    bool is_two_way; /* one of the tables is a replica, so a hint must suit two-way replication */
};

/* Whether the column takes part in matching whole rows. Logs may leave generated columns out of old rows. */
static inline bool mapped_column_identifies(const struct mapped_column *column)
{
    return !column->source->generated && !column->source->bookkeeping && !column->source->recomputed;
}

/* For each column of the target, whether it is mapped. */
bool *mapping_target_columns(const struct mapping *mapping, struct arena *arena);
/* Whether none of the row's mapped values is absent. */
bool mapping_row_is_complete(const struct mapping *mapping, const struct value *row);
/* Whether the target may take keys with different bytes for equal. */
bool mapping_has_loose_key(const struct mapping *mapping);
/* Fails with a message that names the table, the column, the row's key and the value. */
bool mapping_reject_value(const struct mapping *mapping, const struct mapped_column *column, const struct value *row,
                          const char *reason, struct error *err);

/*
 * The net effect of some changes on one table, in the order in which it is written. Rows have the source's layout.
 * No key is in two of the keyed lists, and each of those lists is roughly in key order.
 */
struct net {
    bool cleared;             /* all rows go first */
    bool reloaded;            /* cleared for a reload, not at the source, so no reader may see the table empty */
    struct row_list removed;  /* each takes away one row equal in all identifying columns: no key, or a NULL in it */
    struct row_list deleted;  /* by key; a missing row is no error */
    struct row_list updated;  /* by key; only these may hold absent values; a missing row is inserted if complete */
    struct row_list inserted; /* a row whose key is taken replaces the one that is there */
};

static inline bool net_is_empty(const struct net *net)
{
    return !net->cleared && net->removed.count + net->deleted.count + net->updated.count + net->inserted.count == 0;
}

/* The end of the hint for a trigger that cannot be kept from firing. */
static inline const char *mapping_trigger_hint(const struct mapping *mapping)
{
    return mapping->is_two_way ? "" : "; or let it fire with --fire-triggers";
}
