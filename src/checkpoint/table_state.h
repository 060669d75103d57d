/*
 * Where one table of a set stands, as a state machine with no I/O. docs/architecture.md has the diagram.
 *
 * A table's sync position is the place in the source's log up to which the table has every change, whatever the set's
 * own position is. A table with no sync position takes no changes, and needs a load to get one.
 */
#pragma once

#include "catalog/members.h"

enum table_state {
    TABLE_DROPPED,            /* the source table is gone; it is loaded again if it comes back */
    TABLE_AWAITS_MANUAL_LOAD, /* between `load begin` and `load done` */
    TABLE_LOADED_MANUALLY,    /* the table has its rows, and awaits a sync position */
    TABLE_NEEDS_LOAD,
    TABLE_LOADING_IN_BACKGROUND, /* the set's other tables go on streaming */
    TABLE_CATCHING_UP,           /* behind the set, after a background load or a wait for a lock */
    TABLE_STREAMING,
    TABLE_POLLED /* the rows come from a query in each cycle; there is no sync position */
};

/* The facts that the state follows from. All but the first two are columns of spillway_member. */
struct table_status {
    bool is_logged;
    enum member_state declared; /* in ibmsnap_subs_membr, where commands announce a manual load or a dropped source */
    struct sequence sync_position;
    struct sequence defined_at;    /* the first sync position with the present columns and predicate; or zero */
    struct sequence overlap_until; /* the table may already show the changes up to here; or zero */
    struct sequence load_start;    /* the sync position that a load in ranges leads to, or has led to; or zero */
    bool may_overlap;              /* the rows may be newer than the sync position */
    bool is_behind;                /* the table has the changes up to its sync position only, not up to the set's */
    bool has_gap;                  /* the table lost its sync position because changes are missing */
    bool has_rows;                 /* the table is known not to be empty */
    bool is_redefined;
    const char *load_cause;    /* why the sync position was lost; NULL if it was not, or a load was asked for */
    const char *stale_ranges;  /* see apply/core/stale_ranges.h; NULL if there are none */
    const char *load_progress; /* the ranges that its load has yet to commit; NULL before the first has committed */
};

enum table_event_kind {
    EVENT_RELOAD,           /* a reload was asked for, or the table's rows cannot be trusted */
    EVENT_GAP,              /* changes to the table are missing */
    EVENT_RANGE_GAP,        /* `stale_ranges` lack changes up to `overlap_until`; the table is at `position` */
    EVENT_RANGE_RELOAD,     /* a load of the stale ranges, listed in `progress`, begins at `position` */
    EVENT_REDEFINED,        /* the table's columns or predicate have changed */
    EVENT_DEFERRED,         /* the table's load is left to the background */
    EVENT_LOAD_BEGUN,       /* a load in ranges starts from `position` */
    EVENT_RANGE_LOADED,     /* the load has committed a range, and has `progress` left */
    EVENT_LOAD_PAUSED,      /* the load waits for the changes up to `overlap_until`; zero ends the wait */
    EVENT_LOAD_ABANDONED,   /* the load cannot resume */
    EVENT_LOADED,           /* the table holds the source's rows exactly as of `position` */
    EVENT_ADOPTED,          /* the table's rows are as of some moment from `position` to `overlap_until` */
    EVENT_LOADED_IN_RANGES, /* like EVENT_ADOPTED, but each range of keys is as of its own moment */
    EVENT_REPAIRED, /* a loaded table was brought to `position` on another connection, by `verify` or an agent */
    EVENT_ADVANCED, /* the table has the changes up to `position`, although the set's position is earlier */
    EVENT_JOINED    /* the set has gone back to the table's sync position, and applies its changes from there */
};

struct table_event {
    enum table_event_kind kind;
    struct sequence position;
    struct sequence overlap_until;
    bool has_rows;
    bool in_background; /* the set may be past `position` */
    const char *cause;  /* of a reload or a gap, as a clause that can follow "because"; NULL if a load was asked for */
    const char *stale_ranges;
    const char *progress;
};

enum table_state table_state(const struct table_status *status);
struct table_status table_transition(struct table_status status, const struct table_event *event);

static inline bool table_needs_rows(const struct table_status *status)
{
    return table_state(status) < TABLE_CATCHING_UP;
}

/* Whether a load in ranges has committed some of the table's rows, and needs the changes since its start. */
bool table_load_has_begun(const struct table_status *status);

/* Whether a load in ranges waits for the table to take the changes from load_start up to overlap_until. */
bool table_load_is_paused(const struct table_status *status);

/* The table takes the changes after this point. It is LAST_SEQUENCE for a table that takes none until it is loaded. */
struct sequence table_stream_start(const struct table_status *status);

/* Whether a change after the set's position may meet a row that shows it already. */
bool table_overlaps(const struct table_status *status, struct sequence set_position);

/* Whether a table that is loaded in ranges has yet to reach overlap_until, before which its ranges may disagree. */
bool table_ranges_overlap(const struct table_status *status, struct sequence set_position);

/* The set's position, and the range of its tables' sync positions. */
struct set_positions {
    struct sequence position;
    struct sequence earliest;
    struct sequence latest;
};

/* What ibmsnap_subs_membr is to show for a logged table. */
enum member_state table_shown_state(const struct table_status *status, enum member_state shown,
                                    const struct set_positions *set);
