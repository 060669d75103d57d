/* Compares a set's members with their sources, and repairs them. */
#pragma once

#include "verify/table_result.h"

struct verification {
    const struct compare_context *context;
    const struct member *members;
    size_t count;
    bool repairs;
    size_t most_listed;
    json_t *tables; /* receives each table's result, on success */
};

MUST_CHECK bool verify_set(const struct verification *verification, struct error *err);
