/*
 * Lets another process see a running set's tables at one exact place in the log. That process and Apply take turns at
 * spillway_position.hold. The requester holds a lock at the target meanwhile, so Apply never waits for a dead one.
 */
#pragma once

#include "catalog/sets.h"

/* The numbers are stored. */
enum pause_state {
    PAUSE_NONE,
    PAUSE_REQUESTED,
    PAUSE_STOPPED,   /* Apply waits between two transactions, so a snapshot opened now is ahead of the set */
    PAUSE_ADVANCING, /* Apply is to go on to the point, and no further */
    PAUSE_ARRIVED,   /* Apply waits at the point */
    PAUSE_REPAIRED   /* the requester has changed rows and sync positions, so Apply must read its checkpoint again */
};

struct pause_point {
    enum pause_state state;
    struct sequence point;
    struct sequence position; /* of the set */
};

const char *pause_point_lock_name(const char *set_id, struct arena *arena);
MUST_CHECK bool pause_point_read(struct db *target, const char *set_id, struct pause_point *pause, struct error *err);
/* Does nothing if the state is `unless`, or a repair that Apply has yet to see. */
MUST_CHECK bool pause_point_request(struct db *target, const char *set_id, enum pause_state unless, struct error *err);
/* Each does nothing unless the state is as expected: `from`, or PAUSE_STOPPED for pause_point_set. */
MUST_CHECK bool pause_point_move(struct db *target, const char *set_id, enum pause_state from, enum pause_state to,
                                 struct error *err);
MUST_CHECK bool pause_point_set(struct db *target, const char *set_id, enum pause_state to, struct sequence point,
                                struct error *err);
MUST_CHECK bool pause_point_arrive(struct db *target, const char *set_id, struct sequence point, struct error *err);
