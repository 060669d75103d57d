/*
 * Divides a sample of keys into ranges of about equal size. Connections that each write one range touch different pages
 * of the target, and so neither wait for each other nor read a page twice.
 */
#pragma once

#include "model/mapping.h"

struct key_ranges {
    const struct mapping *mapping;
    size_t range_count;
    size_t stride;
    size_t seen;
    struct key_sample *samples;
    size_t count;
};

/* Pass each of the rows, of which there is at least one, to key_ranges_sample. Then call key_ranges_finish. */
struct key_ranges key_ranges_start(const struct mapping *mapping, size_t row_count, size_t range_count,
                                   struct arena *arena);
void key_ranges_sample(struct key_ranges *ranges, const struct value *row);
void key_ranges_finish(struct key_ranges *ranges);
/* The index of the row's range. The row must have its key, but need not have been sampled. */
size_t key_ranges_find(const struct key_ranges *ranges, const struct value *row);
