/* Batches that wait on disk, in a private file that has no name and so cannot outlive the process. */
#pragma once

#include "model/batch.h"

/* One thread may write while another reads. Start with descriptor -1. */
struct spill {
    int descriptor;
    int64_t end;
};

struct spill_extent {
    int64_t offset;
    size_t length;
};

MUST_CHECK bool spill_append(struct spill *spill, const void *bytes, size_t length, struct error *err);
MUST_CHECK bool spill_fetch(const struct spill *spill, struct spill_extent extent, char *bytes, struct error *err);
/* Moves the batch's changes to the end of the file. Its position and flags stay. A failure changes nothing. */
MUST_CHECK bool spill_write(struct spill *spill, const struct source_table *source_tables, struct batch *batch,
                            struct spill_extent *extent, struct error *err);
/* Reads the changes back into their batch, and frees their disk space. */
MUST_CHECK bool spill_read(const struct spill *spill, struct spill_extent extent,
                           const struct source_table *source_tables, size_t source_table_count, struct batch *batch,
                           struct error *err);
void spill_close(struct spill *spill);
