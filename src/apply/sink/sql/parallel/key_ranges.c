#include "apply/sink/sql/parallel/key_ranges.h"

#include <stdlib.h>

#include "mapping/row_key.h"

enum {
    SAMPLES_PER_RANGE = 512
};

/* The hash separates keys that have the same rank. */
struct key_sample {
    uint64_t rank;
    uint64_t hash;
};

static struct key_sample sample_of(const struct mapping *mapping, const struct value *row)
{
    return (struct key_sample){row_key_rank(mapping, &row[mapping->source->key[0]]),
                               row_key_hash(mapping, row, false, 0)};
}

static int compare_samples(const void *a, const void *b)
{
    const struct key_sample *left = a;
    const struct key_sample *right = b;
    return left->rank != right->rank ? (left->rank > right->rank) - (left->rank < right->rank)
                                     : (left->hash > right->hash) - (left->hash < right->hash);
}

struct key_ranges key_ranges_start(const struct mapping *mapping, size_t row_count, size_t range_count,
                                   struct arena *arena)
{
    size_t stride = row_count / (SAMPLES_PER_RANGE * range_count) + 1;
    return (struct key_ranges){mapping, range_count, stride,
                               .samples = ARENA_NEW(arena, struct key_sample, row_count / stride + 1)};
}

void key_ranges_sample(struct key_ranges *ranges, const struct value *row)
{
    if (ranges->seen++ % ranges->stride == 0) {
        ranges->samples[ranges->count++] = sample_of(ranges->mapping, row);
    }
}

void key_ranges_finish(struct key_ranges *ranges)
{
    qsort(ranges->samples, ranges->count, sizeof *ranges->samples, compare_samples);
}

size_t key_ranges_find(const struct key_ranges *ranges, const struct value *row)
{
    uint64_t rank = row_key_rank(ranges->mapping, &row[ranges->mapping->source->key[0]]);
    size_t range = 0;
    for (; range + 1 < ranges->range_count; range++) {
        const struct key_sample *next = &ranges->samples[(range + 1) * ranges->count / ranges->range_count];
        if (rank < next->rank || (rank == next->rank && sample_of(ranges->mapping, row).hash < next->hash)) {
            break;
        }
    }
    return range;
}
