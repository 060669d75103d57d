/* How changes reach a set: from its own log, from Capture's CD tables, or from a queue. */
#pragma once

#include "apply/core/context.h"
#include "apply/core/outcome.h"
#include "model/stream.h"

/* How far a reader is to go. */
struct read_goal {
    struct sequence until; /* zero unless the cycle is bounded or sliced */
    bool has_mark;
    struct sequence mark; /* lies after all that the source had committed by `marked_at` */
    int64_t marked_at;
};

struct route {
    bool has_own_log;       /* the set is its log's only reader, and no Capture is involved */
    bool has_change_tables; /* changes are in CD tables, which SQL can filter and search by time */
    enum encodings encodings;
    bool (*read_registrations)(struct context *context, struct error *err);
    /* Marks for reload the tables whose changes the source no longer holds. */
    enum outcome (*find_gaps)(struct context *context, struct error *err);
    /* Sets *is_kept if the source holds the table's changes after that point. Gives the set a position if it can. */
    bool (*start_at)(struct context *context, size_t member, struct sequence point, bool *is_kept, struct error *err);
    /* Makes sure that the source holds every change from the set's position on, and gives the set one if need be. */
    bool (*join)(struct context *context, struct error *err);
    /* *reader stays NULL if this attempt can have nothing to apply. */
    bool (*open_reader)(struct context *context, struct read_goal *goal, struct reader **reader, struct error *err);
};

extern const struct route direct_route;
extern const struct route staged_route;
extern const struct route queue_route;

static inline const struct route *route_of(const struct set *set)
{
    return set_is_staged(set) ? &staged_route : set_is_captured(set) ? &queue_route : &direct_route;
}
