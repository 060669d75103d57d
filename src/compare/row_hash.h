/* Reads a table's rows at the source or the target, and hashes their canonical values. */
#pragma once

#include "compare/compared_table.h"

enum side {
    SIDE_SOURCE,
    SIDE_TARGET,
    SIDE_COUNT
};

/* Gives the rows that a member's source has, in the encoding of its compared table. */
struct row_source {
    bool (*read)(struct row_source *source, const struct compared_table *compared, struct row_sink *sink,
                 struct error *err);
};

/* The two sides can be read concurrently, and more than once. */
struct snapshot_pair {
    const struct compare_context *context; /* for polled members, its source is in a transaction */
    struct snapshot_request request;
    struct snapshot *snapshot;            /* NULL if every table is read by a query */
    struct db *target;                    /* in a transaction, if it has other writers */
    struct row_source *source;            /* takes the place of the snapshot; or NULL */
    const struct key_range *target_range; /* NULL for all of the target's rows */
    bool spools_rows;                     /* the rows are few enough to be spooled, which saves a second read */
};

struct row_hash {
    uint64_t key[2]; /* the hash of the key; of the whole row unless is_keyed */
    uint64_t row;
    bool is_keyed;    /* the table has a key, and the row has no NULL in it */
    int64_t replaced; /* how many of a source row's values --replace-unfit has replaced */
};

struct row_hash_visitor {
    bool (*visit)(struct row_hash_visitor *visitor, const struct row_hash *hash, const struct value *row,
                  struct error *err);
};

MUST_CHECK bool row_hash_read(const struct snapshot_pair *snapshots, enum side side,
                              const struct compared_table *compared, struct row_hash_visitor *visitor,
                              struct error *err);
/* A column of a row of that side, in the model's encoding. */
struct value row_hash_model_value(const struct compare_context *context, enum side side,
                                  const struct compared_table *compared, size_t column, const struct value *row,
                                  struct arena *arena);
/* Whether the rows of the two sides have the same canonical value in that column. */
bool row_hash_values_agree(const struct compare_context *context, const struct compared_table *compared, size_t column,
                           const struct value *const rows[SIDE_COUNT]);
