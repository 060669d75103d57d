/*
 * A table's rows as the journal last knew them, by their address. Bringing a row up to date saves its earlier state
 * in the temporary table `touched`, from which the journal's next entry is made.
 */
#ifndef SPILLWAY_DRIVERS_SQLITE_SHADOW_H
#define SPILLWAY_DRIVERS_SQLITE_SHADOW_H

#include "drivers/sqlite/shape.h"

enum comparison {
    COMPARISON_NONE,
    COMPARISON_WANTED,
    COMPARISON_SCANNING, /* the table, for new and changed rows */
    COMPARISON_SWEEPING, /* the shadow, for rows that are gone */
};

/* What all shadows of one file work with. */
struct workbench {
    struct sqlite_db *application;
    struct sqlite_db *journal;
    struct buffer row;
    struct buffer key;
    struct buffer sought_key;
    bool diverts; /* rows go to the table `claimed`, and the shadows stay as they are */
};

struct shadow {
    struct workbench *bench;
    const struct shape *shape;
    int64_t id;
    int64_t signature;
    struct value *values; /* room for an address and a row */
    sqlite3_stmt *look_up;
    sqlite3_stmt *get;
    sqlite3_stmt *put;
    sqlite3_stmt *remove;
    sqlite3_stmt *differences;

    /* These last for one harvest. */
    bool fresh; /* it is being filled, which is no change to the table */
    bool touched;
    bool compared;
    bool is_claimed;    /* the transaction that is claimed has written to its table */
    bool was_unwatched; /* rows that are gone may have gone with the table, and count as a gap */
    enum comparison comparison;
    struct buffer resume; /* the last key that the comparison has handled */
};

void sqlite_shadow_init(struct shadow *shadow, struct workbench *bench, const struct shape *shape, struct arena *arena);
void sqlite_shadow_free(struct shadow *shadow);
MUST_CHECK bool sqlite_shadow_create(const struct shadow *shadow, struct error *err);
/* Replaces a shadow whose addresses are of the other kind. Its rows count as deleted until they turn up again. */
MUST_CHECK bool sqlite_shadow_recreate(struct shadow *shadow, struct error *err);
/* Gives rows of that many columns the defaults of the others. Where that is a wrong guess, a comparison finds an
 * update. */
MUST_CHECK bool sqlite_shadow_widen(struct shadow *shadow, size_t width, struct error *err);
MUST_CHECK bool sqlite_shadow_drop(struct sqlite_db *journal, int64_t id, struct error *err);

/* Brings up to date the row whose address is in the ring's current row, from this column on. */
MUST_CHECK bool sqlite_shadow_follow(struct shadow *shadow, sqlite3_stmt *ring, int first_column, struct error *err);
/* Goes on with the comparison until it is COMPARISON_NONE, or the steady clock passes the deadline. */
MUST_CHECK bool sqlite_shadow_compare(struct shadow *shadow, int64_t deadline, struct error *err);
/* Rows of the earlier and the present encoded row, either of which may be NULL, for each touched address. */
MUST_CHECK bool sqlite_shadow_differences(struct shadow *shadow, sqlite3_stmt **statement, struct error *err);
/* Gives the shadow a row that was diverted. One that is NULL is gone. */
MUST_CHECK bool sqlite_shadow_take(struct shadow *shadow, struct value key, struct value row, struct error *err);

#endif
