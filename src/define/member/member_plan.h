/* Works out what new members need at the source, the target and the control server, and what would prevent them. */
#pragma once

#include "define/member/member_spec.h"

struct member_options {
    bool replace;
    bool allow_keyless_partitions;
    bool check_all; /* also report what is wrong with the members that exist already */
};

struct requested_member {
    struct pairing pairing;
    const struct member_spec *spec;
    bool is_explicit; /* a member that exists must be as the spec says */
};

/*
 * Plans the requested members that do not exist yet and, with `replace`, those that no longer match their tables or
 * their spec. Appends them to site->added. Also plans the source's control tables. Problems go to session->diagnostics.
 */
MUST_CHECK bool member_plan_add(struct session *session, struct set_site *site,
                                const struct requested_member *requested, size_t count,
                                const struct member_options *options, struct error *err);
/* Executes that plan. Members that Apply does not load get the current log position as their start position. */
MUST_CHECK bool member_plan_execute(struct session *session, const struct set_site *site, struct error *err);
/* Does the same for one member that exists. */
MUST_CHECK bool member_plan_mark_start(const struct set_site *site, const struct member *member, struct error *err);
