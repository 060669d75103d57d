/* A table at the master and its replica, joined by the members of the two directions. */
#pragma once

#include "apply/core/context.h"
#include "db/value/canonical.h"

enum end {
    MASTER,
    REPLICA
};

static inline enum end other_end(enum end end)
{
    return end == MASTER ? REPLICA : MASTER;
}

/*
 * Arrays are indexed by end, and describe the direction that reads from that end. A row has the column layout of the
 * end that it came from.
 */
struct column_pair {
    enum canonical_form form;
    const struct mapped_column *from[2];
    bool may_normalize;      /* the master may store a value in a different form than the replica */
    bool stores_verbatim[2]; /* the end stores text unchanged, and matches only the same text */
};

struct table_pair {
    struct context *from[2];
    size_t member[2];
    int64_t hash;                /* identifies the table in spillway_dispute */
    struct column_pair *columns; /* key columns first */
    size_t column_count;
    size_t key_count;
    enum conflict_level level;
    bool may_normalize; /* true of any column */
    bool may_normalize_key;
    struct sequence overwritten_until; /* a load may have undone the replica's changes up to here */
};

struct table_pairs {
    struct table_pair *items; /* in the order of the members that read the master */
    size_t count;
    struct table_pair **by_source_table[2];
};

/* Fails unless each member has a partner in the other direction, with the same columns and key. */
MUST_CHECK bool table_pairs_build(struct context *to_replica, struct context *to_master, struct table_pairs *pairs,
                                  struct error *err);

/* The pair that a change from this end belongs to. */
static inline const struct table_pair *table_pairs_find(const struct table_pairs *pairs, enum end end,
                                                        const struct change *change)
{
    return pairs->by_source_table[end][change->source_table];
}

static inline const struct mapping *table_pair_mapping(const struct table_pair *pair, enum end end)
{
    return &pair->from[end]->table_map.mappings[pair->member[end]];
}

static inline const struct table *table_pair_table(const struct table_pair *pair, enum end end)
{
    return table_pair_mapping(pair, end)->source;
}

static inline const struct value *column_pair_value(const struct column_pair *column, enum end end,
                                                    const struct value *row)
{
    return &row[column->from[end]->index];
}

/* A hash of the non-key columns in canonical form, so comparable between ends. 0 exactly if `row` is NULL. */
uint64_t table_pair_digest(const struct table_pair *pair, enum end end, const struct value *row,
                           struct buffer *scratch);

/* Whether a lookup by the master's form of the key would find the replica's row. The keys are canonically equal. */
bool table_pair_key_matches(const struct table_pair *pair, const struct value *at_replica,
                            const struct value *at_master, struct arena *arena);

/* Builds an IN condition on some of a pair's columns, for a query at one end. */
struct value_list {
    const struct table_pair *pair;
    enum end end;
    const struct column_pair *columns;
    size_t column_count;
    struct buffer text;
    size_t count;
};

enum {
    MOST_LISTED = 2000
};

/* Takes a value for each column, from either end. Skips values that no row at the list's end can have. */
void value_list_add(struct value_list *list, const struct value *values);
/* Returns the condition, and empties the list. `names`, unless NULL, replaces the names of the list's columns. */
const char *value_list_finish(struct value_list *list, const char *const *names, struct arena *arena);

/* `db` is a connection to `end`. The condition may end with a locking clause. */
MUST_CHECK bool table_pair_scan(const struct table_pair *pair, enum end end, struct db *db, const char *condition,
                                struct row_sink *sink, struct error *err);
