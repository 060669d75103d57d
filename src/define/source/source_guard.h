/* Keeps commands from mistaking a restored source, or another database, for the one that a set was replicating. */
#pragma once

#include "define/set/sets.h"

/* Adds Apply's hint to an ERROR_REWOUND, and records the error in the set's row. Always false. */
bool source_guard_report(struct session *session, const struct set_site *site, struct error *err);
/* Fails with ERROR_REWOUND where Apply would, and records the error. All the site's servers must be open. */
MUST_CHECK bool source_guard_check(struct session *session, const struct set_site *site, struct error *err);
/* Fails with ERROR_REWOUND if a dump has replaced the member's source table, whose structure may be older too. */
MUST_CHECK bool source_guard_check_table(struct session *session, const struct set_site *site,
                                         const struct member *member, const struct table *table, struct error *err);
/*
 * For a set that stopped with ERROR_REWOUND and is to be refreshed: accepts the database now at the source's URL as its
 * source, and registers the members' tables there.
 */
MUST_CHECK bool source_guard_accept(struct session *session, struct set_site *site, struct error *err);
