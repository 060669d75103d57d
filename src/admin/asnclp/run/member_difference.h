/* Compares an existing member with a script's definition, and finds the alteration that would make them equal. */
#pragma once

#include "define/member/members.h"

struct member_difference {
    const char *mismatch; /* what no alteration can change, as in "with another key"; or NULL */
    bool needs_drop;      /* not even REPLACE can resolve the mismatch */
    bool alters;
    struct member_request alteration;
};

struct member_difference member_difference_find(const struct member *member, const struct planned_member *asked,
                                                bool is_at_source, struct arena *arena);
