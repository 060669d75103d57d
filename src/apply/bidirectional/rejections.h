/* Keeps the rows of rejected transactions at the master, and marks the transactions in the replica's UOW table. */
#pragma once

#include "apply/bidirectional/direction.h"

/* The codes of ibmsnap_rej_code. */
enum rejection {
    ACCEPTED = 0,
    REJECTED_CONFLICT = 1,
    REJECTED_DEPENDENT = 2,
    REJECTED_CONSTRAINT = 3
};

struct decision {
    enum rejection code;
    const char *reason;
};

struct rejections {
    const struct direction *direction; /* to the master */
    int64_t record_count;
    struct sequence last_rejected;
    struct sequence marked; /* the replica's UOW table is marked up to here */
};

/* Stores the rejected changes in the master's open transaction. `decisions` and `touched` parallel `changes`. */
MUST_CHECK bool rejections_record(struct rejections *rejections, const struct change *changes, size_t count,
                                  const struct decision *decisions, const struct touched_keys *touched,
                                  struct error *err);
/* Call after the master has committed. */
MUST_CHECK bool rejections_mark_uow(struct rejections *rejections, struct error *err);
