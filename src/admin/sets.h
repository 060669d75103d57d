/* Plans that define, change and drop sets. */
#ifndef SPILLWAY_ADMIN_SETS_H
#define SPILLWAY_ADMIN_SETS_H

#include "admin/admin.h"

#define DEFAULT_QUALIFIER "default"

/* A set with its three servers open. */
struct set_site {
    struct set set;
    bool is_new;
    struct db *control;
    struct db *target;
    const char *control_server; /* its name */
    struct source_site source;
    struct member *members;
    size_t member_count;
};

/* The qualifier may be NULL where the name alone is enough. Opens only the control server. */
MUST_CHECK bool set_site_find(struct admin *admin, const char *control, const char *qualifier, const char *name,
                              struct set_site *site, struct error *err);
MUST_CHECK bool set_site_connect(struct admin *admin, struct set_site *site, struct error *err);
/*
 * Plans the control tables and server rows that the set needs, and its own rows if it is new. A new set has its
 * qualifier, name, route and options filled in. The source's identity must be known, but is not planned here.
 */
MUST_CHECK bool set_plan(struct admin *admin, struct set_site *site, struct error *err);
/* Takes the set's rows out of its control server and its target. Either may be NULL. */
void set_plan_unlisting(struct admin *admin, const struct set *set, struct db *control, struct db *target);
/* Drops the log that only this set needed, and plans to take its rows out of the source. */
MUST_CHECK bool set_plan_leaving_source(struct admin *admin, const struct source_site *source, const char *set_id,
                                        struct error *err);

/* Waits until the set's Apply, which has been given a reason to, has let go of it. */
MUST_CHECK bool set_await_release(struct admin *admin, const struct set_site *site, struct error *err);

struct set_request {
    const char *control;
    const char *name;
    const char *qualifier;
    const char *source;
    const char *target;
    const char *route;
    int activate;      /* -1 leaves it as it is */
    int fire_triggers; /* likewise */
    int replace_unfit; /* likewise */
    bool refresh;
};

MUST_CHECK bool admin_set_add(struct admin *admin, const struct set_request *request, struct error *err);
MUST_CHECK bool admin_set_alter(struct admin *admin, const struct set_request *request, struct error *err);
MUST_CHECK bool admin_set_drop(struct admin *admin, const struct set_request *request, struct error *err);

#endif
