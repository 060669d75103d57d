/* The Apply program: keeps the targets of one qualifier's sets up to date. */
#pragma once

#include "apply/core/options.h"

/* Takes over `control`, which holds the qualifier's lock. Fails when every active set has stopped; with `once`, any. */
MUST_CHECK bool apply_run(const struct apply_options *options, struct db *control, struct error *err);
