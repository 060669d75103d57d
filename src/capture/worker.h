/* A worker is the part of Capture that reads one log: for the CD tables, or for one queue. */
#pragma once

#include "capture/capture.h"

/* Runs the worker of options->route. */
MUST_CHECK bool capture_worker_run(struct capture_options *options, struct error *err);
