/* Reads a snapshot's rows through a derivation. */
#ifndef SPILLWAY_CAPTURE_DERIVED_LOAD_H
#define SPILLWAY_CAPTURE_DERIVED_LOAD_H

#include "capture/derivation.h"

/* `stored` is the tap that the snapshot was opened with. `source` is a connection to its database, and stays unused. */
MUST_CHECK bool derived_load(const struct db *source, struct snapshot *snapshot, const struct tap *stored,
                             const struct tap *tap, size_t memory, struct row_sink *sink, struct error *err);

#endif
