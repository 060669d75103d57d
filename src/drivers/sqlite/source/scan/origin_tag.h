/* The tag that waits in the journal for a transaction of Apply's to commit; see source/origin.h. */
#pragma once

#include "drivers/sqlite/source/scan/state.h"

MUST_CHECK bool sqlite_tag_read(struct change_scan *scan, struct error *err);
MUST_CHECK bool sqlite_tag_store(const struct change_scan *scan, const struct origin_tag *tag, struct error *err);
MUST_CHECK bool sqlite_tag_delete(struct change_scan *scan, struct error *err);
/* A tag's nonce commits together with the rows that it tags. */
MUST_CHECK bool sqlite_tag_has_committed(const struct change_scan *scan, int64_t nonce, bool *has, struct error *err);
/* Gives the tagged rows a journal entry of their own. */
MUST_CHECK bool sqlite_tag_record_rows(struct change_scan *scan, struct error *err);
