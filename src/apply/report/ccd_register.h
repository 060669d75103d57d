/*
 * Maintains the registration of a target CCD table that is in turn a source. As Capture does for other sources, records
 * in ibmsnap_register and ibmsnap_pruncntl how far the table can be read. The values are derived from the checkpoint,
 * so a kill loses nothing.
 */
#pragma once

#include "apply/core/context.h"

struct ccd_register {
    struct context *context;
    struct db *db;          /* where the tables may be registered; NULL until first used */
    const char *maintainer; /* the set or stream that the registrations name; NULL until first used */
    bool *is_indexed;       /* for each member: its index was created in this attempt */
    bool is_disabled;
    int64_t synchtime;
};

bool ccd_register_is_needed(const struct ccd_register *ccd);
/* Call between transactions. */
MUST_CHECK bool ccd_register_update(struct ccd_register *ccd, int64_t synchtime, struct error *err);
void ccd_register_close(struct ccd_register *ccd);
