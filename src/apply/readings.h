/* What one set has read from CCD tables, kept for the sets that are defined alike and stand at the same point. */
#ifndef SPILLWAY_APPLY_READINGS_H
#define SPILLWAY_APPLY_READINGS_H

#include "apply/poll.h"

struct readings;
struct reading;

struct readings *readings_start(void);
/*
 * Fills the set's polls, one for each member, from a reading that began at `since` or later; and makes one if there is
 * none. They borrow its rows until it is released. *read_at is when it ended. Both times are steady.
 */
MUST_CHECK bool readings_take(struct readings *readings, struct poll *polls, int64_t since, struct reading **reading,
                              int64_t *read_at, struct error *err);
/* NULL is allowed. */
void readings_release(struct readings *readings, struct reading *reading);
/* Frees those that nobody has wanted for a while. */
void readings_expire(struct readings *readings);
void readings_end(struct readings *readings);

#endif
