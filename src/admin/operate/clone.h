/* Copies registrations and set definitions to other servers. */
#pragma once

#include "define/set/sets.h"
#include "define/table_filter.h"

/* With no tables, clones all registrations. */
MUST_CHECK bool clone_source(struct session *session, const char *source, const char *other,
                             const struct text_list *tables, struct error *err);

/* A NULL field keeps the original's value, except that a new control server is also the default target. */
struct clone_request {
    struct set_name original;
    struct set_name clone;
    const char *source;
    const char *target;
    bool replace;
};

MUST_CHECK bool clone_set(struct session *session, const struct clone_request *request, struct error *err);
