/*
 * Keeps a set from passing a point after which its source may hold changes that the log does not commit. Each set asks
 * the source for itself, since sets that share a Capture may answer differently.
 */
#ifndef SPILLWAY_APPLY_DOUBT_H
#define SPILLWAY_APPLY_DOUBT_H

#include "apply/run.h"

/* A writer that commits all before that point, and then fails. The set's own, if its source never has such doubts. */
struct writer *doubt_guard(struct run *run, struct writer *writer);
/* Fails if the set cannot go from the one sequence to the other. */
MUST_CHECK bool doubt_require_none(struct run *run, struct sequence after, struct sequence last, struct error *err);

#endif
