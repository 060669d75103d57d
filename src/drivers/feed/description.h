/* Reads feed.json, which describes a feed's segments, into one table for each segment. */
#pragma once

#include "base/text.h"
#include "model/table.h"

#define FEED_DESCRIPTION "feed.json"
#define FEED_SCHEMA "main"

/* A segment's table has the key columns of all its ancestors, and then the segment's own fields. */
struct feed_segment {
    struct table *table;
    const struct feed_segment *parent; /* or NULL */
    size_t inherited;                  /* how many columns come from ancestors */
    bool *is_optional;                 /* for each column: an update may leave it out */
};

struct feed_description {
    struct table *tables;
    struct feed_segment *segments; /* one for each table; parents come first */
    size_t count;
    struct text_list awaited; /* logs that the merge waits for */
    struct text_list retired; /* logs that are read no further, and may be gone */
};

MUST_CHECK bool feed_description_read(const char *folder, struct arena *arena, struct feed_description *description,
                                      struct error *err);
MUST_CHECK bool feed_description_parse(const char *text, struct arena *arena, struct feed_description *description,
                                       struct error *err);
/* NULL if there is none. */
const struct feed_segment *feed_description_find(const struct feed_description *description, const char *name);
bool feed_segment_depends_on(const struct feed_segment *segment, const struct feed_segment *ancestor);
