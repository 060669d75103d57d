/*
 * Detects a source that has gone back in time, or is another database. The target may then be the last good copy.
 *
 * A watermark is a value in the source's own data that only rises. Apply raises it after applying changes, and keeps a
 * copy at the target. A restore takes the source's watermark back along with the rows, whereas a lost log leaves the
 * watermark alone.
 */
#pragma once

#include "catalog/members.h"
#include "catalog/sets.h"

struct watermark_scope {
    const struct set *set;
    const char *source_id;
    struct db *source;
    struct db *capture;    /* DB_CAPTURE of the source */
    struct db *checkpoint; /* has the set's row */
};

/* Fails with ERROR_REWOUND if the source lacks changes that the target has, unless a full refresh was requested. */
MUST_CHECK bool watermark_check(const struct watermark_scope *scope, struct error *err);
/*
 * Restoring a dump of only the application's tables does not lower the watermark. So this fails with ERROR_REWOUND if a
 * restore has replaced most of the members' source tables. A migration replaces only a few, and passes.
 */
MUST_CHECK bool watermark_check_tables(const struct watermark_scope *scope, const struct schema *tables,
                                       const struct member *members, size_t count, struct error *err);
/*
 * Like watermark_check, and then raises the watermark past all that the source has committed. Call outside any
 * transaction.
 */
MUST_CHECK bool watermark_raise(const struct watermark_scope *scope, struct error *err);
/* Adds to an ERROR_REWOUND its consequence, and the command that accepts the rewound source. */
void watermark_explain(const struct db *control, const struct set *set, struct error *err);
