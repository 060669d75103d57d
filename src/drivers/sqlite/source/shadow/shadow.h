/*
 * A shadow is the journal's copy of a table's rows, keyed by address. Updating a row saves its earlier state in the
 * temporary table `touched`, from which the next journal entry is made. Beside each row are the hashes of its unique
 * keys, each indexed, and the layout under which the row was last written.
 */
#pragma once

#include "drivers/sqlite/schema/unique_keys.h"
#include "drivers/sqlite/source/layout/converter.h"

enum comparison {
    COMPARISON_NONE,
    COMPARISON_WANTED,
    COMPARISON_SCANNING, /* the table, for new and changed rows */
    COMPARISON_SWEEPING, /* the shadow, for rows that are gone */
};

/* What all shadows of one file share. */
struct shadow_context {
    struct sqlite_db *application;
    struct sqlite_db *journal;
    struct buffer row;
    struct buffer converted_row;
    struct buffer key;
    struct buffer sought_key;
    struct buffer hashes;
    bool is_tagging; /* rows go to the table `claimed` instead of the shadows; see source/origin.h */
};

struct shadow {
    struct shadow_context *context;
    const struct table_info *info;
    int64_t id;                 /* names its table in the journal */
    int64_t ring_id;            /* see sqlite_table_id */
    struct converter converter; /* to the table's present layout */
    struct value *converted;    /* room for a row */
    bool lacks_triggers;
    struct unique_keys unique;
    struct value *values; /* room for an address and a row */
    int64_t *hashes;      /* of the row that was last read */
    bool is_hash_certain; /* what sqlite_hash_unique_keys returned for that row */
    bool lacks_hashes;    /* until its next comparison has ended */
    sqlite3_stmt *conflicts;
    struct kept_statement look_up; /* in the application's file; the others are in the journal */
    sqlite3_stmt *get;
    sqlite3_stmt *put;
    sqlite3_stmt *remove;
    sqlite3_stmt *differences;

    /* These last for one change scan. */
    bool fresh; /* the shadow is being filled, and its new rows are not changes */
    bool touched;
    bool compared;
    bool is_tagged;           /* the tagged transaction has written to the table */
    bool was_unwatched;       /* missing rows may have been dropped with the table, and so count as a gap */
    bool needs_count;         /* REPLACE may have removed rows that the hashes did not lead to */
    bool needs_scan;          /* a look-up may have missed a row */
    bool may_have_extra_rows; /* even if it is fresh */
    struct buffer set_rows;   /* a 64-bit hash of the address of each EVENT_UNIQUE_SET that is still to be checked */
    enum comparison comparison;
    struct buffer resume; /* the last key that the comparison has handled */
};

void sqlite_shadow_init(struct shadow *shadow, struct shadow_context *context, const struct table_info *info,
                        const struct layout *layout, struct arena *arena);
void sqlite_shadow_free(struct shadow *shadow);
MUST_CHECK bool sqlite_shadow_create(struct shadow *shadow, struct error *err);
/* Replaces the shadow of a table that gained or lost its rowid. Its rows count as deleted until they turn up again. */
MUST_CHECK bool sqlite_shadow_recreate(struct shadow *shadow, struct error *err);
/* Gives the rows of a shadow of format 1 this layout. */
MUST_CHECK bool sqlite_shadow_upgrade(const struct shadow *shadow, int64_t serial, struct error *err);
/* Call after the table's unique indexes have changed. Requests a comparison. */
MUST_CHECK bool sqlite_shadow_reset_hashes(struct shadow *shadow, struct error *err);
MUST_CHECK bool sqlite_shadow_drop(struct sqlite_db *journal, int64_t id, struct error *err);

/* Prepares a statement on the shadow, unless it is prepared already. The format takes the shadow's ID. */
MUST_CHECK bool sqlite_shadow_prepare(const struct shadow *shadow, sqlite3_stmt **statement, const char *format,
                                      struct error *err);
/* Stores a row that was read, with shadow->hashes, in the shadow or among the tagged rows. A NULL row was deleted. */
MUST_CHECK bool sqlite_shadow_store(struct shadow *shadow, struct value key, struct value row, struct error *err);
/* Call after the comparison of a shadow that lacked its hashes. */
MUST_CHECK bool sqlite_shadow_index_hashes(struct shadow *shadow, struct error *err);
/* The keys of the rows that share a hash with the row that was last read. */
MUST_CHECK bool sqlite_shadow_conflicts(struct shadow *shadow, sqlite3_stmt **statement, struct error *err);
MUST_CHECK bool sqlite_shadow_count(const struct shadow *shadow, int64_t *count, struct error *err);
/* Selects the earlier and the current encoded row for each touched address. Either may be NULL. */
MUST_CHECK bool sqlite_shadow_differences(struct shadow *shadow, sqlite3_stmt **statement, struct error *err);
/* Stores a row from the table `claimed`, which has that layout, in the shadow. A NULL row was deleted. */
MUST_CHECK bool sqlite_shadow_store_tagged(struct shadow *shadow, struct value key, int64_t serial, struct value row,
                                           struct value hashes, struct error *err);
