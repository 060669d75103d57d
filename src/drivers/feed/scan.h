/* Follows one log up to its next commit or abend, and tells the journal of all that lies on the way. */
#ifndef SPILLWAY_DRIVERS_FEED_SCAN_H
#define SPILLWAY_DRIVERS_FEED_SCAN_H

#include "drivers/feed/folder.h"
#include "drivers/feed/journal.h"
#include "drivers/feed/record.h"

enum feed_scan_state {
    SCAN_READING,
    SCAN_AT_CLOSE,     /* of a unit: the next line is a commit or an abend */
    SCAN_AT_END,       /* of the file */
    SCAN_AT_HALF_LINE, /* which its producer has yet to finish */
    SCAN_AT_FAULT
};

struct feed_scan {
    struct feed_place place;
    enum feed_scan_state state;
    struct feed_lines lines;
    struct feed_extent extent; /* that the journal has not heard of; it may be empty */
    char unit[FEED_LONGEST_UNIT + 1];
    /* The next record, and where it is. */
    struct feed_record record;
    struct feed_extent line;
    bool line_is_ended;
};

/* Fails unless the file still starts with what has been merged. `file` is NULL if it is gone. */
MUST_CHECK bool feed_scan_open(struct feed_scan *scan, const char *path, const struct feed_file *file,
                               struct error *err);
/* Looks at the next line, and passes it unless it changes the state. A failure leaves SCAN_AT_FAULT. */
MUST_CHECK bool feed_scan_step(struct feed_scan *scan, const struct feed_description *description, struct sql *journal,
                               struct error *err);
/* Passes the commit or abend, which follows *last and takes its place. */
void feed_scan_close_unit(struct feed_scan *scan, struct feed_unit *last, struct sql *journal);
/* Tells the journal where the scan has got to. */
MUST_CHECK bool feed_scan_store(struct feed_scan *scan, struct sql *journal, struct error *err);

#endif
