/*
 * Measures a set's lag, and publishes it at the target for the sets that read from there. A quiet source looks just
 * like a broken route, so the set puts a mark into the source's log now and then, and sees when that arrives.
 */
#pragma once

#include "apply/route/route.h"
#include "checkpoint/freshness.h"

/* What the set last published at its target. Lasts from one attempt to the next. */
struct publication {
    enum apply_state state;
    int64_t time;
    int64_t longest_idle;  /* of a pooled set: how long it may wait for its next turn; otherwise 0 */
    bool target_is_source; /* of a pooled set: another set may be reading its target */
};

struct source_clock {
    int64_t offset; /* how far the source's clock is ahead of ours */
    int64_t next_reading;
};

struct heartbeat {
    struct context *context;
    struct publication *published;
    struct sequence mark;
    int64_t marked_at; /* while the mark is on its way; otherwise 0 */
    int64_t reached;   /* all that the source had committed by then has been applied */
    int64_t time;      /* like `reached`, but for the original source of a chain of sets */
    int64_t delay;
    bool is_unreported;         /* at the control server */
    bool is_unpublished;        /* at the target */
    bool awaits_load;           /* of a CCD table that the set reads */
    int64_t polled_at;          /* when the set last began to read its polled members; or 0 */
    int64_t next_progress_note; /* 0 between transactions */
    struct source_clock source_clock;
    struct upstream upstream;
    int64_t upstream_time; /* the source is itself current up to this time; 0 if it has no lag */
    struct throttle upstream_readings;
};

/* Comes before the attempt reads any rows. */
MUST_CHECK bool heartbeat_start(struct heartbeat *heartbeat, struct error *err);
void heartbeat_expect(struct heartbeat *heartbeat, const struct read_goal *goal);
/* The changes up to the sequence have been applied. `commit_time` is that of the last change, or 0. */
void heartbeat_note(struct heartbeat *heartbeat, struct sequence reached, int64_t commit_time);
/* For each batch: shows that a long transaction is making progress. */
void heartbeat_note_batch(struct heartbeat *heartbeat);
/* Between transactions: makes a mark if no change has come for a while. */
MUST_CHECK bool heartbeat_poll(struct heartbeat *heartbeat, struct error *err);
/* The state to publish for a running set. */
enum apply_state heartbeat_state(const struct heartbeat *heartbeat, bool holds_lock);
/* Between transactions: publishes at the target how current the target is, if a heartbeat is due. */
MUST_CHECK bool heartbeat_publish(struct heartbeat *heartbeat, enum apply_state state, struct error *err);
/* Tries to publish a last heartbeat for an attempt that is cut short. */
void heartbeat_end(struct heartbeat *heartbeat, enum apply_state state);
