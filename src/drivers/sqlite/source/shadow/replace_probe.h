/*
 * Finding the rows that REPLACE removed without firing delete triggers.
 *
 * A removed row had a unique key that another row then got, and the ring names that other row. So the shadow's rows
 * with the same hashes are read again.
 *
 * This needs the keys as they were set, which are unknown if the row has since been changed again or deleted. The
 * table's rows are then counted, and the table is compared only if the shadow has a different count.
 */
#pragma once

#include "drivers/sqlite/source/shadow/shadow.h"
#include "drivers/sqlite/source/triggers.h"

/*
 * Rereads the row whose address is in the ring's current row, from first_column on, and any rows that it may have
 * replaced.
 */
MUST_CHECK bool sqlite_replace_probe_event(struct shadow *shadow, enum ring_event event, sqlite3_stmt *ring,
                                           int first_column, struct error *err);
/*
 * Call once the ring is read to its end and all comparisons are done. Requests a comparison if rows may have been
 * missed.
 */
MUST_CHECK bool sqlite_replace_probe_finish(struct shadow *shadow, struct error *err);
