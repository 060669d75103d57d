/*
 * Runs a reader on a thread of its own, so that reading overlaps writing. The batch being filled grows for as long as
 * the consumer is busy: batches are large under a backlog and a single transaction when caught up. One full batch waits
 * in memory, and further ones on disk.
 */
#pragma once

#include "model/stream.h"

struct prefetch;

/* `memory` bounds the batches in flight, the consumer's included. */
struct prefetch *prefetch_start(struct reader *reader, const struct source_table *source_tables,
                                size_t source_table_count, size_t memory);
/* The next batch, which is valid until the next call; NULL after the timeout. Only the first can be empty. */
MUST_CHECK bool prefetch_take(struct prefetch *prefetch, int64_t timeout, const struct batch **batch,
                              struct error *err);
/* Whether a full batch of whole transactions is waiting to be taken. */
bool prefetch_is_ahead(struct prefetch *prefetch);
void prefetch_acknowledge(struct prefetch *prefetch, const struct position *position);
/* Ends the thread and frees the prefetch. If ok, the reader first gets the last acknowledgement. */
MUST_CHECK bool prefetch_finish(struct prefetch *prefetch, bool ok, struct error *err);
