/* Members whose tables someone else fills, or that start empty. */
#ifndef SPILLWAY_APPLY_HANDOVER_H
#define SPILLWAY_APPLY_HANDOVER_H

#include "catalog/members.h"

struct handover {
    struct db *control;
    const char *control_server;
    struct db *source;
    struct db *capture;
    const struct set *set;
};

/* Asks Capture for the table's changes, and gives the member the present as its load_point, unless it has one. */
MUST_CHECK bool handover_mark(const struct handover *handover, const struct member *member, const struct table *table,
                              struct error *err);
/* Fails unless changes that the member's table already shows can be applied to it again without harm. */
MUST_CHECK bool handover_check_overlap(const struct member *member, struct error *err);
/* The point with which Capture has answered the member's hand-shake, or else its load_point. Fails if it has neither.
 */
MUST_CHECK bool handover_read_answer(struct db *capture, const struct set *set, const struct member *member,
                                     struct sequence *point, struct error *err);

#endif
