/* Reads staged changes back in source order, each with the latest commit time among those read with it.
 * A position's token names the history of Capture's log. */
#ifndef SPILLWAY_CAPTURE_CD_READER_H
#define SPILLWAY_CAPTURE_CD_READER_H

#include "capture/cd_table.h"

/* Takes over `capture`, even if it fails. The taps' tables must all have CD tables. */
MUST_CHECK bool cd_reader_open(struct db *capture, const struct tap *taps, size_t count, const struct position *from,
                               struct reader **reader, struct error *err);

#endif
