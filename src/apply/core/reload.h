/* When a table, or a whole set, has to be loaded again, and whether it may be. */
#pragma once

#include "apply/core/context.h"

/* Whether a load makes the table correct, whatever changes it has missed. */
bool reload_is_possible(const struct context *context, size_t member);
/* Takes the table out of the stream, until it has been loaded. */
MUST_CHECK bool reload_table(struct context *context, size_t member, struct error *err);
/* Also logs and stores the cause, a clause that can follow "because". */
MUST_CHECK bool reload_because(struct context *context, size_t member, const char *cause, struct error *err);
/* Like reload_because, but with a warning, for a table that has missed changes. */
MUST_CHECK bool reload_after_gap(struct context *context, size_t member, const char *cause, struct error *err);
/* Fails if a load of the table is forbidden, or would hide that changes are missing. */
MUST_CHECK bool reload_require_allowed(struct context *context, size_t member, struct error *err);
/* Fails with ERROR_REWOUND if a restore, and not a lost log, is why tables need a load. */
MUST_CHECK bool reload_require_unrestored(struct context *context, struct error *err);
/* Forgets the set's position, which leaves a gap in each table that was loaded. */
MUST_CHECK bool reload_set_after_gap(struct context *context, const char *cause, struct error *err);
/* Has the whole set reloaded, since its log has the gap that err describes. Fails unless only the log was lost. */
MUST_CHECK bool reload_after_lost_log(struct context *context, struct error *err);
/* The source has left its log at `end` for another. Fails if the target has changes from beyond that point. */
MUST_CHECK bool reload_check_log_switch(const struct context *context, struct sequence end, struct error *err);
