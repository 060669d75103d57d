/* How changes reach a set. */
#ifndef SPILLWAY_APPLY_ROUTE_H
#define SPILLWAY_APPLY_ROUTE_H

#include "apply/run.h"

struct route {
    /* Marks the members whose changes the source no longer holds as not loaded. */
    bool (*find_gaps)(struct run *run, struct error *err);
    /* Makes sure that the source holds every change from the set's position on, and gives the set one if need be. */
    bool (*join)(struct run *run, struct error *err);
    /*
     * *until is zero unless run->is_bounded or is_sliced. *reader stays NULL if there can be nothing to apply in this
     * run.
     */
    bool (*open_reader)(struct run *run, struct sequence *until, struct reader **reader, struct error *err);
    enum encodings encodings;
};

extern const struct route direct_route;
extern const struct route staged_route;
extern const struct route queue_route;

#endif
