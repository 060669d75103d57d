/*
 * Checks the replica's changes against the master's rows, writes the accepted ones and records the rest. A change is
 * accepted if the master's row equals its before image, and no conflict key affects it.
 */
#pragma once

#include "apply/bidirectional/rejections.h"

struct check_request {
    const struct change *changes;
    size_t count;
    /* As in struct batch. A part of a split transaction is accepted or refused as a whole. */
    bool continuation;
    bool unfinished;
    struct decision forced;  /* unless ACCEPTED, rejects every change */
    struct decision refusal; /* out: unless ACCEPTED, nothing was written or recorded. The reason points into `err` */
};

/* Works in the open transaction of the direction to the master. A refusal is not a failure. */
MUST_CHECK bool conflict_check_apply(struct direction *direction, struct rejections *rejections,
                                     struct check_request *request, struct error *err);
