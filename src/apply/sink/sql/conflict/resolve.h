/* Resolves a conflicting or rejected change by the set's policy, and records it in spillway_exception. */
#pragma once

#include "apply/core/context.h"
#include "apply/sink/sql/batch_apply.h"
#include "catalog/exceptions.h"

struct conflict_state {
    struct context *context;
    bool is_checking;                       /* conflicts are detected before writing, not afterwards */
    int64_t *checks_until;                  /* a set with the policy `force` checks for a while after each conflict */
    struct exceptions open;                 /* including those that the user has decided to skip or force */
    const struct sequence *conflicts_after; /* for each member: only later changes can conflict */
    bool has_deferred_rows;                 /* see bisect.h */
};

struct conflict {
    size_t member;
    const struct change *change;
    enum exception_reason reason;
    const struct value *target_row; /* in the target table's layout; or NULL */
    const struct error *rejection;  /* if the target rejected the change; or NULL */
};

struct conflict_resolver {
    struct conflict_state *state;
    struct sql records; /* inserts into spillway_exception that have yet to run */
    int64_t counts[EXCEPTION_SKIPPED + 1];
    bool has_checked_schema;
};

MUST_CHECK bool conflict_state_open(struct conflict_state *state, struct context *context, int64_t *checks_until,
                                    struct error *err);
/* Sets *skips. If the set must stop, rolls the transaction back, records the conflict, and fails. */
MUST_CHECK bool conflict_resolve(struct conflict_resolver *resolver, const struct conflict *conflict, bool *skips,
                                 struct error *err);
/* Writes the records into the open transaction if ok, and otherwise drops them and keeps the error. */
MUST_CHECK bool conflict_resolver_finish(struct conflict_resolver *resolver, bool ok, struct error *err);
/* Closes the open exceptions whose changes the transaction has passed without a conflict. */
MUST_CHECK bool conflict_state_close_passed(struct conflict_state *state, struct sequence reached, bool ends_cycle,
                                            struct error *err);
/* Makes later attempts check for conflicts, until there has been none for a while. */
void conflict_state_extend_checking(struct conflict_state *state);
bool conflict_state_needs_checking(const struct conflict_state *state);
