/* Plans that add members to a set, with their target tables and registrations, and that change and drop them. */
#ifndef SPILLWAY_ADMIN_MEMBERS_H
#define SPILLWAY_ADMIN_MEMBERS_H

#include "admin/selection.h"
#include "admin/sets.h"

struct member_options {
    bool replace;
    bool allow_keyless_partitions;
    bool check_all; /* also report what is wrong with the members that exist already */
};

/*
 * Plans the pairings that are not members yet and, with `replace`, those whose tables no longer match their definition.
 * Also plans the source's control tables. What stands in the way goes to admin->findings. Gives the number planned.
 */
MUST_CHECK bool members_plan(struct admin *admin, struct set_site *site, const struct pairing *pairings, size_t count,
                             const struct member_options *options, size_t *planned, struct error *err);

/* Takes the member's rows out of the control server. */
void member_plan_unlisting(struct admin *admin, const struct set_site *site, const struct member *member);

struct member_request {
    const char *control;
    const char *qualifier;
    const char *set;
    const char *table;
    const char *as;
    struct member_options options;
};

MUST_CHECK bool admin_member_add(struct admin *admin, const struct member_request *request, struct error *err);
MUST_CHECK bool admin_member_refresh(struct admin *admin, const struct member_request *request, struct error *err);
MUST_CHECK bool admin_member_drop(struct admin *admin, const struct member_request *request, struct error *err);

#endif
