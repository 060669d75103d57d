/* Decides what becomes of a change that meets a conflict or is rejected, and keeps the record of it. */
#ifndef SPILLWAY_APPLY_ARBITER_H
#define SPILLWAY_APPLY_ARBITER_H

#include "apply/run.h"

struct misfit {
    size_t member;
    const struct change *change;
    enum exception_reason reason;
    const struct value *present; /* the target's row, in its table's layout; or NULL */
    const struct error *refusal; /* the target's, if the reason is one */
};

struct arbiter {
    struct run *run;
    struct sql records; /* that are yet to be written */
    int64_t counts[OUTCOME_SKIPPED + 1];
};

/* Sets run->is_careful, and reads the decisions that wait for their changes. */
MUST_CHECK bool arbiter_prepare(struct run *run, struct error *err);
/* If the set is to stop, this rolls the transaction back, records why, and fails. */
MUST_CHECK bool arbiter_rule(struct arbiter *arbiter, const struct misfit *misfit, bool *skips, struct error *err);
/* Writes the records into the open transaction if ok, and otherwise drops them and keeps the error. */
MUST_CHECK bool arbiter_finish(struct arbiter *arbiter, bool ok, struct error *err);
/* Closes the open exceptions that the transaction gets past without meeting them. */
MUST_CHECK bool arbiter_resolve(struct run *run, struct sequence reached, bool ends_cycle, struct error *err);
/* Has the next attempts be careful, until there has been no trouble for a while. */
void arbiter_take_care(struct run *run);
/* Fails with ERROR_RESTART once that while is over. */
MUST_CHECK bool arbiter_check_care(struct run *run, struct error *err);

#endif
