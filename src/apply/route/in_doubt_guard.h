/*
 * Stops a set before an in-doubt point, after which the source may hold changes that its log has not committed. Each
 * set asks the source itself, since sets that share a Capture may get different answers.
 */
#pragma once

#include "apply/core/context.h"
#include "model/stream.h"

/*
 * Wraps the writer, to commit everything before an in-doubt point and then fail. Returns the writer unchanged if the
 * source's engine has no such points.
 */
struct writer *in_doubt_guard_wrap(struct context *context, struct writer *writer);
/* Fails if an in-doubt point between the two sequences stops the set. */
MUST_CHECK bool in_doubt_guard_check(struct context *context, struct sequence after, struct sequence last,
                                     struct error *err);
