/* Time, always in microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000)
#define SECOND INT64_C(1000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define FOREVER INT64_C(-1)

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

/* For intervals, since this clock never goes back. */
static inline int64_t clock_steady(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline int64_t clock_utc(void)
{
    return clock_read(CLOCK_REALTIME);
}
