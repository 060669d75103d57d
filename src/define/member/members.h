/* The commands that add, clone, alter and drop members. */
#pragma once

#include "define/member/member_plan.h"

/* Executes what member_plan_add planned, and then defines the to-master direction of any replicas. */
MUST_CHECK bool members_execute(struct session *session, const struct set_site *site, struct error *err);
/* Finds a member by the name of its target table, or else of its source table. */
MUST_CHECK bool member_find(const struct set_site *site, const char *name, const struct member **found,
                            struct error *err);

/* Drops the member and removes it from site->members. Its target table stays. */
MUST_CHECK bool member_remove(struct session *session, struct set_site *site, const struct member *member,
                              struct error *err);

struct member_request {
    struct set_name set;
    const char *table;
    const char *as;
    struct member_spec spec; /* to alter a member: the columns to add, and the new conditions */
    struct member_options options;
    bool refresh;
    bool all_rows;
};

MUST_CHECK bool member_redefine(struct session *session, const struct set_site *site, const struct member *member,
                                const struct member_request *request, struct error *err);

MUST_CHECK bool member_add(struct session *session, const struct member_request *request, struct error *err);
MUST_CHECK bool member_clone(struct session *session, const struct member_request *request, struct error *err);
MUST_CHECK bool member_alter(struct session *session, const struct member_request *request, struct error *err);
MUST_CHECK bool member_drop(struct session *session, const struct member_request *request, struct error *err);
