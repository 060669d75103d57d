/* Counts what a load's workers have copied, enforces the rate limit, and shows the progress. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

struct load_progress {
    int64_t started;
    int64_t rate_limit; /* bytes a second, or 0 */
    int64_t table_count;
    int64_t expected_rows; /* estimates; 0 if unknown */
    int64_t expected_bytes;
    int64_t earlier_rows; /* that an interrupted load had committed */
    atomic_int_fast64_t rows;
    atomic_int_fast64_t bytes;
    atomic_int_fast64_t tables_done;
    int64_t shown_at;
};

void load_progress_expect(struct load_progress *progress, int64_t rows, int64_t bytes);
/* These two are for any thread. */
void load_progress_add(struct load_progress *progress, int64_t rows, int64_t bytes);
MUST_CHECK bool load_progress_await_rate(const struct load_progress *progress, struct error *err);
double load_progress_fraction(const struct load_progress *progress);
/* From one thread, several times a second: a bar on a terminal, and now and then a plain line elsewhere. */
void load_progress_show(struct load_progress *progress);
void load_progress_hide(void);
