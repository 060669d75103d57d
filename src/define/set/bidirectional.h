/* Checks a set whose members are replicas, and finds its to-master direction for the commands that change both. */
#pragma once

#include "define/member/member_spec.h"

bool set_site_has_replicas(const struct set_site *site);
/* Fails if the set has replicas and could not run as `set` says, with that many statements. */
MUST_CHECK bool bidirectional_check_set(const struct set_site *site, const struct set *set, size_t statement_count,
                                        struct error *err);

/* Checks the replicas among the projections, adds problems to session->diagnostics, and plans the set's changes. */
MUST_CHECK bool bidirectional_plan(struct session *session, struct set_site *site,
                                   const struct projection *const *projections, size_t count,
                                   const struct schema *targets, struct error *err);
/* Finds the to-master direction, connected if `site` is. *found is false if there is none. */
MUST_CHECK bool bidirectional_find_to_master(struct session *session, const struct set_site *site,
                                             struct set_site *to_master, bool *found, struct error *err);
/* For plans that drop the to-master direction. */
void bidirectional_warn_of_unsent(struct session *session, const char *what);
/* For a master that is replaced by another database. Apply's next run defines the direction again. */
void bidirectional_plan_drop_to_master(struct session *session, const struct set_site *site);
