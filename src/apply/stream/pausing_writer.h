/* Apply's side of checkpoint/pause_point.h. */
#pragma once

#include "apply/core/context.h"
#include "model/stream.h"

/* A writer that passes all on to the given one, and pauses on request. It lives in the context's arena. `is_ending` is
 * NULL, or a flag that the inner writer sets to stop the pump. */
struct writer *pausing_writer_wrap(struct context *context, struct writer *inner, const bool *is_ending);
/* Commits the writer's transaction, which has all the changes up to a point inside a batch. */
MUST_CHECK bool writer_commit_at(struct writer *writer, struct checkpoint *checkpoint, struct sequence point,
                                 struct error *err);
/* How many of the batch's changes come before the first that follows the point; all, if the point is zero. */
size_t batch_count_up_to(struct sequence point, const struct batch *batch);
