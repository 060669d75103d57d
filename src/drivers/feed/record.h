/* Parses one line of a log, and decodes the rows of a change. */
#pragma once

#include "drivers/feed/description.h"
#include "drivers/feed/document.h"

enum feed_operation {
    FEED_INSERT,
    FEED_UPDATE,
    FEED_DELETE,
    FEED_COMMIT,
    FEED_ROLLBACK,
    FEED_ABEND,
    FEED_BACKOUT,
    FEED_HEARTBEAT,
    FEED_BLANK
};

enum {
    FEED_LONGEST_UNIT = 128
};

struct feed_record {
    enum feed_operation operation;
    char unit[FEED_LONGEST_UNIT + 1]; /* empty if it names none */
    int64_t time;                     /* or 0 */
    const char *segment;              /* of a change; it lives in `root` */
    struct cursor text;
    json_t *root;
};

/* The description may have changed since a record was merged, so merged records are read more leniently. */
enum feed_age {
    FEED_NEW,
    FEED_MERGED
};

struct feed_rows {
    struct value *before; /* NULL for an insert, and for an update that has none */
    struct value *after;  /* NULL for a delete */
};

static inline bool feed_record_is_change(const struct feed_record *record)
{
    return record->operation <= FEED_DELETE;
}

/* The record borrows the line, and is to be freed whatever the result. Its `root` is set if the line is an object. */
MUST_CHECK bool feed_record_parse(struct cursor line, struct feed_record *record, struct error *err);
void feed_record_free(struct feed_record *record);
/* The rows of a change, in the layout of the segment's table. */
MUST_CHECK bool feed_record_rows(const struct feed_record *record, const struct feed_segment *segment,
                                 enum feed_age age, struct arena *arena, struct feed_rows *rows, struct error *err);
