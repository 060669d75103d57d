/* Applies replica changes to the master in batches; on a constraint error, finds the failing transactions. */
#pragma once

#include "apply/bidirectional/rejections.h"

/* A transaction larger than a batch that was rejected after a part had been written. It must be read again. */
struct rejected_split {
    struct sequence sequence;
    struct decision decision;
};

struct to_master {
    struct direction direction;
    struct rejections rejections;
    struct sequence split; /* the transaction that continues in the next batch; or zero */
    struct rejected_split *rejected_splits;
    size_t rejected_split_count;
    bool must_start_over;
    struct spool deferred; /* the ranges of an unordered transaction that the master has refused so far */
    bool has_failed;
};

MUST_CHECK bool to_master_init(struct to_master *to_master, struct error *err);
/* Applies or rejects the replica's staged changes up to `bound`. */
MUST_CHECK bool to_master_drain(struct to_master *to_master, struct sequence bound, struct error *err);
