/* Reads the rows of polled members, and writes them to the sink. */
#pragma once

#include "apply/poll/poll.h"

/*
 * Sets poll->is_pending if there is something to write. A change aggregate reads the changes up to `end`. Other members
 * read in the source's open transaction.
 */
MUST_CHECK bool poller_read(struct poll *poll, struct sequence end, struct error *err);
/* Reads for all members that do not use the log, in one snapshot, so that their rows are consistent. */
MUST_CHECK bool poller_read_all(struct poll *polls, size_t count, struct error *err);
/* In the sink's open transaction. */
MUST_CHECK bool poller_write(struct poll *poll, struct error *err);
