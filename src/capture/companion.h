/* The Capture that `sync` runs beside its Apply. While another Capture serves the source, it stands by. */
#ifndef SPILLWAY_CAPTURE_COMPANION_H
#define SPILLWAY_CAPTURE_COMPANION_H

#include "capture/capture.h"

struct companion;

/* With options->once it runs only when summoned. It rings done_bell if it fails. */
struct companion *companion_start(const struct capture_options *options, int done_bell);
/* Asks for all that is committed by now to be captured. Any thread may call it. */
void companion_summon(struct companion *companion);
/* A sequence that it reaches without being summoned, and that lies after the start of the command; or zero. */
struct sequence companion_first_goal(const struct companion *companion);
bool companion_has_failed(const struct companion *companion);
/* Frees the companion. If ok, a run that is under way ends first. A failure of its own replaces err. */
MUST_CHECK bool companion_finish(struct companion *companion, bool ok, struct error *err);

#endif
