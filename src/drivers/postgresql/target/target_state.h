/* What an open target knows about its tables, shared by the fast path and the merge. */
#pragma once

#include "db/db.h"

enum fast_statement {
    FAST_DELETE,
    FAST_UPDATE,
    FAST_PARTIAL_UPDATE, /* with absent values */
    FAST_INSERT,
    FAST_ROW_UPDATE, /* found by its old key */
    FAST_ROW_MOVE,   /* as a delete and an insert, which can change an identity column */
};

struct pg_table {
    const struct mapping *mapping;
    bool referenced;  /* by any foreign key, which rules TRUNCATE out */
    bool linked;      /* by a foreign key that is enforced */
    bool replaceable; /* deleting a row and inserting it again sets off no foreign key's action */
    bool indexed;     /* a unique index finds rows by their key */
    bool constrained; /* the table has other unique indexes or exclusion constraints */
    bool truncatable;
    bool cascades_updates;
    size_t relations;
    /* What the table's staging table holds. */
    bool staged;
    bool staged_clear;
    size_t staged_removals;
    size_t staged_rows;
};

struct pg_target {
    struct target target;
    struct db *db;
    struct pg_table *tables;
    size_t count;
    bool has_deferrable;
    int64_t catalog_digest;
    char prefix[24]; /* of the names of prepared statements and staging tables */
};

static inline size_t pg_table_number(const struct pg_target *target, const struct pg_table *table)
{
    return (size_t)(table - target->tables);
}
