/* The one loop of every route: read a batch, write it, commit it with its position, acknowledge. */
#pragma once

#include "model/stream.h"

struct pump {
    struct reader *reader;
    struct writer *writer;
    const struct source_table *source_tables;
    size_t source_table_count;
    size_t memory;
    struct position position;        /* what the writer has committed; kept up to date */
    struct sequence consistent_from; /* no commit before this: the source never had such a state */
    const struct sequence *mark;     /* a position is committed as soon as it has reached this; may be NULL */
    const bool *is_stopped; /* the writer may set this between transactions, to end the run early; may be NULL */
    struct sequence until;  /* zero to run until the task is cancelled */
};

MUST_CHECK bool pump_run(struct pump *pump, struct error *err);
