#include "catalog/routes.h"

#include <inttypes.h>

bool route_is_valid(const char *text, struct arena *arena)
{
    struct queue_address address;
    struct error ignored;
    return text_equal(text, ROUTE_DIRECT) || text_equal(text, ROUTE_STAGED) ||
           (route_is_queue(text) && queue_parse_url(text, arena, &address, &ignored) &&
            text_equal(address.label, text));
}

const char *route_log_name(const char *route, const char *capture_schema, struct arena *arena)
{
    return route_is_queue(route)
               ? arena_format(arena, "queue_%016" PRIx64, text_hash(route, text_hash(capture_schema, 0)))
               : arena_format(arena, "capture_%s", capture_schema);
}

const char *route_lock_name(const char *route, struct arena *arena)
{
    return route_is_queue(route) ? route_log_name(route, "", arena) : STAGING_LOCK;
}
