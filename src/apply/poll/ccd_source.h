/*
 * Reads a CCD table as a source, in one snapshot: the rows after the last commit sequence that was read, which is
 * stored at the end of the poll token. A reader of an internal CCD table first loads from the original table.
 */
#pragma once

#include "apply/poll/poll.h"

/* Call before taking the snapshot, which must contain every row up to the registered synchpoint. */
MUST_CHECK bool ccd_source_prepare(struct poll *poll, struct error *err);
MUST_CHECK bool ccd_source_locate(const struct poll *poll, struct ccd_address *address, struct error *err);
MUST_CHECK bool ccd_source_read(struct poll *poll, struct arena *arena, struct error *err);
/* `fallback` gives the sequence for a row that has none. */
MUST_CHECK bool ccd_source_write(const struct poll *poll, const struct value *row, const struct transaction *fallback,
                                 struct error *err);
/* Records in ibmsnap_pruncntl how far the set has read its CCD tables. */
MUST_CHECK bool ccd_source_report(const struct context *context, int64_t synchtime, struct error *err);
