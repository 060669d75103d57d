/* The unique indexes through which REPLACE can remove a row at another address, and hashes of a row's keys in them. */
#pragma once

#include "drivers/sqlite/schema/table_info.h"

/* The hash of a row that is not in the index, or has NULL in its key. */
#define NO_HASH INT64_C(0)

struct unique_keys {
    struct key *keys; /* of the indexes that can be evaluated here */
    size_t count;
    const char *terms; /* SQL that selects all their parts, with a comma before each */
    bool has_opaque;   /* another index needs a function, a collation or syntax that only the application has */
    int64_t signature; /* 0 if the table has no such index, evaluable or opaque */
};

/* Flags each column whose value affects a row's keys in such indexes; NULL if the table has no such index. */
bool *sqlite_unique_columns(const struct table_info *info, struct arena *arena);
struct unique_keys sqlite_unique_keys(struct sqlite_db *connection, const struct table_info *info, struct arena *arena);
/*
 * Hashes the terms in the statement's row, from `column` on, so that conflicting keys have the same hash. Returns false
 * if that is not certain, because the application may fold non-ASCII letters in its own way.
 */
bool sqlite_hash_unique_keys(const struct unique_keys *unique, sqlite3_stmt *select, int column, int64_t *hashes);
