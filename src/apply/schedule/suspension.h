/* `spillway suspend` pauses whoever reads a source's log: Capture, or a set on the direct route. */
#pragma once

#include "apply/report/heartbeat.h"

/* A direct set waits while its source is suspended, and then asks for a rebind. With `--once` it fails instead. */
MUST_CHECK enum outcome suspension_await_end(struct context *context, struct heartbeat *heartbeat, struct error *err);
/* Asks for a rebind if the set has to pause. */
MUST_CHECK enum outcome suspension_watch(struct context *context, struct error *err);
/* Fails if the source is suspended, since the set is then not current on any route. */
MUST_CHECK bool suspension_require_none(struct context *context, struct error *err);
