/* Reads one log up to its next commit or abend, and records in the journal what it passes. */
#pragma once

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
    struct feed_progress progress;
    enum feed_scan_state state;
    struct feed_lines lines;
    struct feed_extent extent; /* not yet in the journal; may be empty */
    char unit[FEED_LONGEST_UNIT + 1];
    /* The next record, and where it is. */
    struct feed_record record;
    struct feed_extent line;
    bool line_is_ended;
};

/* Fails unless the file still starts with what has been merged. `file` is NULL if it is gone. */
MUST_CHECK bool feed_scan_open(struct feed_scan *scan, const char *path, const struct feed_file *file,
                               struct error *err);
/* Reads the next line, and moves past it unless it changes the state. A failure leaves SCAN_AT_FAULT. */
MUST_CHECK bool feed_scan_step(struct feed_scan *scan, const struct feed_description *description, struct sql *journal,
                               struct error *err);
/* Moves past the commit or abend, whose unit follows *last and becomes the new *last. */
void feed_scan_close_unit(struct feed_scan *scan, struct feed_unit *last, struct sql *journal);
/* Records the scan's progress in the journal. */
MUST_CHECK bool feed_scan_store(struct feed_scan *scan, struct sql *journal, struct error *err);
