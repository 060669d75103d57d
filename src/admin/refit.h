/*
 * Alters a target table to follow its source. Each step is chosen by what the table is like at that moment, so a refit
 * that was killed can be done again.
 */
#ifndef SPILLWAY_ADMIN_REFIT_H
#define SPILLWAY_ADMIN_REFIT_H

#include "admin/member_draft.h"
#include "admin/succession.h"

struct refit {
    struct admin *admin;
    const struct set_site *site;
    const struct member *old;
    const struct succession *succession;
    const struct successor *successor;
    const struct outline *outline; /* of the successor */
    bool reloads;                  /* its rows are not needed; the refit may find that out too */
};

MUST_CHECK bool refit_run(struct refit *refit, struct error *err);

#endif
