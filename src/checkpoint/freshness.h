/*
 * Carries staleness from tier to tier. Each set publishes in spillway_position how current its target is. A set that
 * reads those target tables, by any route, adds that lag to its own and publishes the sum in turn.
 */
#pragma once

#include "catalog/members.h"
#include "catalog/sources.h"

/* Apply checks the clock and reports once a second. */
#define HEARTBEAT_SLACK (2 * SECOND)
/* A set that has made no progress for this long, beyond its timer, is stalled. */
#define STALL_LIMIT (30 * SECOND)

enum apply_state {
    APPLY_UNKNOWN,
    APPLY_FOLLOWING, /* applying continuously */
    APPLY_RESTING,   /* continuous, but between two attempts, and so without the set's lock */
    APPLY_CYCLING,   /* in a cycle that has an end */
    APPLY_SCHEDULED, /* waiting for the next cycle */
    APPLY_DONE,      /* a run with --once has ended well */
    APPLY_STOPPED,
    APPLY_SUSPENDED,
    APPLY_FAILED,
    APPLY_UNREADABLE /* the reader may not read spillway_position; never stored */
};

/* How stale a set's source tables are themselves. All zeros means that they are current. */
struct upstream {
    bool exists; /* some set writes the tables */
    int64_t lag;
    char problem[256]; /* or empty */
    bool is_stall;     /* the problem is only a lack of progress */
    char sets[512];    /* the ids of the sets that the staleness came through, to break loops */
};

/* What a set publishes at its target. */
struct freshness {
    enum apply_state state;
    int64_t heartbeat; /* as in struct set; 0 keeps the stored heartbeat */
    int64_t delay;
    int64_t interval; /* until the next report; 0 if unknown */
    const struct upstream *upstream;
};

/* The sets that write to one database, and their tables. */
struct upstream_sets {
    struct upstream_set *items;
    size_t count;
    struct result tables;
};

/* Between two heartbeats nothing is known to be missing, so their age counts only once it is past `interval`. */
int64_t freshness_heartbeat_lag(int64_t heartbeat, int64_t delay, int64_t interval);
MUST_CHECK bool freshness_write(struct db *target, const char *set_id, const struct freshness *freshness,
                                struct error *err);
/* Call outside a transaction. Finds no sets if spillway_member may not be read. */
MUST_CHECK bool freshness_read_upstream(struct db *source, struct arena *arena, struct upstream_sets *upstream_sets,
                                        struct error *err);
/* The staleness of the members' source tables. A stopped upstream set is a problem only if `is_attended`. */
struct upstream freshness_upstream_of_set(const struct upstream_sets *upstream_sets, const char *set_id,
                                          bool is_attended, const struct member *members, size_t count,
                                          const struct registrations *registrations);
int64_t freshness_lag_of_table(const struct upstream_sets *upstream_sets, const char *schema, const char *name);
