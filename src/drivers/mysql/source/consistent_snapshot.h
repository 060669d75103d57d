/*
 * Opens snapshots on several connections, and finds one place in the log that all of them stand for.
 *
 * Each snapshot sees the commits up to some point within a window of the log. MariaDB reports that point. MySQL does
 * not, so its window starts at a commit of our own and ends where the log ends once the snapshots are open. The
 * window's changes are read from the log and override the snapshots' rows; see snapshot_fixup.h. So do the XA commits
 * just before the window, which may not be visible yet.
 *
 * If a change in the window cannot be applied that way, we try again. After several attempts we use only one connection
 * on MariaDB, and briefly lock the tables concerned against writers.
 */
#pragma once

#include "db/db.h"
#include "drivers/mysql/source/snapshot_fixup.h"

struct consistent_snapshot {
    struct arena arena;
    struct db **connections; /* each in its snapshot */
    size_t connection_count;
    uint64_t place;
    struct batch window;
    struct snapshot_fixup *fixups; /* for each source table */
};

/* Call consistent_snapshot_free, also after a failure. There may be fewer connections than were asked for. */
MUST_CHECK bool consistent_snapshot_open(struct consistent_snapshot *consistent, struct db *db,
                                         const struct snapshot_request *request, struct error *err);
void consistent_snapshot_free(struct consistent_snapshot *consistent);
/* Locks the chosen tables against writers, until the new connection *holder is closed. */
MUST_CHECK bool consistent_snapshot_lock(struct db *like, const struct source_table *source_tables, const bool *chosen,
                                         size_t count, struct db **holder, struct error *err);
