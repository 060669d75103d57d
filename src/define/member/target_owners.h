/* Which sets write to a target's tables, and whether a new member may write to one. */
#pragma once

#include "define/member/member_spec.h"
#include "define/table_index.h"

struct target_owners {
    const struct set_site *site;
    struct arena *arena;
    struct result rows;       /* of spillway_member at the target */
    struct table_index index; /* the caller frees this, also after a failure */
};

MUST_CHECK bool target_owners_read(struct target_owners *owners, const struct set_site *site, struct arena *arena,
                                   struct error *err);
bool target_owners_include(const struct target_owners *owners, const char *schema, const char *name);
/* Of the member that writes to the table, which must have one. */
int64_t target_owners_generation(const struct target_owners *owners, const char *schema, const char *name);

/* `label` names the target table in the error. */
MUST_CHECK bool target_owners_check_no_other_set(const struct target_owners *owners, const struct pairing *pairing,
                                                 const char *label, struct error *err);
MUST_CHECK bool target_owners_check_no_loop(const struct target_owners *owners, const struct pairing *pairing,
                                            struct error *err);
MUST_CHECK bool target_owners_check_no_master(const struct target_owners *owners, const struct table *table,
                                              struct error *err);
