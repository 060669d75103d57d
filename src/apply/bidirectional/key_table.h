/*
 * An in-memory table with an entry for each key that a batch or a page of conflict keys names. Keys are compared in
 * canonical form.
 */
#pragma once

#include "apply/bidirectional/table_pair.h"
#include "base/map.h"

/* Why the replica's row may differ from the master's, in rising order of severity. The numbers are stored. */
enum conflict_cause {
    KEY_NO_CONFLICT = 0,
    KEY_STALE = 1,       /* the master accepted a change that the replica has lost, or has in another form */
    KEY_OVERWRITTEN = 2, /* a change from the master found a row that differs from its before image */
    KEY_REJECTED = 3,
    KEY_REJECTED_INSERT = 4,
    KEY_WHOLE_TABLE = 5 /* a rejected change had no key, so the table must be reloaded */
};

/* See conflict_keys.h. */
struct conflict_key {
    enum conflict_cause cause;
    struct sequence replica_point;
    struct sequence master_point;
};

struct key_entry {
    const struct table_pair *pair;
    const struct value *key;
    struct value canonical;         /* the key in canonical form */
    int64_t hash;                   /* of `canonical` and the table */
    uint64_t digests[2];            /* of the row at each end; 0 if there is none */
    const struct value *rows[2];    /* set by READ_KEEPS_ROWS */
    struct conflict_key *conflicts; /* one for each end; NULL if neither has one */
    struct key_entry *next;         /* in the same table pair */
    uint32_t change_count;
    bool is_inserted;  /* the latest change is an insert */
    bool needs_lookup; /* key_table_read_rows must look the key up */
    bool is_dirty;     /* conflict_keys_write must store the key */
};

/* An empty table has only `pairs` set. */
struct key_table {
    const struct table_pairs *pairs;
    struct arena arena;
    struct key_entry **first; /* for each table pair */
    struct map slots;
    struct buffer scratch;
    struct buffer key;
};

/* The entries of a change's old and new row. They are the same for an update that keeps the key. */
struct touched_keys {
    struct key_entry *old_key;
    struct key_entry *new_key;
};

static inline struct key_entry *touched_keys_first(const struct touched_keys *touched)
{
    return touched->old_key != NULL ? touched->old_key : touched->new_key;
}

/* True for an insert or a key change. */
static inline bool touched_keys_adds_key(const struct touched_keys *touched)
{
    return touched->new_key != NULL && touched->new_key != touched->old_key;
}

/* Both add a missing entry if `adds`, and otherwise return NULL for it. An entry borrows the bytes of its key. */
struct key_entry *key_table_find(struct key_table *keys, const struct table_pair *pair, const struct value *key,
                                 bool adds);
struct key_entry *key_table_find_row(struct key_table *keys, const struct table_pair *pair, enum end end,
                                     const struct value *row, bool adds);
/* Adds the keys of changes from `end`. A change without rows, or with a NULL in its key, gets no entries. */
struct touched_keys *key_table_add_changes(struct key_table *keys, enum end end, const struct change *changes,
                                           size_t count);
/* Iterates in the order of the table pairs. NULL gives the first entry. */
struct key_entry *key_table_next(const struct key_table *keys, const struct key_entry *entry);

/* Whether the key's only change is an insert. Such a key needs no lookup: the write shows whether it was free. */
static inline bool key_entry_is_new(const struct key_entry *entry)
{
    return entry->change_count == 1 && entry->is_inserted;
}

enum read_option {
    READ_LOCKS = 1,
    READ_KEEPS_ROWS = 2
};

/* Reads the rows of the entries with `needs_lookup`, in the open transaction of a connection to `end`. */
MUST_CHECK bool key_table_read_rows(struct key_table *keys, enum end end, struct db *db, unsigned options,
                                    struct error *err);
void key_table_free(struct key_table *keys);
