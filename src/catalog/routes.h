/* The routes by which changes reach a set: direct, staged, or a queue, which is named by its URL. */
#pragma once

#include "base/text.h"
#include "db/queue.h"

#define ROUTE_DIRECT "direct"
#define ROUTE_STAGED "staged"
#define STAGING_LOCK "capture"

static inline bool route_is_queue(const char *route)
{
    return route != NULL && queue_is_url(route);
}

/* "direct", "staged" or "queue", for messages. */
static inline const char *route_kind(const char *route)
{
    return route_is_queue(route) ? "queue" : route;
}

/* Whether the text is a route in its stored form, which has no credentials. */
bool route_is_valid(const char *text, struct arena *arena);
/* The log that Capture reads for the staged route, or for a queue. */
const char *route_log_name(const char *route, const char *capture_schema, struct arena *arena);
/* The lock that allows only one Capture for each route. */
const char *route_lock_name(const char *route, struct arena *arena);
