/* The sets that lead from one database to another, wherever their control server is. */
#ifndef SPILLWAY_ADMIN_LINK_H
#define SPILLWAY_ADMIN_LINK_H

#include "admin/selection.h"
#include "verify/subject.h"

struct link_request {
    const char *source;
    const char *target;
    const char *control;   /* or NULL */
    const char *set;       /* or NULL */
    const char *qualifier; /* or NULL */
    struct text_list tables;
    size_t memory;
    int64_t patience;
};

struct linked_set {
    struct venue venue;
    struct member *members; /* those that were asked for */
    size_t member_count;
};

struct link {
    struct source_site source;
    struct db *target;
    struct linked_set *sets;
    size_t count;
};

/* Fails unless there is a member. The connections are the admin's. */
MUST_CHECK bool link_open(struct admin *admin, const struct link_request *request, struct link *link,
                          struct error *err);

#endif
