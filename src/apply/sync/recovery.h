/* Finds where a set stands when an attempt begins, and gives up the loads and the position that no longer count. */
#pragma once

#include "apply/sink/sink.h"

/* Opens the context's checkpoint, and reconciles it with the definition. */
MUST_CHECK bool recovery_run(struct context *context, struct sink *sink, struct error *err);
