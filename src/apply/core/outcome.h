/* How a phase of Apply ends. */
#pragma once

#include <stdbool.h>

enum outcome {
    OUTCOME_FAILED,   /* the error says why, and whether to try again */
    OUTCOME_CONTINUE, /* with the next phase */
    OUTCOME_REBIND,   /* definitions or tables have changed, or a cycle has ended: start a new attempt */
    OUTCOME_IDLE,     /* no cycle is due */
    OUTCOME_DONE
};

static inline enum outcome outcome_of(bool ok)
{
    return ok ? OUTCOME_CONTINUE : OUTCOME_FAILED;
}

static inline enum outcome outcome_if(bool ok, enum outcome outcome)
{
    return ok ? outcome : OUTCOME_FAILED;
}
