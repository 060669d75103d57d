/* Records the log position from which a member needs changes, if it is loaded manually or starts empty. */
#pragma once

#include "catalog/members.h"

struct start_position_context {
    struct db *control;
    const char *control_server;
    struct db *source;
    struct db *capture;
    struct db *target;
    const struct set *set;
    bool has_lock;                /* the caller holds the set's lock, as Apply does */
    const struct position *start; /* where the log of a direct set without members is to start; or NULL */
};

/* Starts keeping the table's changes, and sets the member's load_point to the current position if it has none. */
MUST_CHECK bool start_position_mark(const struct start_position_context *context, const struct member *member,
                                    const struct table *table, struct error *err);
/* Fails unless changes that the member's table already shows can be applied to it again without harm. */
MUST_CHECK bool start_position_check_overlap(const struct member *member, struct error *err);
/*
 * The point with which Capture has answered the member's hand-shake, or else its load_point. Fails if it has neither.
 */
MUST_CHECK bool start_position_read_handshake(struct db *capture, const struct set *set, const struct member *member,
                                              struct sequence *point, struct error *err);
/* Parses --from: a commit sequence, or a position as the source's tools print it. Fails if it is in the future. */
MUST_CHECK bool start_position_parse(struct db *source, const char *text, uint32_t epoch, struct position *position,
                                     struct error *err);
/* The current log position, as a snapshot of the table would report it. */
MUST_CHECK bool start_position_current(struct db *source, const struct set *set, const struct table *table,
                                       uint32_t epoch, struct sequence *present, struct error *err);

/* The value of --from for the current position: the user asserts that the source has not changed since the copy. */
#define FROM_NOW "now"
