/* The Capture that `sync` runs beside its Apply. While another Capture serves the source, it stands by. */
#pragma once

#include "capture/capture.h"

struct embedded_capture;

/* With options->once, Capture runs only on request. Signals done_wakeup on failure. */
struct embedded_capture *embedded_capture_start(const struct capture_options *options, int done_wakeup);
/* Asks for all that is committed by now to be captured. Any thread may call it. */
void embedded_capture_request(struct embedded_capture *embedded_capture);
/* A sequence after the start of the command that is captured without any request; or zero. */
struct sequence embedded_capture_initial_sequence(const struct embedded_capture *embedded_capture);
bool embedded_capture_has_failed(const struct embedded_capture *embedded_capture);
/* Frees the embedded Capture. If ok, waits for a run that is under way. Capture's own failure replaces err. */
MUST_CHECK bool embedded_capture_finish(struct embedded_capture *embedded_capture, bool ok, struct error *err);
