/* Verifies all the sets between two databases. */
#pragma once

#include <jansson.h>

#include "admin/operate/set_lookup.h"

struct verify_request {
    struct set_lookup_request lookup;
    bool repairs;
    size_t most_listed;
};

/* Adds `tables` and `ok` to the report. Closes the session's connections first. */
MUST_CHECK bool verify_sets(struct session *session, const struct verify_request *request, json_t *report,
                            struct error *err);
