/*
 * Applies changes from the route to the sink, until the cycle ends or for ever. In a continuous set, each transaction
 * with changes is a cycle. A bounded cycle may take several transactions, unless the set has statements or polled
 * members, which run once a cycle.
 */
#pragma once

#include "apply/fanout/turn.h"
#include "apply/report/reporter.h"
#include "apply/schedule/scheduler.h"
#include "apply/sink/sink.h"

struct set_stream {
    struct context *context;
    struct sink *sink;
    struct reporter *reporter;
    struct fanout_turn *turn;     /* of a pooled set, which makes one cycle and does not wait; or NULL */
    const struct job *background; /* a background load, whose end causes a rebind; or NULL */
    struct sequence stop_at;      /* the stream applies no change beyond this, and ends once it is there; or zero */
};

MUST_CHECK enum outcome set_stream_run(const struct set_stream *stream, struct error *err);
