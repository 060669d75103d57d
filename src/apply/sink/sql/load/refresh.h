/* Makes target tables equal to the rows that a load reads, by writing only those that differ. */
#pragma once

#include "apply/sink/sink.h"

struct refresh;

/* `db` is the load's own connection to the target. One refresh serves any number of a table's ranges. */
struct refresh *refresh_new(const struct context *context, struct db *db, const struct transaction *transaction,
                            struct table_load *tables, size_t count);
/* Outside a transaction. The range is NULL for all rows. */
MUST_CHECK bool refresh_compare(struct refresh *refresh, struct row_source *source, const struct key_range *range,
                                struct error *err);
/*
 * Writes the differences in the open transaction, and adds them to the tally. Fails with ERROR_CONSTRAINT if a table
 * would still differ.
 */
MUST_CHECK bool refresh_write(struct refresh *refresh, struct tally *tally, struct error *err);
/* NULL is allowed. */
void refresh_free(struct refresh *refresh);
