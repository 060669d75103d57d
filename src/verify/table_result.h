/* Collects the differences of one member, and reports them as the JSON that docs/guides/verify.md describes. */
#pragma once

#include <jansson.h>

#include "compare/ranges.h"
#include "db/value/value_json.h"

enum table_outcome {
    OUTCOME_SKIPPED,
    OUTCOME_NOT_LOADED,
    OUTCOME_EQUAL,
    OUTCOME_DIFFERENT,
    OUTCOME_REPAIRED
};

enum discrepancy {
    DISCREPANCY_MISSING,
    DISCREPANCY_EXTRA,
    DISCREPANCY_CHANGED,
    DISCREPANCY_REPEATED,
    DISCREPANCY_COUNT
};

struct table_result {
    const struct compare_context *context;
    const struct compared_table *compared;
    size_t most_listed;
    enum table_outcome outcome;
    const char *caveat; /* why a difference may just be a change that is not applied yet; or NULL */
    struct comparison comparison;
    int64_t counts[DISCREPANCY_COUNT];
    struct listed_row *listed;
    size_t listed_count;
    struct arena *arena;
};

void table_result_add(struct table_result *result, const struct row_difference *difference);
json_t *table_result_json(const struct table_result *result);
