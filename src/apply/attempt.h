/*
 * One attempt at running a set, or a part of one: its phases, and how it ends. worker.c puts the phases together for
 * each kind of job.
 */
#pragma once

#include "apply/report/reporter.h"
#include "apply/sink/sql/sql_sink.h"
#include "apply/sync/fill.h"

/* What lasts from one attempt to the next. */
struct carryover {
    struct cycle cycle;
    struct lock_waits lock_waits;
    struct report_history report;
    union {
        struct sql_sink_carryover sql;
    } sink;
    size_t uncopied_columns; /* how many the last warning counted */
};

struct attempt {
    struct carryover *carryover;
    struct context context;
    struct reporter reporter;
    struct sink *sink; /* NULL until the tables are bound */
};

/* The job has filled in its part of the context. Reads the definition; OUTCOME_DONE if the set is not active. */
MUST_CHECK enum outcome attempt_open(struct attempt *attempt, const struct definition_key *key, struct error *err);
MUST_CHECK bool attempt_connect(struct attempt *attempt, struct error *err);
/* From the connections to the open sink: binds the tables, recovers the checkpoint, and finds which need a load. */
MUST_CHECK enum outcome attempt_prepare(struct attempt *attempt, struct error *err);
/* Tells the source to keep the set's changes, and what they must contain. */
MUST_CHECK bool attempt_subscribe(struct attempt *attempt, struct error *err);
/* Reports a cycle that has ended well. Asks for a rebind if another is to follow. */
MUST_CHECK enum outcome attempt_end_cycle(struct attempt *attempt, struct error *err);
/* Closes the sink. This and attempt_close end every attempt. */
void attempt_close_sink(struct attempt *attempt, enum outcome outcome, struct error *err);
/* Reports an attempt that ends in mid-cycle. Also handles a gap in the log, which may change the error. */
void attempt_report_end(struct attempt *attempt, enum outcome outcome, struct error *err);
void attempt_close(struct attempt *attempt, enum outcome outcome);

static inline struct fill attempt_fill(struct attempt *attempt)
{
    return (struct fill){&attempt->context, attempt->sink, &attempt->reporter};
}
